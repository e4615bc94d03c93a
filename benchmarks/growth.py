"""What the costliest objects take of CPU and memory. Each list, map and string of each kind is grown in turn.

There are too many cases to run each at the limit. So each runs at a tenth of it, the costliest of those at the limit,
and the costliest of those through all the writes of a life, and past the limit.
"""

import functools
import multiprocessing
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import orjson

from benchmarks import lives
from benchmarks.lives import Cost, Life, Measure
from benchmarks.measuring import Row, expect
from sandbox import growth
from sandbox.growth import Case, Review
from webhook.kube import sizes

_SECONDS, _MEBIBYTES = 1, 64
_FIRST_SHARE = 0.1
_AT_THE_LIMIT, _WHOLE_LIVES = 80, 10
# By default etcd stores no more than this.
_STORABLE_BYTES = 3 * 2**19
_WORKERS = len(os.sched_getaffinity(0))
# Each of these once took seconds.
_KNOWN = (
    ("JobSet: terms and selector keys", "constrain", 200),
    ("JobSet: terms and selector keys", "constrain", 7_000),
    ("TrainJob: patches that each select spot", "prevent", 400),
    ("TrainJob: two patches with the same keys", "prevent", 4_000),
    ("JobSet: replicated jobs", "constrain", 4_000),
    ("TrainJob: variables", "prevent", 3_000),
    ("patch: Secret volumes", "prevent", 4_000),
    ("JobSet: tolerations of each sort", "prevent", 16_000),
    ("JobSet: plain tolerations", "prevent", 16_000),
)


class _Trial(NamedTuple):
    name: str
    mode: str

    @property
    def case(self) -> Case:
        return Case(self.name, growth.all_cases()[self.name])


class _Result(NamedTuple):
    trial: _Trial
    entries: int
    # The cost of each review, with its title.
    costs: list[tuple[str, Cost]]

    @classmethod
    def of(cls, trial: _Trial, entries: int, life: Life) -> "_Result":
        return cls(trial, entries, life.costs)

    @property
    def seconds(self) -> float:
        return max(cost.seconds for _, cost in self.costs)


def _count_at(case: Case, share: float) -> int:
    """How many entries take the object, or its runtime, to that share of its limit, if it grows evenly."""
    few, more = case.grow(100), case.grow(200)
    limit = sizes.TRAINJOBS_LIMIT if few.manifest["kind"] == "TrainJob" else sizes.LIMIT
    counts = []
    for small, large in zip(few, more, strict=True):
        for before, after, most in zip(sizes.size_of(small), sizes.size_of(large), limit, strict=True):
            if after > before:
                counts.append(100 + int(100 * (most * share - before) / (after - before)))
    return max(min(counts), 1)


def _created_and_edited(trial: _Trial, share: float, measure: Measure = lives.measure) -> _Result:
    """The object shrinks until it is within all limits, and the refusals on the way count too."""
    entries, refusals, factor = _count_at(trial.case, 0.97 * share), [], 0.85
    while (life := Life(trial.case.grow(entries), trial.mode, measure)).is_too_large and entries > 1:
        refusals += life.costs
        entries, factor = max(int(entries * factor), 1), max(factor - 0.05, 0.6)
    life.edit()
    return _Result(trial, entries, refusals + life.costs)


def _whole_life(result: _Result, measure: Measure) -> _Result:
    grow = result.trial.case.grow
    life = Life(grow(result.entries), result.trial.mode, measure)
    life.go_on(grow(1))
    return _Result.of(result.trial, result.entries, life)


def _as_large_as_is_stored(trial: _Trial, measure: Measure) -> _Result:
    entries = 100
    for _ in range(3):
        size = max(len(orjson.dumps(manifest)) for manifest in trial.case.grow(entries))
        # The step is bounded, because some cases grow with the square of their entries.
        entries = max(int(entries * min(_STORABLE_BYTES / size, 30)), 1)
    life = Life(trial.case.grow(entries), trial.mode, measure)
    life.edit()
    expect(life.can_stop(), f"a stop of '{trial.name}' to be admitted")
    return _Result.of(trial, entries, life)


def _costliest(results: Iterable[_Result], how_many: int) -> list[_Result]:
    return sorted(results, key=lambda result: -result.seconds)[:how_many]


def _rows(title: str, results: list[_Result]) -> Iterator[Row]:
    reviews = [
        (cost, f"{result.trial.name}, {result.entries:,}, {result.trial.mode}; {write}")
        for result in results
        for write, cost in result.costs
    ]
    cost, name = max(reviews, key=lambda review: review[0].seconds)
    yield Row(f"{title}, CPU", f"{cost.seconds:.2f} s ({name})", f"{_SECONDS} s", cost.seconds <= _SECONDS)
    cost, name = max(reviews, key=lambda review: review[0].mebibytes)
    yield Row(
        f"{title}, memory", f"{cost.mebibytes:.0f} MiB ({name})", f"{_MEBIBYTES} MiB", cost.mebibytes <= _MEBIBYTES
    )


def _row(title: str, costs: list[Cost]) -> Row:
    seconds, mebibytes = max(cost.seconds for cost in costs), max(cost.mebibytes for cost in costs)
    outcome = "refused" if any(cost.is_too_large for cost in costs) else "judged"
    is_met = seconds <= _SECONDS and mebibytes <= _MEBIBYTES
    return Row(
        title, f"{outcome} in {seconds:.2f} s and {mebibytes:.0f} MiB", f"{_SECONDS} s, {_MEBIBYTES} MiB", is_met
    )


def _measured_apart(clean: Executor, review: Review) -> Cost:
    return clean.submit(lives.measure_in_new_process, review).result()


def run(folder: Path) -> Iterator[Row]:
    lives.warm_up()
    trials = [_Trial(name, "prevent") for name in growth.all_cases()]
    trials += [_Trial(name, "constrain") for name in growth.all_cases() if name in growth.PRODUCTS or "nodeAff" in name]
    fork = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(_WORKERS, fork) as clean, ThreadPoolExecutor(_WORKERS) as threads:
        # The first task starts these workers, while no freed memory is there to hide what a review takes.
        clean.submit(lives.warm_up).result()
        measure = functools.partial(_measured_apart, clean)
        for name, mode, entries in _KNOWN:
            life = Life(growth.PRODUCTS[name](entries), mode, measure)
            life.edit()
            yield _row(f"{name}, {entries:,}, {mode}", [cost for _, cost in life.costs])
        for review in growth.heaviest():
            expect(not (cost := measure(review)).is_too_large, f"'{review.write}' to be within the limits")
            yield _row(review.write, [cost])

        with ProcessPoolExecutor(_WORKERS, fork) as pool:
            small = list(pool.map(functools.partial(_created_and_edited, share=_FIRST_SHARE), trials, chunksize=20))
        yield next(_rows(f"{len(small):,} cases at a tenth of the limit", small))
        chosen = [result.trial for result in _costliest(small, _AT_THE_LIMIT)]
        large = list(threads.map(lambda trial: _created_and_edited(trial, 1, measure), chosen))
        yield from _rows(f"the costliest {len(large)} at the limit", large)
        finalists = _costliest(large, _WHOLE_LIVES)
        whole = list(threads.map(lambda result: _whole_life(result, measure), finalists))
        yield from _rows(f"the costliest {len(whole)} through a whole life", whole)
        vast = list(threads.map(lambda result: _as_large_as_is_stored(result.trial, measure), finalists))
        yield from _rows("the same at 1.5 MiB", vast)
