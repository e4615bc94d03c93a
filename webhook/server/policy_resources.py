"""The review of a Policy or NamespacedPolicy itself, and its status. Both tell its author of a mistake."""

import datetime
import logging
import time
from collections.abc import Iterator
from http import HTTPStatus

from webhook.cluster.api import Api, Refused, path_of
from webhook.cluster.interface import Cluster, Forbidden, NamespacedName, Readable, ReadFailed, Selection
from webhook.cluster.reads import Reads
from webhook.deadline import OutOfTime
from webhook.engine import Finding, Request, Verdict
from webhook.engine.report import message_of
from webhook.engine.verdict import ENGINE
from webhook.manifests.document import InputErrors
from webhook.paths import Json, lookup
from webhook.policy import tenants
from webhook.policy.checking import title_of
from webhook.policy.in_cluster import NAMESPACED_POLICIES, POLICIES, Standing, compile_resource, name_clash, too_many
from webhook.policy.model import DENY, WARN
from webhook.policy.ruleset import RuleSet
from webhook.text import plural, public, shorten
from webhook.workload.model import name_of

# Looking this up shows whether traingate may read a kind.
_NO_SUCH_NAME = "-"


def is_about_a_policy(request: Request) -> bool:
    return request.resource.identity in (POLICIES.identity, NAMESPACED_POLICIES.identity) and not request.subresource


def review(request: Request, files: RuleSet, cluster: Cluster, neighbours: int) -> Verdict:
    """`neighbours` is how many NamespacedPolicies the request's namespace has."""
    manifest, findings = request.object, []
    # One that has broken since it was written must still take a label, or lose a finalizer.
    if manifest is not None and (request.old is None or manifest.get("spec") != request.old.get("spec")):
        findings = list(_findings(request, manifest, files, cluster, neighbours))
    return Verdict(findings, unchecked=[], object=manifest, exceptions=[], annotations={}, evaluated=0)


def _refusal(message: str) -> Finding:
    """It may quote the policy that was sent, and say whether a kind that it names is served and may be read."""
    return Finding(ENGINE, "policy", DENY, public(message), reason="Invalid")


def _findings(request: Request, manifest: Json, files: RuleSet, cluster: Cluster, neighbours: int) -> Iterator[Finding]:
    if request.old is None and neighbours >= tenants.MAX_PER_NAMESPACE:
        yield _refusal(too_many(request.namespace))
        return
    deadline = request.deadline
    metadata = {"name": request.name or name_of(manifest), "namespace": request.namespace}
    try:
        policy = compile_resource(
            manifest | {"kind": request.resource.kind, "metadata": metadata}, files.kinds, deadline
        )
        # A team could do nothing about a read that fails. The platform may be about to install or grant the kind.
        action = DENY if policy.namespace else WARN
        reads = Reads(cluster, deadline.reads_end)
        for index, readable in enumerate(policy.reads.values()):
            if problem := _why_unreadable(readable, policy.namespace, request.user, reads):
                yield _refusal(f"spec.reads[{index}]: {problem}")._replace(action=action)
    except InputErrors as errors:
        yield from (_refusal(str(error)) for error in errors.errors)
        return
    except (ReadFailed, OutOfTime) as error:
        yield Finding(ENGINE, "policy", DENY, public("this policy could not be checked: ") + message_of(error))
        return
    problem, warning = name_clash(policy.name, {other.name: other for other in files.every_policy})
    if problem:
        yield _refusal(f"metadata.name: {problem}")
    yield from (Finding(ENGINE, "policy", WARN, public(text)) for text in (warning, *policy.warnings) if text)


def _why_unreadable(readable: Readable, tenant: str, author: Json, reads: Reads) -> str | None:
    """Raises ReadFailed."""
    resource = reads.resource_of(readable.api_version, readable.kind)
    if resource is None:
        return f"the cluster serves no {readable.kind} in {readable.api_version}; check both names"
    if tenant and not resource.namespaced:
        return (
            f"a {tenants.KIND} reads only its own namespace, and a {readable.kind} is cluster-scoped; remove this entry"
        )
    if tenant:
        # The policy reads with traingate's rights, and its messages can quote what it reads.
        who = {"user": author.get("username"), **{key: author.get(key) for key in ("groups", "uid", "extra")}}
        asked = {"verb": "list", "group": resource.group, "resource": resource.plural, "namespace": tenant}
        if reads.authorize(who | {"resourceAttributes": asked}).get("allowed") is not True:
            return f"you may not list {resource.full_name} here, so neither may your policy; ask for that right"
    try:
        reads.look_up(resource, Selection(tenant or readable.selection.namespace or "default", _NO_SUCH_NAME))
    except Forbidden as error:
        return str(error)
    return None


