"""Prometheus metrics, summed over the workers through files that they share."""

import os
from typing import Any

import prometheus_client
from prometheus_client import Counter, Gauge, Histogram, multiprocess, values

from webhook.engine import Finding

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)


class Metrics:
    """Files are named by the worker's slot, not its pid: a replacement carries on its counts, and none pile up.

    No label takes its value from a request, but for the kind and the operation, which are from fixed lists.
    """

    def __init__(self, folder: str, slot: int) -> None:
        self._folder = os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        # The library has no setting for what names the files. Its own choice, the pid, would leave the files of each
        # worker that ends, and a dead worker's gauges would go on counting.
        values.ValueClass = values.MultiProcessValue(lambda: slot)  # type: ignore[no-untyped-call]

        def make(kind: Any, name: str, text: str, *labels: str, **options: Any) -> Any:
            return kind(f"traingate_{name}", text, labels, registry=None, **options)

        self._reviews = make(Counter, "reviews", "Reviews answered.", "phase", "kind", "operation", "verdict")
        self._findings = make(Counter, "findings", "Findings reported.", "policy", "action")
        self._patches = make(Counter, "patches", "Reviews answered with a patch.", "kind")
        self._latency = make(Histogram, "review_duration_seconds", "Time to judge a review.", "phase", buckets=_BUCKETS)
        self._refusals = make(Counter, "refused_requests", "Requests answered with an HTTP error.", "code")
        self._events = make(
            Counter, "events", "Events on jobs that were written or deleted, or could not be.", "result"
        )
        self._reloads = make(Counter, "reloads", "Reloads, counted by each worker.", "source", "result")
        self._failing = make(
            Gauge, "reload_failing", "1 while the files on disk cannot be loaded.", "source", multiprocess_mode="max"
        )
        self._confirmed = make(
            Gauge,
            "cache_confirmed_timestamp_seconds",
            "When a watched kind was last known to be current.",
            "resource",
            multiprocess_mode="min",
        )
        self._stale = make(
            Gauge, "cache_stale", "1 while a kind's watch keeps failing.", "resource", multiprocess_mode="max"
        )
        self._over_budget = make(
            Gauge,
            "cache_namespaces_over_budget",
            "Namespaces whose objects of a kind are too large to keep.",
            "resource",
            multiprocess_mode="max",
        )
        self._visible = make(
            Gauge,
            "inventory_visible",
            "1 while all objects of a kind can be seen.",
            "resource",
            multiprocess_mode="min",
        )
        self._expiry = make(
            Gauge,
            "certificate_expiry_timestamp_seconds",
            "When the certificate in use expires.",
            "certificate",
            multiprocess_mode="min",
        )
        # Looking a series up by its labels costs more than counting in it.
        self._series: dict[tuple[str, ...], tuple[Any, Any]] = {}

    def count_review(
        self,
        phase: str,
        kind: str,
        operation: str,
        verdict: str,
        findings: list[Finding],
        patched: bool,
        seconds: float,
    ) -> None:
        labels = phase, kind, operation, verdict
        if labels not in self._series:
            self._series[labels] = self._reviews.labels(*labels), self._latency.labels(phase)
        reviews, latency = self._series[labels]
        reviews.inc()
        latency.observe(seconds)
        for finding in findings:
            # Tenants could make series without end, so a namespace's own policies count as one.
            policy = f"{finding.policy_namespace}:*" if finding.policy_namespace else finding.policy
            self._findings.labels(policy, finding.action).inc()
        if patched:
            self._patches.labels(kind).inc()

    def count_event(self, result: str) -> None:
        self._events.labels(result).inc()

    def count_refusal(self, code: int) -> None:
        self._refusals.labels(code).inc()

    def note_reload(self, source: str, succeeded: bool | None, failing: bool) -> None:
        """`succeeded` is None if nothing had changed."""
        # Adding zero makes a series exist before its first event.
        self._reloads.labels(source, "success").inc(1 if succeeded is True else 0)
        self._reloads.labels(source, "failure").inc(1 if succeeded is False else 0)
        self._failing.labels(source).set(failing)

    def note_cache(self, resource: str, confirmed_at: float) -> None:
        self._confirmed.labels(resource).set(confirmed_at)

    def note_watch(self, resource: str, is_stale: bool, namespaces_over_budget: int) -> None:
        self._stale.labels(resource).set(is_stale)
        self._over_budget.labels(resource).set(namespaces_over_budget)

    def note_inventory(self, resource: str, is_visible: bool) -> None:
        self._visible.labels(resource).set(is_visible)

    def note_certificate(self, expires_at: float) -> None:
        self._expiry.labels("serving").set(expires_at)

    def render(self) -> bytes:
        registry = prometheus_client.CollectorRegistry()
        multiprocess.MultiProcessCollector(registry, self._folder)  # type: ignore[no-untyped-call]
        return prometheus_client.generate_latest(registry)
