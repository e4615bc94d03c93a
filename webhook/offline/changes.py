"""What traingate changed in a job, in plain words, from the record that the job carries."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from webhook.edits import Edit, key_by_key
from webhook.paths import Json, Named, Path, format_path, item_name, lookup
from webhook.policy.ruleset import RuleSet
from webhook.scheduling.modes import Mode
from webhook.text import shorten
from webhook.trainjob.constants import POD_TEMPLATE, PatchManager
from webhook.trainjob.runtime_patches import PATCHED_JOBS, patch_of
from webhook.workload import applied

_MAX_VALUE = 120
_MODES: dict[str, str] = {
    Mode.ALLOW: "let {pods} run on spot nodes too",
    Mode.CONSTRAIN: "kept {pods} to spot nodes",
    Mode.PREVENT: "kept {pods} off spot nodes",
}


class Change(NamedTuple):
    # The policy and its mutation, as in "image-mirror/images". Mutations that share a TrainJob's patch are all named.
    by: str
    description: str


def changes_in(manifest: Json, rules: RuleSet) -> list[Change]:
    record = applied.read(manifest)
    changes = []
    for mutation in record.mutations:
        own = [text for edit in (*mutation.edits, *mutation.written_through) for text in _described(edit)]
        later = [f"{text}, in its JobSet" for edit in mutation.on_jobset for text in _described(edit)]
        changes += [Change(mutation.by, text) for text in own + later]
    if sharing := [mutation.by for mutation in record.mutations if mutation.is_in_patch]:
        changes += [Change(", ".join(sharing), text) for text in _in_our_patch(manifest)]
    placing = next((policy.name for policy in rules.policies if policy.applies_preemption_mode), "preemption")
    for mode, sentence in _MODES.items():
        if names := [name for name, own_mode in record.modes.items() if own_mode == mode]:
            is_all = len(names) == len(record.modes)
            pods = "its pods" if is_all else "the pods of " + ", ".join(map(_pod_set_name, names))
            changes.append(Change(placing, f"{sentence.format(pods=pods)} (mode {mode})"))
    return changes


def _pod_set_name(recorded: str) -> str:
    return "a job of its runtime" if recorded.startswith("#") else f'"{recorded}"'


def _in_our_patch(trainjob: Json) -> list[str]:
    texts = []
    for job in lookup(patch_of(trainjob, PatchManager.MUTATIONS), PATCHED_JOBS) or ():
        edit = Edit((), None, lookup(job, POD_TEMPLATE) or {})
        texts += [f'{text}, in the pods of "{job.get("name")}"' for text in _described(edit)]
    return texts or ["changed its pods through a patch of their template"]


def _described(edit: Edit) -> Iterator[str]:
    if edit.start is not None:
        yield from (f"removed {_item(item)} from {_place(edit.path)}" for item in edit.old)
        yield from (f"added {_item(item)} to {_place(edit.path)}" for item in edit.new)
    elif edit.new is None:
        yield f"removed {_place(edit.path)}"
    elif edit.old is not None:
        yield f"changed {_place(edit.path)} from {_value(edit.old)} to {_value(edit.new)}"
    else:
        for path, _, new, _ in key_by_key(edit):
            if type(new) is list:
                yield from (f"added {_item(item)} to {_place(path)}" for item in new)
            else:
                yield f"set {_place(path)} to {_value(new)}"


def _place(path: Path) -> str:
    """What follows the last named item is enough, as in `env of "train" in "workers"`."""
    names = [(index, step) for index, step in enumerate(path) if isinstance(step, Named)]
    if not names:
        return format_path(path)
    rest = path[names[-1][0] + 1 :]
    while rest[:1] == ("template",) or rest[:2] == ("spec", "template"):
        rest = rest[1:]
    owners = " in ".join(f'"{step.name}"' for _, step in reversed(names))
    return f"{format_path(rest)} of {owners}" if rest else owners


def _item(item: Any) -> str:
    if type(item) is dict and item.keys() == {"name", "value"}:
        return f"{item['name']}={_value(item['value'])}"
    return f'"{name}"' if (name := item_name(item)) else _value(item)


def _value(value: Any) -> str:
    return shorten(orjson.dumps(value).decode(), _MAX_VALUE)
