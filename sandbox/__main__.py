"""`make sandbox`: a cluster with the webhook registered, until Ctrl-C."""

import argparse
import contextlib
import runpy
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from sandbox import ROOT, binaries
from sandbox.cluster import Cluster
from sandbox.server import Server


@contextlib.contextmanager
def _cluster_with_queues(folder: Path) -> Iterator[Cluster]:
    with Cluster(folder) as cluster:
        cluster.install_queue_crds()
        yield cluster


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    examples = ROOT / "examples"
    flags = "--events", f"--config={examples}/config.yaml", f"--policies={examples}/policies"
    print("starting etcd, kube-apiserver and traingate", flush=True)
    with (
        tempfile.TemporaryDirectory(prefix="traingate-sandbox-") as folder,
        _cluster_with_queues(Path(folder)) as cluster,
        Server(Path(folder), f"--kubeconfig={cluster.kubeconfig}", *flags) as server,
    ):
        server.register(cluster)
        print(
            f"\nIn another terminal:\n\n"
            f"  export KUBECONFIG={cluster.kubeconfig}\n"
            f"  export PATH={binaries.search_path('kubectl')}:$PATH\n"
            f"  kubectl apply -f examples/manifests/\n\n"
            f"This cluster has no controllers, so jobs are checked and stored, and get no pods.\n"
            f"Edits to examples/config.yaml and examples/policies/ take effect within seconds.\n"
            f"The webhook's log is {server.process.log}. Ctrl-C stops and removes it all.",
            flush=True,
        )
        server.process.popen.wait()


parser = argparse.ArgumentParser(prog="python -m sandbox", description=__doc__)
parser.add_argument("--node", action="store_true", help="install the chart on a real node, where Jobs run; needs root")
try:
    with contextlib.suppress(KeyboardInterrupt):
        if parser.parse_args().node:
            # It is not imported, because it needs packages that the plain sandbox does without.
            runpy.run_module("sandbox.node", run_name="__main__")
        else:
            main()
except binaries.Missing as error:
    sys.exit(str(error))
