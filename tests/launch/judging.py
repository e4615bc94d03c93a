"""What the engine says of a job, with every kind switched on."""

import functools

from tests import reviewing
from tests.launch.jobs import RUNTIMES, named

_KINDS = ["Job", "CronJob", "PyTorchJob", "MPIJob", "RayJob", "RayCluster", "LeaderWorkerSet"]
_CONTEXT = [runtime | {"metadata": runtime["metadata"] | {"namespace": ""}} for runtime in RUNTIMES]


@functools.cache
def _rules():
    """A finding that is certain is a denial."""
    return reviewing.rules({"workloadKinds": _KINDS, "cannotStart": "Deny"})


def all_findings(manifest):
    return reviewing.review(named(manifest), _rules(), context=_CONTEXT).findings


def findings(manifest):
    found = all_findings(manifest)
    assert all(each.outcome.name == "VIOLATION" for each in found), found
    return [each for each in found if each.policy == "launch"]
