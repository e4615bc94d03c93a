"""The chart on a real node, installed as docs/run-traingate.md says."""

import json
from pathlib import Path

from sandbox import ROOT
from sandbox.node.cluster import NodeCluster
from webhook.paths import Json

# The release, its namespace and its Deployment all have this name.
NAME = "traingate"
CHART = ROOT / "charts/traingate"
REPOSITORY = "localhost/traingate"


def helm(cluster: NodeCluster, verb: str, chart: Path, values: Json, *flags: str) -> None:
    """`helm install` or `helm upgrade`. If it fails, the error says what became of the pods."""
    (file := cluster.folder / "values.json").write_text(json.dumps(values))
    common = f"--namespace={NAME}", "--create-namespace", f"--values={file}", f"--set=image.repository={REPOSITORY}"
    done = cluster.helm(verb, NAME, chart, *common, *flags, check=False)
    if done.returncode:
        pods = cluster.kubectl("get", "pods,events", f"--namespace={NAME}").stdout
        logs = cluster.kubectl("logs", f"deployment/{NAME}", f"--namespace={NAME}", "--tail=20", check=False).stdout
        raise RuntimeError(f"helm {verb} failed:\n{done.stderr}{pods}{logs}")


def add_controllers_accounts(cluster: NodeCluster) -> None:
    """The cluster has the CRDs of three controllers, so `doctor` expects their accounts too."""
    accounts = {
        "jobset-system": "jobset-controller-manager",
        "kubeflow-system": "kubeflow-trainer-controller-manager",
        "kueue-system": "kueue-controller-manager",
    }
    cluster.kubectl("create", "clusterrole", "controller", "--verb=patch", "--resource=jobsets")
    for namespace, name in accounts.items():
        cluster.kubectl("create", "namespace", namespace)
        cluster.kubectl("create", "serviceaccount", name, "-n", namespace)
        subject = f"--serviceaccount={namespace}:{name}"
        cluster.kubectl("create", "clusterrolebinding", name, "--clusterrole=controller", subject)
