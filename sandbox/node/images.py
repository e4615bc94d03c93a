"""What a node builds images from, since it can reach no registry: Debian with Python, and the locked wheels.

Both are downloaded once, into build/node/, before the node starts.
"""

import fcntl
import hashlib
import os
import platform
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.markers import Marker

from sandbox import ROOT
from sandbox.node.commands import CONTAINED, run
from sandbox.node.requirements import DEBIAN_KEYRING

# It stands in for the Dockerfile's base, and also holds each pod's namespaces, as the pause image does elsewhere.
BASE = "localhost/python:base"

CACHE = ROOT / "build/node"
# This release of Debian has the Python of the Dockerfile's own base.
_SUITE, PYTHON, _GLIBC_MINOR = "bookworm", "3.11", 36
ROOT_FILESYSTEM = CACHE / f"{_SUITE}.tar"
WHEELS = CACHE / "wheels"
WHEELS_MOUNT = "/mnt"
# Taken before the tests drop the proxy settings from their environment, since a download may need them.
USERS_ENVIRONMENT = dict(os.environ)

BASE_DOCKERFILE = f"""
FROM scratch
ADD {ROOT_FILESYSTEM.name} /
ENV PATH=/usr/local/bin:/usr/bin:/bin PIP_NO_INDEX=1 PIP_FIND_LINKS={WHEELS_MOUNT}
CMD ["sh", "-c", "trap exit TERM; sleep infinity & wait"]
"""


def download(*checkouts: Path) -> None:
    """All that the Dockerfiles of these checkouts need. A second caller waits for the first."""
    WHEELS.mkdir(parents=True, exist_ok=True)
    with (CACHE / "downloading").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if not ROOT_FILESYSTEM.exists():
            bootstrap_debian(ROOT_FILESYSTEM, ("python3", "python3-venv"))
        for checkout in checkouts:
            for lock in ("build.txt", "runtime.txt"):
                _download_wheels(checkout / "requirements" / lock)


def bootstrap_debian(target: Path, packages: Iterable[str]) -> None:
    print(f"installing Debian {_SUITE} into {target}, once", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        root, archive = Path(scratch, "root"), Path(scratch, "root.tar")
        flags = "--variant=minbase", f"--include={','.join(packages)}", f"--keyring={DEBIAN_KEYRING}"
        run(*CONTAINED, "debootstrap", *flags, _SUITE, root, environment=USERS_ENVIRONMENT)
        unneeded = (f"--exclude=./{name}/*" for name in ("dev", "usr/share/doc", "usr/share/locale", "var/cache"))
        run("tar", "--create", f"--file={archive}", f"--directory={root}", *unneeded, ".")
        archive.replace(target)


def _for_the_images_python(lock: Path) -> Iterator[str]:
    """pip would choose among a lock's entries by the Python that runs it, whatever --python-version says."""
    environment = {"python_version": PYTHON, "python_full_version": f"{PYTHON}.0"}
    for line in lock.read_text().replace("\\\n", "").splitlines():
        requirement, flag, hashes = line.partition("--hash")
        pin, _, marker = requirement.partition(";")
        if flag and (not marker or Marker(marker).evaluate(environment)):
            yield f"{pin} {flag}{hashes}\n"


def _download_wheels(lock: Path) -> None:
    requirements = "".join(_for_the_images_python(lock))
    downloaded = WHEELS / f"{hashlib.sha256(requirements.encode()).hexdigest()}.txt"
    if downloaded.exists():
        return
    (wanted := WHEELS / "wanted.txt").write_text(requirements)
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, _GLIBC_MINOR + 1))]
    target = [f"--python-version={PYTHON}", *(f"--platform={tag}_{platform.machine()}" for tag in tags)]
    flags = "--only-binary=:all:", "--require-hashes", "--no-deps", f"--dest={WHEELS}", f"--requirement={wanted}"
    run(sys.executable, "-m", "pip", "download", *flags, *target, environment=USERS_ENVIRONMENT)
    wanted.replace(downloaded)
