"""The reviews in the life of one grown object, and what each costs from its body's bytes to its answer's."""

import functools
import gc
import json
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import orjson

from sandbox import growth
from sandbox.growth import Review
from webhook import engine
from webhook.cluster.files import FileCluster
from webhook.engine.verdict import Outcome
from webhook.kube.diff import json_patch
from webhook.paths import Json, with_value
from webhook.policy.loading import Sources, load
from webhook.policy.ruleset import RuleSet
from webhook.scheduling.modes import MODE_ANNOTATION
from webhook.server import admission
from webhook.trainjob.rendering import render

_KUEUE = "system:serviceaccount:kueue-system:kueue-controller-manager"
_TRAINER = "system:serviceaccount:kubeflow-system:kubeflow-trainer-controller-manager"
_SUSPEND = ("spec", "suspend")
_FINALIZERS = ("metadata", "finalizers")


class Cost(NamedTuple):
    seconds: float
    # By how much the process's peak rose, which means something only in a fresh process.
    mebibytes: float
    is_too_large: bool
    is_allowed: bool
    # The object as JSON, if the review changed it.
    mutated: bytes | None


Measure = Callable[[Review], Cost]


@functools.cache
def _rules() -> RuleSet:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(growth.CONFIG))
        return load(Sources([], f"{folder}/config.json"))


def measure(review: Review) -> Cost:
    rules, cluster = _rules(), FileCluster([*growth.INVENTORY, *review.context])
    peak, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    uid, request = admission.parse(review.body, 600)
    verdict = (engine.mutate if review.phase == "mutate" else engine.validate)(request, rules, cluster)
    patch = json_patch(request.object, verdict.object)
    admission.respond(uid, review.phase, verdict, patch)
    seconds, rise = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak
    is_too_large = any(finding.outcome is Outcome.TOO_LARGE for finding in verdict.findings)
    return Cost(seconds, rise / 1024, is_too_large, verdict.allowed, orjson.dumps(verdict.object) if patch else None)


def measure_in_new_process(review: Review) -> Cost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(measure, review).result()


def warm_up() -> None:
    """Loads all that reviews import, and sets the garbage collector as the server does."""
    for manifest in (growth.jobset(), growth.trainjob()):
        Life(growth.Grown(manifest), "constrain").go_on(growth.Grown(manifest))
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


class Life:
    """Each write is taken to be stored whatever the verdict, as if a policy or a limit had come only afterwards."""

    def __init__(self, grown: growth.Grown, mode: str, measure: Measure = measure) -> None:
        self._manifest = with_value(grown.manifest, MODE_ANNOTATION, mode)
        self._runtime = grown.runtime
        self._mode = mode
        self._measure = measure
        self.costs: list[tuple[str, Cost]] = []

    def _write(self, title: str, manifest: Json, old: Json | None = None, user: str = "alice", *more: Json) -> Json:
        for phase in ("mutate", "validate"):
            review = Review(title, phase, growth.body_of(manifest, old, user), [self._runtime, *more])
            cost = self._measure(review)
            self.costs.append((f"{title}, /{phase}", cost._replace(mutated=None)))
            manifest = orjson.loads(cost.mutated) if cost.mutated else manifest
        return manifest

    @functools.cached_property
    def created(self) -> Json:
        return self._write("creation", self._manifest)

    @property
    def is_too_large(self) -> bool:
        return bool(self.created) and any(cost.is_too_large for _, cost in self.costs[:2])

    def edit(self) -> None:
        self._write("a user's edit", growth.with_toleration(self.created), self.created)

    def go_on(self, small: growth.Grown) -> None:
        """All else that can happen to the object, and the edit that turns a small one into it."""
        stored = self.created
        self._write("an edit that grows it", self._manifest, with_value(small.manifest, MODE_ANNOTATION, self._mode))
        if stored["kind"] == "TrainingRuntime":
            self._write("a change of mode", with_value(stored, MODE_ANNOTATION, "allow"), stored)
            return
        running = with_value(stored, _SUSPEND, False)
        self._write("a resume", running, stored)
        self._write("Kueue's eviction", stored, running, _KUEUE)
        for child in self._children(stored):
            child = self._write("Trainer's creation", child, None, _TRAINER, stored)
            self._write("Trainer's resume", with_value(child, _SUSPEND, False), child, _TRAINER, running)

    def can_stop(self) -> bool:
        """A runtime never runs, so it loses a finalizer instead."""
        is_runtime = self._manifest["kind"] == "TrainingRuntime"
        field, value = (_FINALIZERS, ["example.com/keep"]) if is_runtime else (_SUSPEND, False)
        stopped = with_value(self._manifest, field, None) if is_runtime else self._manifest
        self._write("a stop", stopped, with_value(self._manifest, field, value))
        return all(cost.is_allowed for _, cost in self.costs[-2:])

    def _children(self, stored: Json) -> Iterator[Json]:
        if stored["kind"] == "TrainJob" and not self.is_too_large:
            yield render(stored, self._runtime).jobset
