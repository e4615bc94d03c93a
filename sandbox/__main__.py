"""`make sandbox`: a cluster with the webhook registered, until Ctrl-C."""

import contextlib
import signal
import sys
import tempfile
from pathlib import Path

from sandbox import ROOT, binaries
from sandbox.cluster import Cluster
from sandbox.server import Server


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    examples = ROOT / "examples"
    flags = f"--config={examples}/config.yaml", f"--policies={examples}/policies"
    print("starting etcd, kube-apiserver and traingate", flush=True)
    with (
        tempfile.TemporaryDirectory(prefix="traingate-sandbox-") as folder,
        Cluster(Path(folder)) as cluster,
        Server(Path(folder), f"--kubeconfig={cluster.kubeconfig}", *flags) as server,
    ):
        server.register(cluster)
        print(
            f"\nIn another terminal:\n\n"
            f"  export KUBECONFIG={cluster.kubeconfig}\n"
            f"  export PATH={Path(binaries.find('kubectl')).parent}:$PATH\n"
            f"  kubectl apply -f examples/manifests/\n\n"
            f"Edits to examples/config.yaml and examples/policies/ take effect within seconds.\n"
            f"The webhook's log is {server.process.log}. Ctrl-C stops and removes it all.",
            flush=True,
        )
        server.process.popen.wait()


try:
    with contextlib.suppress(KeyboardInterrupt):
        main()
except binaries.Missing as error:
    sys.exit(str(error))