log = logging.getLogger("traingate")

_WRITE_SECONDS = 5
# During an upgrade, replicas of two releases may disagree about one generation. This keeps their quarrel slow.
_SECONDS_BETWEEN_REWRITES = 30
_SECONDS_AFTER_FAILURE = 2
_MAX_LINES, _MAX_LINE = 10, 1000
# The object has changed or gone meanwhile, and the watch will bring its new state.
_OVERTAKEN = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)


def status_of(standing: Standing) -> Json:
    """All but the time of the condition's last transition."""
    generation = standing.manifest["metadata"].get("generation", 0)
    version = standing.in_force
    ready = {"type": "Ready", "status": str(not standing.problems), "reason": standing.reason}
    status: Json = {
        "observedGeneration": generation,
        "conditions": [ready | {"message": _message(standing), "observedGeneration": generation}],
    }
    if standing.warnings:
        status["warnings"] = [shorten(warning, _MAX_LINE) for warning in standing.warnings[:_MAX_LINES]]
    if version is not None:
        status["kinds"] = ",".join(version.policy.kinds)
        status["validations"], status["mutations"] = len(version.policy.rules), len(version.policy.mutations)
        # A replica that starts later has no other way to know it.
        status["lastGood"] = {"generation": version.generation, "spec": version.spec}
    return status


def _message(standing: Standing) -> str:
    version = standing.in_force
    if not standing.problems:
        state = (
            "loaded" if version is None or version.policy.enabled else "loaded, but off unless Config switches it on"
        )
        return f"{state}; see {plural(len(standing.warnings), 'warning')} in the status" if standing.warnings else state
    listed = "; ".join(shorten(problem, _MAX_LINE) for problem in standing.problems[:_MAX_LINES])
    return f"{listed} (the last good version, generation {version.generation}, stays in force)" if version else listed


def _with_transition_time(status: Json, stored: Json | None) -> Json:
    (ready,), before = status["conditions"], lookup(stored, ("conditions", 0)) or {}
    now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    since = before.get("lastTransitionTime", now) if before.get("status") == ready["status"] else now
    return status | {"conditions": [ready | {"lastTransitionTime": since}]}


class StatusWriter:
    """Each replica has one. All come to the same status, so whichever is first writes it, and none needs a lease."""

    def __init__(self, api: Api) -> None:
        self._api = api
        # By uid, generation and reason: the reading of `time.monotonic` before which that is not written again.
        self._rests_until: dict[tuple[str, int, str], float] = {}
        self._done: list[Standing] = []
        self._is_failing = False

    def write(self, standings: list[Standing]) -> None:
        """To be called again and again. It looks at a list only until every status in it is right."""
        if standings is self._done:
            return
        left_over = [standing for standing in standings if not self._write_one(standing)]
        if not left_over:
            self._done = standings

    def _write_one(self, standing: Standing) -> bool:
        """Whether the status is right now, or has just been written."""
        manifest, metadata = standing.manifest, standing.manifest["metadata"]
        if standing.loaded is not None and not standing.loaded.is_of(manifest):
            return True
        status = _with_transition_time(status_of(standing), manifest.get("status"))
        if status == manifest.get("status"):
            return True
        key, now = (metadata["uid"], metadata.get("generation", 0), standing.reason), time.monotonic()
        self._rests_until = {other: until for other, until in self._rests_until.items() if until > now}
        if key in self._rests_until:
            return False
        is_written = self._patch(manifest, status)
        self._rests_until[key] = now + (_SECONDS_BETWEEN_REWRITES if is_written else _SECONDS_AFTER_FAILURE)
        return is_written

    def _patch(self, manifest: Json, status: Json) -> bool:
        namespace, name = NamespacedName.of(manifest)
        resource = NAMESPACED_POLICIES if namespace else POLICIES
        path = f"{path_of(resource, resource.versions[0], namespace, name)}/status"
        # With the version, the patch fails unless the object is still as it was judged.
        patch = [
            {"op": "add", "path": "/metadata/resourceVersion", "value": manifest["metadata"]["resourceVersion"]},
            {"op": "add", "path": "/status", "value": status},
        ]
        try:
            self._api.call("PATCH", path, time.monotonic() + _WRITE_SECONDS, patch, "application/json-patch+json")
        except ReadFailed as error:
            is_overtaken = isinstance(error, Refused) and error.status in _OVERTAKEN
            if not is_overtaken and not self._is_failing:
                log.warning("cannot write the status of %s: %s", title_of(manifest), error)
                self._is_failing = True
            return False
        self._is_failing = False
        return True
