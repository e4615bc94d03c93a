"""Writes each generated file. With --check, fails if one is stale."""

import sys
from pathlib import Path

from scripts import catalogue, chart_config, chart_crds, chart_kinds, chart_reads, schemas

_ROOT = Path(__file__).parent.parent
_FILES = {
    "webhook/crds/schemas.json": schemas.generate,
    "docs/reference/catalogue.md": catalogue.generate,
    "charts/traingate/files/inventory.json": chart_reads.generate,
    "charts/traingate/files/crds.json": chart_crds.generate,
    "charts/traingate/files/kinds.json": chart_kinds.generate,
    "charts/traingate/files/policies.json": chart_config.builtin_policies,
    "charts/traingate/values.schema.json": chart_config.values_schema,
}

for name, generate in _FILES.items():
    if "--check" not in sys.argv:
        (_ROOT / name).write_text(generate())
    elif (_ROOT / name).read_text() != generate():
        sys.exit(f"{name} is stale; run: make generate")
