"""Spreads a long run over the machine's cores, with a ProcessPoolExecutor whose workers are forked."""

import contextlib
import errno
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from webhook.cli import terminal

if TYPE_CHECKING:
    from concurrent.futures import Executor
    from multiprocessing.process import BaseProcess

T = TypeVar("T")
R = TypeVar("R")

# For fewer items than this, starting another process takes longer than doing the work.
_MIN_ITEMS_PER_PROCESS = 100
_MAX_PROCESSES = 8
_BATCH_SIZE = 25
_SECONDS_BETWEEN_CHECKS = 0.5

# Only a worker has this. It gives the results of the batch that starts at an index.
_work: Callable[[int], list[Any]]


def parallel_map(function: Callable[[T], R], items: Sequence[T], activity: str, serial: bool = False) -> list[R]:
    """The result of `function` for each item, in order. `activity` labels the progress bar."""

    def work(start: int) -> list[R]:
        return [function(item) for item in items[start : start + _BATCH_SIZE]]

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    processes = 1 if serial else min(cores, _MAX_PROCESSES, len(items) // _MIN_ITEMS_PER_PROCESS)
    if processes > 1 and (batches := _in_workers(work, len(items), processes, activity)):
        # A batch that failed in a worker is done again here, so that its error has a traceback of its own.
        return [result for start, results in batches.items() for result in results or work(start)]
    return list(terminal.with_progress(map(function, items), len(items), activity))


def _in_workers(work: Callable[[int], list[R]], count: int, processes: int, activity: str) -> dict[int, list[R] | None]:
    """The results of each batch, by its start. There are no batches if the workers cannot run, as in some sandboxes."""
    from concurrent.futures import BrokenExecutor, wait  # noqa: PLC0415 (it is slow to import)

    workers: list[BaseProcess] = []
    try:
        try:
            with _holding_back_interrupts():
                pool = _new_pool(work, processes, workers)
                futures = {start: pool.submit(_do_batch, start) for start in range(0, count, _BATCH_SIZE)}
        except (OSError, NotImplementedError):
            return {}
        for index in terminal.with_progress(range(count), count, activity):
            # The pool waits for ever for a worker that was killed while it sent a result, so the workers are watched.
            while index in futures and not wait([futures[index]], _SECONDS_BETWEEN_CHECKS).done:
                _require_none_killed(workers)
        pool.shutdown()
        return {start: future.result() for start, future in futures.items()}
    except BrokenExecutor:
        pool.shutdown()
        _require_none_killed(workers)
        return {}
    finally:
        # After Ctrl-C or a failure, the pool would let them finish what they have started.
        for worker in workers:
            if worker.is_alive():
                worker.kill()


@contextlib.contextmanager
def _holding_back_interrupts() -> Iterator[None]:
    """Ctrl-C goes to every process. It stays blocked in the workers, and the parent gets it afterwards."""
    blocked_before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked_before)


def _new_pool(work: Callable[[int], list[R]], processes: int, workers: "list[BaseProcess]") -> "Executor":
    """The pool does not show its workers, so the context that makes them adds each to `workers`."""
    import multiprocessing.context  # noqa: PLC0415 (multiprocessing is slow to import)
    from concurrent.futures import ProcessPoolExecutor  # noqa: PLC0415 (the same)

    class RecordingContext(multiprocessing.context.ForkContext):
        def Process(self, **settings: Any) -> "BaseProcess":  # type: ignore[override]
            workers.append(multiprocessing.context.ForkProcess(**settings))
            return workers[-1]

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    def start_worker() -> None:
        # A worker inherits `work` through the fork, so only its results are pickled.
        global _work
        _work = work
        # If the parent is killed, the pool leaves its workers waiting for ever.
        threading.Thread(target=end_with_parent, daemon=True).start()

    return ProcessPoolExecutor(processes, RecordingContext(), initializer=start_worker)


def _do_batch(start: int) -> list[Any] | None:
    try:
        return _work(start)
    except Exception:
        return None


def _require_none_killed(workers: "list[BaseProcess]") -> None:
    """An OSError ends the command at once. An ordinary exit would wait for the pool, which may never finish."""
    signals = [-status for worker in workers if (status := worker.exitcode) is not None and status < 0]
    if signals:
        # A pool that has lost one worker ends the others with SIGTERM.
        cause = next((number for number in signals if number != signal.SIGTERM), signals[0])
        raise ChildProcessError(
            errno.ECHILD,
            f"a worker process was killed by signal {cause}, so the check is incomplete; "
            "if memory ran out, allow more or check fewer files at once",
        )
