"""Commands that are run to their end."""

import subprocess
from collections.abc import Mapping

# Everything that a command starts under this ends with it, and none of its mounts shows on the machine.
CONTAINED = ("unshare", "--mount", "--pid", "--mount-proc", "--fork", "--kill-child")


def run(*command: object, environment: Mapping[str, str] | None = None) -> str:
    """What it printed. If it fails, the error has that."""
    words = list(map(str, command))
    done = subprocess.run(words, stdin=subprocess.DEVNULL, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout
