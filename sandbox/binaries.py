"""Finds the programs of a test cluster, and installs them from conda-forge if it can."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from sandbox import ROOT

_PREFIX = ROOT / ".tools"
_SERVER = "kubernetes-server=1.34"
_NODE = "kubernetes-node=1.34"
_PACKAGES = {
    "etcd": "etcd",
    "kube-apiserver": _SERVER,
    "kube-controller-manager": _SERVER,
    "kube-scheduler": _SERVER,
    "kubelet": _NODE,
    "kube-proxy": _NODE,
    "coredns": "coredns",
    "kustomize": "kustomize",
    "kubectl": "kubernetes-client=1.34",
    "helm": "kubernetes-helm",
    "actionlint": "actionlint",
    "opa": "opa",
    "conftest": "conftest",
}


class Missing(Exception):
    """A program that is neither here nor installable."""


def _installed(name: str) -> str | None:
    folders = (os.environ.get("KUBEBUILDER_ASSETS"), str(_PREFIX / "bin"), os.environ.get("PATH"))
    return shutil.which(name, path=os.pathsep.join(filter(None, folders)))


@functools.cache
def find(name: str) -> str:
    """Raises Missing."""
    package = _PACKAGES[name]
    if _installed(name) is None and (micromamba := shutil.which("micromamba")):
        print(f"installing {package} from conda-forge into {_PREFIX}", file=sys.stderr)
        verb = "install" if (_PREFIX / "conda-meta").is_dir() else "create"
        subprocess.run([micromamba, verb, "-yq", "-p", str(_PREFIX), "-c", "conda-forge", package], check=False)
    if (path := _installed(name)) is None:
        raise Missing(
            f"{name} was not found. Put it on the PATH or in $KUBEBUILDER_ASSETS, "
            f"or install micromamba, which then fetches {package} from conda-forge."
        )
    return path


def search_path(*names: str) -> str:
    """The folders of the `traingate` command and of these programs, for the front of a PATH. Raises Missing."""
    return os.pathsep.join(dict.fromkeys(str(Path(program).parent) for program in (sys.executable, *map(find, names))))


if __name__ == "__main__":
    try:
        for wanted in sys.argv[1:]:
            print(find(wanted))
    except Missing as error:
        sys.exit(str(error))
