"""The users of a test cluster, and its controllers. Trainer and Kueue do not run: standins.py makes their writes."""

import contextlib
import json
from urllib.parse import urlencode

from sandbox import crds
from sandbox.processes import wait_for
from sandbox.server import Server
from tests.cluster import standins
from tests.manifests import KUEUE, TRAINER, config, edit, policy
from webhook.server.certificates import write_file

_MANAGERS = {KUEUE: "kueue", TRAINER: "trainer"}
APPLY, MERGE = "application/apply-patch+yaml", "application/merge-patch+json"


def let_users_write(cluster):
    """All verbs on training objects but `use`."""
    groups = ["jobset.x-k8s.io", "trainer.kubeflow.org", "kueue.x-k8s.io"]
    rule = {"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list", "create", "update", "patch", "delete"]}
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "training"}}
    cluster.kubectl("create", given=role | {"rules": [rule]})
    cluster.kubectl(
        "create", "clusterrolebinding", "training", "--clusterrole=training", "--group=system:authenticated"
    )


def install_crds_of(cluster, kinds):
    """Those of JobSet and Trainer are there already."""
    more = [kind for kind in kinds if kind.resource.group not in ("jobset.x-k8s.io", "trainer.kubeflow.org")]
    cluster.kubectl("create", *(f"--filename={file}" for file in crds.of_kinds(more, cluster.folder)))
    cluster.wait_for_crds()


class Gate(Server):
    def __init__(self, cluster):
        self.cluster = cluster
        self._files = [cluster.folder / "gate-config.json", cluster.folder / "gate-policies.json"]
        self.flags = [f"--config={self._files[0]}", f"--policies={self._files[1]}"]
        self._version, self._current = 0, ({}, [])
        self._write(*self._current)
        super().__init__(cluster.folder, f"--kubeconfig={cluster.kubeconfig}", *self.flags)

    def __enter__(self):
        super().__enter__()
        self.register(self.cluster)
        return self

    def _write(self, settings, policies):
        # The policies are written last, and hold a rule that shows which version is in force.
        rule = {"name": "is", "expression": "workload.name != 'version'", "message": f"version {self._version}."}
        marker = policy("version", kinds=["ClusterTrainingRuntime"], validations=[rule])
        write_file(str(self._files[0]), json.dumps(config(settings)).encode())
        write_file(str(self._files[1]), "\n".join(map(json.dumps, [marker, *policies])).encode())

    def configure(self, settings=None, policies=()):
        """Returns once they are in force."""
        if (wanted := (settings or {}, list(policies))) == self._current:
            return
        self._version, self._current = self._version + 1, wanted
        self._write(*wanted)
        probe = {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "ClusterTrainingRuntime"}
        probe |= {"metadata": {"name": "version"}}
        wait_for(lambda: f"version {self._version}." in str(self.review("/validate", probe)), "the reload", 20)


class Namespace:
    """kubectl in a new namespace. A write returns the finished process, whether or not it was admitted."""

    def __init__(self, cluster, name):
        self.cluster, self.name = cluster, name
        assert cluster.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}}).status == 201

    def kubectl(self, *arguments, user="alice", given=None):
        manager = [f"--field-manager={_MANAGERS[user]}"] if user in _MANAGERS else []
        who = [f"--as={user}"] if user else []
        return self.cluster.kubectl(*arguments, "-n", self.name, *who, *manager, given=given, check=False)

    def apply(self, manifests, *flags, user="alice"):
        return self.kubectl("apply", *flags, user=user, given=manifests)

    def patch(self, manifest, patch, user="alice"):
        name = f"{manifest['kind']}/{manifest['metadata']['name']}"
        return self.kubectl("patch", name, "--type=merge", "-p", json.dumps(patch), user=user)

    def replace(self, manifest, changes, user="alice"):
        return self.kubectl("replace", user=user, given=edit(self.get(manifest), changes))

    def path(self, manifest):
        kind = manifest["kind"]
        scope = "" if kind.startswith(("Cluster", "ResourceFlavor")) else f"/namespaces/{self.name}"
        return f"/apis/{manifest['apiVersion']}{scope}/{kind.lower()}s"

    def get(self, manifest):
        answer = self.cluster.call("GET", f"{self.path(manifest)}/{manifest['metadata']['name']}")
        return answer.json() if answer.status == 200 else None

    def send(self, method, manifest, body=None, *, user=None, content_type="application/json", part="", **query):
        """One request about the named object, or about its subresource `part`. Gives the API server's answer."""
        path = f"{self.path(manifest)}/{manifest['metadata']['name']}/{part}".rstrip("/")
        return self._call(method, path, body, user, content_type, query)

    def create(self, manifest, user=None, **query):
        return self._call("POST", self.path(manifest), manifest, user, "application/json", query)

    def _call(self, method, path, body, user, content_type, query):
        client, headers = self.cluster.connect()
        headers |= {"Content-Type": content_type} | ({"Impersonate-User": user} if user else {})
        query = {"fieldManager": _MANAGERS.get(user, "kubectl")} | query
        with contextlib.closing(client):
            return client.call(method, f"{path}?{urlencode(query)}", body, headers)

    def force_apply(self, manifest, user=None):
        return self.send("PATCH", manifest, manifest, user=user, content_type=APPLY, force="true")

    def assign(self, job, assignment):
        """Kueue's Workload for the job, with these flavors by replicated job."""
        for flavor in assignment.values():
            succeeded(self.force_apply(flavor))
        workload = standins.workload_for(self.get(job), assignment)
        if assignment or self.get(workload) is None:
            succeeded(self.force_apply(workload))
        pod_sets = [{"name": name, "flavors": {"cpu": to["metadata"]["name"]}} for name, to in assignment.items()]
        admission = {"clusterQueue": "gpus", "podSetAssignments": pod_sets} if assignment else None
        status = {"status": {"admission": admission}}
        succeeded(self.send("PATCH", workload, status, content_type=MERGE, part="status"))

    def kueue_writes(self, job, change):
        """One merge patch of the spec."""
        return self.patch(job, {"spec": change(self.get(job))["spec"]}, user=KUEUE)

    def trainer_writes(self, trainjob, snapshot, changes=None):
        """The forced apply of the JobSet, rendered from the runtime's snapshot."""
        rendered = edit(standins.jobset_of(self.get(trainjob), snapshot), changes)
        return self.apply(rendered, "--server-side", "--force-conflicts", user=TRAINER)


def succeeded(answer):
    assert answer.status in (200, 201), answer.json()["message"]
    return answer.json()


def admitted(done, *warnings):
    assert done.returncode == 0, done.stderr
    for warning in warnings:
        assert warning in done.stderr
    return done


def clean(done):
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done


def waits(done):
    return done.returncode == 1 and "failed calling webhook" in done.stderr


def denied(done, *reasons):
    assert done.returncode == 1, done.stdout
    for reason in ("denied the request", *reasons):
        assert reason in done.stderr
