"""Does the slow part of parsing CEL when the package is built. webhook/cel/prebuilt.py reads the result."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The package is not installed yet, so it is imported from the source tree.
sys.path.insert(0, str(Path(__file__).parent))

from webhook.cel import CompileError, parser, prebuilt

_ROOT = Path(__file__).absolute().parent
_FILES_WITH_EXPRESSIONS = (
    "policies/*/policy.yaml",
    "webhook/kinds/descriptions/*/*.yaml",
    "webhook/crds/schemas.json",
)


class PrebuildParser(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable":
            shutil.rmtree(prebuilt.FOLDER, ignore_errors=True)
            os.mkdir(prebuilt.FOLDER)
            generate(prebuilt.FOLDER)
        else:
            generate(self._scratch.name)
            build_data["force_include"][self._scratch.name] = Path(prebuilt.FOLDER).relative_to(_ROOT).as_posix()

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


def generate(folder: str) -> None:
    grammar = parser.read_grammar()
    with parser.tables_file(grammar, folder).open("wb") as file:
        parser.build_parser(grammar).save(file)
    # Every string that parses is kept, so this need not know which fields hold expressions. A spare tree does no harm.
    trees = {}
    for text in sorted(set(_builtin_strings())):
        with contextlib.suppress(CompileError):
            trees[text] = parser.parse(text)
    prebuilt.write_trees(trees, folder)


def _builtin_strings() -> Iterator[str]:
    for pattern in _FILES_WITH_EXPRESSIONS:
        for file in _ROOT.glob(pattern):
            # JSON is YAML too.
            events = yaml.parse(file.read_bytes(), yaml.SafeLoader)
            yield from (event.value for event in events if isinstance(event, yaml.ScalarEvent))
