"""An API server with traingate in front of it, for one namespace that holds at most one object of each kind."""

import functools
import json
from typing import NamedTuple

from tests.stateful import chart
from tests.stateful.kinds import kind_of
from webhook import engine
from webhook.cluster.files import FileCluster
from webhook.cluster.interface import ReadFailed, Resource

NAMESPACE = "team"
# Of the users, only this one may read Secrets.
ADMIN = "admin"


class Answer(NamedTuple):
    # What is to be stored, or None if the write is refused.
    object: dict | None
    denials: list[str]
    warnings: list[str]


def _over_the_wire(value):
    return json.loads(json.dumps(value))


def _scale_of(manifest):
    identity = {key: manifest["metadata"][key] for key in ("name", "namespace", "uid")}
    replicas = kind_of(manifest).workers_in(manifest)
    spec = {"replicas": replicas} if replicas else {}
    return {"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": identity, "spec": spec}


class Cluster:
    def __init__(self):
        self.objects = {}
        self.is_down = False
        self.reads_fail = False
        # If another mutating webhook changes the object, the API server calls traingate's a second time.
        self.reinvokes = False

    def admit(self, manifest, old, user, rules, subresource=""):
        """Takes a write through admission, and stores nothing. For `scale` too, give the whole objects."""
        kind, name = kind_of(manifest), manifest["metadata"]["name"]
        sent, old = (_scale_of(manifest), _scale_of(old)) if subresource else (manifest, old)
        if self.is_down:
            passes = chart.passes_in_an_outage(kind, sent, old, user, subresource)
            return Answer(_over_the_wire(manifest), [], []) if passes else Answer(None, ["outage"], [])
        resource = Resource(kind.group, (kind.version,), kind.plural, sent["kind"], kind.is_namespaced)
        operation, namespace = "CREATE" if old is None else "UPDATE", NAMESPACE if kind.is_namespaced else ""
        mutating_calls = [] if subresource else [engine.mutate] * (1 + self.reinvokes)
        warnings = []
        for call in (*mutating_calls, engine.validate):
            objects = _over_the_wire([sent, old])
            request = engine.Request(operation, resource, namespace, name, {"username": user}, *objects, subresource)
            verdict = call(request, rules, self)
            said = [(f.action, f"{f.policy}/{f.rule}: {f.message}") for f in verdict.findings]
            warnings += [text for action, text in said if action == "Warn"]
            if not verdict.allowed:
                return Answer(None, [text for action, text in said if action == "Deny"], warnings)
            if call is engine.mutate:
                sent = verdict.object
        return Answer(_over_the_wire(manifest if subresource else sent), [], warnings)

    # The engine reads the cluster through the methods from here on.
    @functools.cached_property
    def inventory(self):
        return FileCluster().inventory

    def get(self, resource, namespace, name, deadline):
        if resource.kind == "Namespace":
            return {"metadata": {"name": name}}
        if self.reads_fail:
            raise ReadFailed("the API server did not answer")
        return _over_the_wire(self.objects.get(resource.kind))

    def find(self, resource, namespace, deadline, labels=None):
        return []

    def authorize(self, spec, deadline):
        if self.reads_fail:
            raise ReadFailed("the API server did not answer")
        return {"allowed": spec["user"] == ADMIN or spec["resourceAttributes"]["resource"] != "secrets"}

    def has_controllers_rights(self, account, right, deadline):
        return True

    def spec_fields(self, resource, deadline):
        return frozenset({"runtimePatches", "activeDeadlineSeconds"})
