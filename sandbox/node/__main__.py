"""`make sandbox NODE=1`: the chart on a real node, until Ctrl-C."""

import contextlib
import os
import signal
import sys
import tempfile
from pathlib import Path

import yaml

from sandbox import ROOT, binaries
from sandbox.node import chart, images, requirements
from sandbox.node.cluster import NodeCluster

_EXAMPLES = ROOT / "examples"


def run(folder: Path) -> None:
    requirements.check()
    images.download(ROOT)
    config = yaml.safe_load((_EXAMPLES / "config.yaml").read_text()) | {"workloadKinds": ["Job"]}
    del config["apiVersion"], config["kind"]
    policies = {file.parent.name: file.read_text() for file in _EXAMPLES.glob("policies/*/policy.yaml")}
    tools = binaries.search_path("helm", "kubectl")
    print("starting the control plane and the node", flush=True)
    with NodeCluster(folder) as cluster:
        chart.add_controllers_accounts(cluster)
        print("building the Dockerfile", flush=True)
        cluster.build_image(ROOT, f"{chart.REPOSITORY}:sandbox")
        print("installing the chart", flush=True)
        values = {"image": {"tag": "sandbox"}, "config": config, "policies": policies}
        chart.helm(cluster, "install", chart.CHART, values, "--wait")
        print(
            f"\nThe cluster has a network of its own. In another terminal, open a shell in it:\n\n"
            f"  {'sudo ' if 'SUDO_USER' in os.environ else ''}nsenter --target={os.getpid()} --net bash\n"
            f"  export KUBECONFIG={cluster.kubeconfig}\n"
            f"  export PATH={tools}:$PATH\n"
            f"  kubectl apply -f sandbox/node/job.yaml && kubectl wait job/train --for=jsonpath={{.status.ready}}=1\n"
            f"  kubectl logs job/train --follow\n\n"
            f"traingate is installed as the Helm release {chart.NAME}, from the image {chart.REPOSITORY}:sandbox.\n"
            f"docs/run-traingate.md goes on from here.\n"
            f"The node's logs are in {folder}. Ctrl-C stops and removes it all.",
            flush=True,
        )
        cluster.wait()


# SIGINT is among them because a shell has a program ignore it if that is started in the background.
for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
    signal.signal(ending, signal.default_int_handler)
try:
    with contextlib.suppress(KeyboardInterrupt), tempfile.TemporaryDirectory(prefix="traingate-sandbox-") as scratch:
        run(Path(scratch))
except (binaries.Missing, requirements.NotPermitted) as error:
    sys.exit(str(error))
