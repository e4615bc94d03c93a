"""Two places in which the same writes can be made: a namespace of a real API server, and `check`'s stand-in for one."""

from typing import NamedTuple

from sandbox.processes import wait_for
from tests.cluster.harness import MERGE, Namespace
from tests.manifests import KUEUE, edit, jobset
from webhook.cluster.files import FileCluster
from webhook.engine.stored import user_info
from webhook.offline.simulator import Simulator, Stored

# Policies that tests switch on later are bound to namespaces with this label.
TIGHT = {"tight": "yes"}


class Answer(NamedTuple):
    allowed: bool
    # The denials and the warnings.
    text: str


def _identity(manifest):
    return manifest["apiVersion"], manifest["kind"], manifest["metadata"]["name"]


class Offline:
    def __init__(self, rules):
        self._rules, self._context, self._stored = rules, [], {}
        self._labels = {}

    def add(self, *objects):
        self._context += objects

    def tighten(self):
        self._labels = TIGHT

    def _simulator(self, user):
        simulator = Simulator(self._rules, (), "ml", user_info(user))
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ml", "labels": self._labels}}
        simulator.cluster = FileCluster(map(simulator.received, [namespace, *self._context]))
        return simulator

    def _answer(self, result, applied):
        if result.allowed:
            self._stored[_identity(applied)] = Stored(result.object, applied)
        return Answer(result.allowed, "\n".join(f"{finding.label} {finding.describe()}" for finding in result.findings))

    def get(self, manifest):
        return self._stored[_identity(manifest)].object

    def apply(self, manifest, user="alice"):
        return self._answer(self._simulator(user).apply(manifest, self._stored.get(_identity(manifest))), manifest)

    def update(self, manifest, changes, user="alice"):
        stored = self._stored[_identity(manifest)]
        return self._answer(self._simulator(user).write(edit(stored.object, changes), stored.object), stored.applied)


class OnCluster(Namespace):
    def add(self, *objects):
        self.cluster.kubectl("apply", "-n", self.name, given=list(objects))

    def tighten(self):
        self.cluster.call("PATCH", f"/api/v1/namespaces/{self.name}", {"metadata": {"labels": TIGHT}}, MERGE)
        probe = jobset({"metadata.labels": {"probe": "tight"}})
        wait_for(lambda: "it is tight" in self.kubectl("create", "--dry-run=server", given=probe).stderr, "the label")

    def apply(self, manifest, *flags, user="alice"):
        done = self.kubectl("apply", *flags, user=user, given=manifest)
        assert done.returncode == 0 or "webhook" in done.stderr, done.stderr
        return Answer(done.returncode == 0, done.stderr)

    def update(self, manifest, changes, user="alice"):
        return self.answer_of(self.send("PUT", manifest, edit(self.get(manifest), changes), user=user))

    @staticmethod
    def answer_of(answer):
        message = "" if answer.status == 200 else answer.json()["message"]
        assert not message or "webhook" in message, message
        warnings = [text.replace('\\"', '"') for text in answer.headers.get_all("Warning") or ()]
        return Answer(answer.status == 200, "\n".join([message, *warnings]).strip())


def kueue_writes(place, manifest, changes):
    answer = place.update(manifest, changes, KUEUE)
    assert answer.allowed, answer.text
