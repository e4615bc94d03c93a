"""The reads that rules asked for and that failed. Some rules then find nothing, and do not say why."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from webhook.cluster.interface import ReadFailed
from webhook.documents.document import InputError

if TYPE_CHECKING:
    from webhook.cluster.live import LiveCluster


class FailedReads:
    """Without a cluster there are none."""

    def __init__(self, cluster: "LiveCluster | None") -> None:
        self._cluster = cluster
        self._failures: list[ReadFailed] = []

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        if self._cluster is None:
            yield
            return
        with self._cluster.api.noting_failures() as failures:
            yield
        self._failures += [error for error in failures if error.leaves_a_gap]

    @property
    def errors(self) -> list[InputError]:
        if not self._failures:
            return []
        first, *others = self._failures
        more = f" (and {len(others)} more)" if others else ""
        return [InputError(f"findings may be missing, because {first}{more}; run it again")]
