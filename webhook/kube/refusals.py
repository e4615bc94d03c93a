"""What the modules for the API server's admission plugins have in common."""

from typing import NamedTuple

from webhook.paths import Path


class Refusal(NamedTuple):
    # The field to change, in the pod template. It need not be set.
    path: Path
    message: str
