"""Writes each generated file. With --check, fails if one is stale."""

import sys
from pathlib import Path

from scripts import (
    catalogue,
    chart_config,
    chart_crds,
    chart_kinds,
    chart_reads,
    commands_page,
    config_page,
    metrics_page,
    schemas,
    values_page,
    view_page,
)
from scripts.markdown import DescriptionError

_ROOT = Path(__file__).parent.parent
_FILES = {
    "webhook/crds/schemas.json": schemas.generate,
    "charts/traingate/files/inventory.json": chart_reads.generate,
    "charts/traingate/files/crds.json": chart_crds.generate,
    "charts/traingate/files/kinds.json": chart_kinds.generate,
    "charts/traingate/files/policies.json": chart_config.builtin_policies,
    "charts/traingate/values.schema.json": chart_config.values_schema,
    "docs/reference/catalogue.md": catalogue.generate,
    "docs/reference/chart-values.md": values_page.generate,
    "docs/reference/commands.md": commands_page.generate,
    "docs/reference/config-keys.md": config_page.generate,
    "docs/reference/metrics.md": metrics_page.generate,
    "docs/reference/view.md": view_page.generate,
}

for name, generate in _FILES.items():
    try:
        text = generate()
    except DescriptionError as error:
        sys.exit(f"cannot generate {name}: {error}")
    file = _ROOT / name
    if "--check" not in sys.argv:
        file.write_text(text, encoding="utf-8")
    elif not file.exists() or file.read_text(encoding="utf-8") != text:
        sys.exit(f"{name} is stale; run: make generate")
