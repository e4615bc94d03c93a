"""Spreads a long run over the machine's cores.

Each child has a pipe of its own, so the death of either side is seen as the end of that pipe. The standard library's
pools share one queue, and can wait for ever for a child that was killed while it wrote to it.
"""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from webhook.cli import terminal
from webhook.manifests.document import InputError

if TYPE_CHECKING:
    from multiprocessing.connection import Connection
    from multiprocessing.process import BaseProcess

T = TypeVar("T")
R = TypeVar("R")

# For fewer items than this, starting another process takes longer than doing the work.
_MIN_ITEMS_PER_PROCESS = 100
_MAX_PROCESSES = 8
_BATCH_SIZE = 25


def parallel_map(function: Callable[[T], R], items: Sequence[T], activity: str, serial: bool = False) -> list[R]:
    """The result of `function` for each item, in order. `activity` labels the progress bar."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    processes = 1 if serial else min(cores, _MAX_PROCESSES, len(items) // _MIN_ITEMS_PER_PROCESS)
    if processes <= 1:
        return list(terminal.with_progress(map(function, items), len(items), activity))
    batches = [items[start : start + _BATCH_SIZE] for start in range(0, len(items), _BATCH_SIZE)]

    def work(batch: int) -> list[R]:
        return [function(item) for item in batches[batch]]

    children: dict[Connection, BaseProcess] = {}
    try:
        # A sandbox may allow no more processes. What no child has taken is then done here.
        with _holding_back_interrupts(), contextlib.suppress(OSError):
            for first in range(processes):
                _start_child(work, range(first, len(batches), processes), children)
        return list(terminal.with_progress(_in_order(work, len(batches), children), len(items), activity))
    finally:
        for pipe, child in children.items():
            child.kill()
            child.join()
            pipe.close()


@contextlib.contextmanager
def _holding_back_interrupts() -> Iterator[None]:
    """Ctrl-C goes to every process. It stays blocked in the children, which the parent ends.

    The parent gets it afterwards, because Python would drop one that came while it was discarding a pipe.
    """
    import signal

    blocked_before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked_before)


def _start_child(work: Callable[[int], object], share: range, children: "dict[Connection, BaseProcess]") -> None:
    """The child inherits `work` through the fork, so only its results are pickled."""
    import multiprocessing

    context = multiprocessing.get_context("fork")
    reading_end, writing_end = context.Pipe(duplex=False)

    def send_results() -> None:
        for pipe in (reading_end, *children):
            pipe.close()
        # After an error the child just stops. The parent does the rest, and so meets that error itself.
        with contextlib.suppress(Exception):
            for batch in share:
                writing_end.send((batch, work(batch)))

    child = context.Process(target=send_results)
    with writing_end:
        child.start()
    children[reading_end] = child


def _in_order(work: Callable[[int], list[R]], count: int, children: "dict[Connection, BaseProcess]") -> Iterator[R]:
    from multiprocessing.connection import wait

    running = dict(children)
    received: dict[int, list[R]] = {}
    for batch in range(count):
        while running and batch not in received:
            ready = wait(running)
            for pipe in [pipe for pipe in running if pipe in ready]:
                try:
                    number, results = pipe.recv()
                    received[number] = results
                # The second is what comes of a message that was cut short.
                except (EOFError, OSError):
                    _require_own_end(running.pop(pipe))
        yield from received.pop(batch) if batch in received else work(batch)


def _require_own_end(child: "BaseProcess") -> None:
    child.join()
    if child.exitcode is not None and child.exitcode < 0:
        raise InputError(
            f"a worker process was killed by signal {-child.exitcode}, so the check is incomplete; "
            "if memory ran out, allow more or check fewer files at once"
        )
