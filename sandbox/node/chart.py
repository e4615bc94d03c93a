"""The chart on a real node, installed as docs/reference/operations.md says."""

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
