"""The docs' page on the metrics, from their help texts, and on the chart's alerts, from their summaries."""

import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from prometheus_client import values
from prometheus_client.metrics import MetricWrapperBase

from scripts import markdown
from webhook.server.metrics import Metrics

_ALERTS = "charts/traingate/templates/alerts.yaml"
_INTRODUCTION = """\
# Metrics and alerts

The webhook serves Prometheus metrics at `/metrics`, over HTTPS on the same port as reviews. Each replica reports for
all of its worker processes together. The [chart's values](chart-values.md) `serviceMonitor.enabled`, `alerts.enabled`
and `dashboard.enabled` add scraping, the alerts below and a
[Grafana dashboard](../../charts/traingate/files/dashboard.json).

This query shows which policies have denied something in the last hour:

```promql
sum by (policy) (increase(traingate_findings_total{action="Deny"}[1h]))
```
"""
# Prometheus has a help text for a metric, but none for a label.
_LABELS = {
    "action": "`Deny`, `Warn` or `Audit`.",
    "certificate": "Always `serving`.",
    "code": "The HTTP status.",
    "kind": "The kind of the object, or `other` for a kind that is not switched on.",
    "operation": "The request's operation, such as `CREATE` or `UPDATE`.",
    "phase": "`mutate` or `validate`. The API server sends a write to both.",
    "policy": "The policy's name. A namespace's own policies count together, as `NAMESPACE:*`. "
    "The webhook's own denials, such as those for overload, count as `traingate`.",
    "resource": "The plural name of a kind that the webhook watches, such as `nodes`.",
    "result": "For Events, `created`, `updated`, `deleted` or `failed`. For reloads, `success` or `failure`.",
    "source": "`policies`, which includes the Config, or `certificate`.",
    "verdict": "`denied`, `warned`, `patched` or `allowed`. A review counts under the first of these that fits.",
}


def generate() -> str:
    metrics = _metrics()
    used = {label for metric in metrics for label in metric._labelnames}
    markdown.require_same_names(used, _LABELS, "the label ", "scripts/metrics_page.py")
    alerts = alert_rows((Path(__file__).parent.parent / _ALERTS).read_text())
    blocks = [
        _INTRODUCTION,
        "## Metrics",
        markdown.table(("Metric", "Type", "Labels", "Description"), map(metric_row, metrics)),
        "## Labels",
        markdown.table(("Label", "Values"), ((f"`{label}`", text) for label, text in _LABELS.items())),
        "## Alerts",
        markdown.table(("Alert", "Severity", "Fires after", "Summary"), alerts),
    ]
    return markdown.page(f"webhook/server/metrics.py and {_ALERTS}", blocks)


def _metrics() -> list[MetricWrapperBase]:
    """Making them changes two settings of the whole process, which are put back."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ), mock.patch.object(values, "ValueClass"):
        return [each for each in vars(Metrics(folder, slot=0)).values() if isinstance(each, MetricWrapperBase)]


def metric_row(metric: MetricWrapperBase) -> tuple[str, str, str, str]:
    (family,) = metric.describe()
    name = f"{family.name}_total" if family.type == "counter" else family.name
    description = markdown.described(family.documentation, name, "give it a help text")
    return f"`{name}`", family.type, ", ".join(f"`{label}`" for label in metric._labelnames), description


def alert_rows(template: str) -> Iterator[tuple[str, str, str, str]]:
    """A Helm template is not YAML until it is rendered, so its lines are matched."""
    for rule in template.split("- alert: ")[1:]:
        name = rule.split()[0]
        fields = dict(re.findall(r'\b(for|severity|summary): ("[^"]*"|\w+)', rule))
        summary = markdown.described(fields.get("summary", "").strip('"'), name, f"add a summary to {_ALERTS}")
        yield f"`{name}`", fields["severity"], fields["for"], summary
