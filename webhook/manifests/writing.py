"""Values to YAML."""

from typing import Any

import yaml

from webhook.manifests import scalars


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_string(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # PyYAML quotes what it would misread itself; kubectl also misreads y, 1e3 and 0o7.
    style = None
    if type(scalars.resolve(text)) is not str or not text.replace("\n", "").isprintable():
        style = '"'
    elif "\n" in text:
        # A block that keeps trailing blank lines would need the end marker `...` after it.
        style = '"' if text.endswith("\n\n") or not text.strip() else "|"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_string)


def to_yaml(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20)
