"""What the chart needs of each built-in description, to derive webhook rules and RBAC from `workloadKinds`."""

import json

from webhook.kinds.loading import builtin_descriptions
from webhook.kinds.model import Provenance

_KEYS = ("group", "versions", "kind", "plural", "suspend", "scale", "counts", "ignoredFields", "controller")


def generate() -> str:
    kinds = {
        name: [{key: spec[key] for key in _KEYS if key in spec} for spec in builtin_descriptions(provenance)]
        for name, provenance in (("always", Provenance.ALWAYS_ON), ("optional", Provenance.OPTIONAL))
    }
    return json.dumps(kinds, indent=2) + "\n"
