"""The released traingate, and the rules and jobs with which an upgrade from it is tested."""

import subprocess
import sys

from sandbox import ROOT
from sandbox.gate import Version
from tests.cluster.front import NOTHING_ALLOWED
from tests.controllers.inputs import jobset, torch_runtime, trainjob
from tests.manifests import GKE, MODE, POD, RUNTIME_POD, edit, policy
from tests.more_kinds import SAMPLES

COMMIT = "41d1ed1"
# What this release stored still has to open, and its chart to be upgraded. Its replicas need not run beside new ones.
FIRST_COMMIT = "323f735"
OBJECTS = ROOT / "tests/data/released/objects"
MODES = ("allow", "constrain", "prevent")
EDITABLE_KINDS = ("CronJob", "PyTorchJob", "LeaderWorkerSet")


class NoHistory(Exception):
    pass


def unpack(folder, commit=COMMIT):
    """The release's code and chart, from the project's own history. It runs on the libraries of this checkout."""
    archive = folder / "released.tar"
    try:
        subprocess.run(["git", "archive", f"--output={archive}", commit], cwd=ROOT, capture_output=True, check=True)
    except (FileNotFoundError, subprocess.CalledProcessError):
        raise NoHistory(f"Git cannot find the released commit {commit}; use a clone with the whole history") from None
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    # Without -P, the checkout in the working directory would be found first. The release keeps a cache.
    command = ("env", f"PYTHONPATH={folder}", f"XDG_CACHE_HOME={folder}", sys.executable, "-P", "-m", "webhook")
    return Version(command, folder / "charts/traingate")


def _for_containers(name, condition, patch):
    return {"name": name, "forEach": f"workload.containers.filter(c, {condition})", "jsonPatch": f"[JSONPatch{patch}]"}


# These cover the runtimes too. The first does not look for what it has appended, and so relies on being run once.
MUTATIONS = [
    policy(
        "words",
        kinds=["*"],
        mutations=[
            _for_containers(
                "report", "has(c.spec.args)", "{op: 'add', path: item.pointer + '/args/-', value: '--report'}"
            )
        ],
    ),
    policy(
        "site",
        kinds=["JobSet", "TrainJob", *EDITABLE_KINDS],
        mutations=[
            _for_containers(
                "mirror",
                "has(c.spec.image) && !c.spec.image.startsWith('mirror.example.com/')",
                "{op: 'replace', path: item.pointer + '/image', value: 'mirror.example.com/' + item.spec.image}",
            ),
            _for_containers(
                "folder", "!has(c.spec.workingDir)", "{op: 'add', path: item.pointer + '/workingDir', value: '/work'}"
            ),
            {
                "name": "label",
                "forEach": "workload.pods",
                "jsonPatch": "[JSONPatch{op: 'add', path: item.pointer + '/metadata/labels/site', value: 'a'}]",
            },
        ],
    ),
]
# What every pod must have, whichever release has mutated its job.
MUTATED = {
    "spec.containers[0].args": ["--fast", "--report"],
    "spec.containers[0].image": "mirror.example.com/trainer:1",
    "spec.containers[0].workingDir": "/work",
    "metadata.labels.site": "a",
}

# Pairs of settings and policies, for before and after policy is tightened.
_KINDS_ON = {"workloadKinds": list(EDITABLE_KINDS)}
LENIENT = (GKE | _KINDS_ON, MUTATIONS)
TIGHT = (NOTHING_ALLOWED[0] | _KINDS_ON, MUTATIONS + NOTHING_ALLOWED[1])

RUNTIME = torch_runtime({f"{RUNTIME_POD}.containers[0].args": ["--fast"]})


def manifests_of(kind, mode):
    """The job comes last."""
    if kind == "JobSet":
        return [jobset({MODE: mode, f"{POD}.containers[0].args": ["--fast"]})]
    return [RUNTIME, trainjob({MODE: mode})]


def editable_job(kind, tag=1):
    container = {"containers[0].args": ["--fast"], "containers[0].image": f"trainer:{tag}"}
    job = SAMPLES[kind].with_changes({MODE: "constrain"}, container)
    # The CronJob's first run is far off.
    return edit(job, {"CronJob": {"spec.schedule": "0 0 29 2 *"}, "LeaderWorkerSet": {"spec.replicas": 2}}.get(kind))
