"""The annotation in which traingate records what it did to an object, and what it admitted the object with.

It is stored on users' objects, so every later release must read this format. A release leaves alone the keys that it
does not know, and that is how replicas of two releases work side by side. Each key is left out if it is empty.

    version    1
    modes      The preemption mode of each pod set at creation: {"workers": "constrain"}. On a parent, a pod set that
               our placement entry does not name goes by "#<hash of its name>".
    fields     Each field that creation changed: {"path": [...], "before": "<hash>", "after": <value>}. `before` is null
               for a field that was absent. On a template it also has `was`, the value before. If the record would grow
               too large, `after` and `was` are left out, and the stored object's value serves.
    rendered   On a child: hashes of the selector values and toleration lists that it was created with.
    mutations  Each mutation that changed something: {"by": "<policy>/<mutation>", "edits": [...]}, and on a parent also
               the edits `writtenThrough` and `onChild`, and `inEntry`: true.
               An edit is {"path": [...], "old": ..., "new": ..., "start": 2}.
    admitted   On a parent: {"user": ..., "template": "<hash>", "fixed": "<hash>", "metadata": "<hash>",
               "settings": ["<slot>:<hash>"], "generatedName": true, "authorsEntry": "<hash>"}. See footprints.py.
    judged     On a child: a hash of all that can change in it, as traingate last saw that written.
    baseline   On a child: the `fixed`, `metadata` and `settings` of what can change in it, as that was last judged.

In a path, a list of one string stands for the item of that name: ["spec", "replicatedJobs", ["workers"], "replicas"].
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from webhook.edits import Edit
from webhook.paths import Json, Named, Path, Step, lookup, with_value

ANNOTATION: Path = ("metadata", "annotations", "traingate.dev/applied")

# All of an object's annotations may take 256 KiB, and kubectl's copy of the manifest is one of them.
_MAX_SIZE = 32 * 1024


class ChangedField(NamedTuple):
    path: Path
    # The fingerprint of the value that the author wrote.
    before: str | None
    # "after" and "was", where they are kept.
    values: Json


class AppliedMutation(NamedTuple):
    by: str
    # What it did to the object itself.
    edits: Sequence[Edit] = ()
    # Its edits of a parent's child go three ways. Some are made by these edits of the parent's own fields.
    written_through: Sequence[Edit] = ()
    # Some are made by our entry among the parent's patches.
    is_in_entry: bool = False
    # The rest are these, which are made on the child when its controller creates it.
    on_child: Sequence[Edit] = ()


class Setting(NamedTuple):
    """One value in a scheduling field, as hashes. A later patch hides it by setting the same slot."""

    slot: str
    value: str


class Footprint(NamedTuple):
    """Hashes of a child, in parts, so that it is still recognised after Kueue has placed it."""

    fixed: str = ""
    metadata: str = ""
    settings: frozenset[Setting] = frozenset()


class Admitted(NamedTuple):
    user: str
    # The hash of the template that the parent was judged with, or "" if there was none.
    template: str
    footprint: Footprint
    # Whether the API server chose the parent's name, after the footprint was taken.
    has_generated_name: bool = False
    # The hash of the pod templates in Kueue's entry, as someone other than Kueue last filled them.
    authors_entry: str = ""


class Record(NamedTuple):
    modes: Mapping[str, str] = {}
    fields: Sequence[ChangedField] = ()
    rendered: Sequence[str] = ()
    mutations: Sequence[AppliedMutation] = ()
    admitted: Admitted | None = None
    judged: str = ""
    baseline: Footprint | None = None


_EDIT_LISTS = {"edits": "edits", "writtenThrough": "written_through", "onChild": "on_child"}


def digest(data: bytes) -> str:
    """128 bits, which is too many for a tenant to find two objects with the same digest."""
    import hashlib  # It takes milliseconds to import, and most runs of `check` never need it.

    return hashlib.sha256(data).hexdigest()[:32]


def fingerprint(value: Any) -> str | None:
    """The hash in `before` and `rendered`."""
    return None if value is None else digest(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))[:16]


def read(manifest: Json) -> Record:
    """What is not in the format counts as no record, because the author of a new object may have written anything."""
    text = lookup(manifest, ANNOTATION)
    if not text:
        return Record()
    try:
        stored = orjson.loads(text)
        return Record(
            modes={name: mode for name, mode in stored.get("modes", {}).items() if type(mode) is str},
            fields=[_read_field(field) for field in stored.get("fields", ())],
            rendered=[item for item in stored.get("rendered", ()) if type(item) is str],
            mutations=[_read_mutation(mutation) for mutation in stored.get("mutations", ())],
            admitted=_read_admitted(stored["admitted"]) if "admitted" in stored else None,
            judged=str(stored.get("judged", "")),
            baseline=_read_footprint(stored["baseline"]) if "baseline" in stored else None,
        )
    except (ValueError, TypeError, KeyError, AttributeError):
        return Record()


def _read_step(step: Any) -> Step:
    if type(step) is list and len(step) == 1 and type(step[0]) is str:
        return Named(step[0])
    if type(step) is str or (type(step) is int and step >= 0):
        return step
    raise ValueError(step)


def _read_field(field: Json) -> ChangedField:
    values: Json = {key: field[key] for key in ("after", "was") if key in field}
    return ChangedField(tuple(map(_read_step, field["path"])), field["before"], values)


def _read_edit(stored: Json) -> Edit:
    edit = Edit(tuple(map(_read_step, stored["path"])), stored.get("old"), stored.get("new"), stored.get("start"))
    is_splice = type(edit.start) is int and edit.start >= 0 and type(edit.old) is list and type(edit.new) is list
    if not edit.path or (edit.start is not None and not is_splice):
        raise ValueError(stored)
    return edit


def _read_mutation(stored: Json) -> AppliedMutation:
    lists = {name: [_read_edit(edit) for edit in stored.get(key, ())] for key, name in _EDIT_LISTS.items()}
    return AppliedMutation(str(stored["by"]), is_in_entry=stored.get("inEntry") is True, **lists)


def _read_footprint(stored: Json) -> Footprint:
    settings = frozenset(Setting(*setting.split(":")) for setting in stored.get("settings", ()))
    return Footprint(str(stored.get("fixed", "")), str(stored.get("metadata", "")), settings)


def _read_admitted(stored: Json) -> Admitted:
    return Admitted(
        user=str(stored["user"]),
        template=str(stored.get("template", "")),
        footprint=_read_footprint(stored),
        has_generated_name=stored.get("generatedName") is True,
        authors_entry=str(stored.get("authorsEntry", "")),
    )


def write(manifest: Json, record: Record) -> Json:
    """`manifest` with the record, or with none if there is nothing in it."""
    text = _encoded(record) if any(record) else None
    if text is not None and len(text) > _MAX_SIZE:
        text = _encoded(record._replace(fields=[field._replace(values={}) for field in record.fields]))
    written: Json = manifest if text == lookup(manifest, ANNOTATION) else with_value(manifest, ANNOTATION, text)
    return written


def _encoded(record: Record) -> str:
    parts = {
        "version": 1,
        "modes": record.modes,
        "fields": [{"path": field.path, "before": field.before} | field.values for field in record.fields],
        "rendered": record.rendered,
        "mutations": [_mutation_json(mutation) for mutation in record.mutations],
        "admitted": record.admitted and _admitted_json(record.admitted),
        "judged": record.judged,
        "baseline": record.baseline and _footprint_json(record.baseline),
    }
    # `default` turns a named step into its list of one string.
    return orjson.dumps(_without_empty(parts), default=list, option=orjson.OPT_SORT_KEYS).decode()


def _mutation_json(mutation: AppliedMutation) -> Json:
    lists = {key: [_edit_json(edit) for edit in getattr(mutation, name)] for key, name in _EDIT_LISTS.items()}
    return {"by": mutation.by} | _without_empty(lists | {"inEntry": mutation.is_in_entry})


def _edit_json(edit: Edit) -> Json:
    return {key: value for key, value in edit._asdict().items() if value is not None}


def _footprint_json(footprint: Footprint) -> Json:
    settings = sorted(f"{setting.slot}:{setting.value}" for setting in footprint.settings)
    return _without_empty({"fixed": footprint.fixed, "metadata": footprint.metadata, "settings": settings})


def _admitted_json(admitted: Admitted) -> Json:
    parts = {
        "template": admitted.template,
        "generatedName": admitted.has_generated_name,
        "authorsEntry": admitted.authors_entry,
    }
    return {"user": admitted.user} | _footprint_json(admitted.footprint) | _without_empty(parts)


def _without_empty(parts: Json) -> Json:
    return {key: part for key, part in parts.items() if part}
