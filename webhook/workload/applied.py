"""The format of the annotation `traingate.dev/applied`. It is stored on users' objects, so every release must read it.

It does two jobs. Each key is left out if it is empty, and a release passes over the keys that it does not know.

The undo log says what traingate changed when the object was last created or edited. See undo.py.

    modes      The preemption mode of each pod set: {"workers": "constrain"}. On a TrainJob, a pod set that our
               preemption patch does not name goes by `hidden_name`.
    fields     Each field that was changed: {"path": [...], "before": "<hash>", "after": <value>}. `before` is null for
               a field that was absent. A field that the mode may change also has `was`, the value before. One that
               others had added to has `ours`, the part of `after` that we wrote. If the record would grow too large,
               these values are left out, and the stored object's value serves.
    mutations  Each mutation that changed something: {"by": "<policy>/<mutation>", "edits": [...]}. On a TrainJob it
               may also have the edits `writtenThrough` and `onChild`, `inEntry`: true, and `secrets`.
               An edit is {"path": [...], "old": ..., "new": ..., "start": 2}.

The admission says what was judged. See counts.py and trainjob/admitted.py.

    counts     On a kind with counts: {"fields": [{"path": [...], "value": 4}], "pods": "<hash>",
               "metadata": "<hash>"}.
    admitted   On a TrainJob: {"user": ..., "template": "<hash>", "fixed": "<hash>", "metadata": "<hash>",
               "settings": ["<slot>:<hash>"], "generatedName": true, "authorsEntry": "<hash>"}.
    judged     On its JobSet: a hash of all that can change in it, as traingate last saw that written.
    baseline   On its JobSet: the `fixed`, `metadata` and `settings` of what can change in it, as that was last judged.
    rendered   On the JobSet of a TrainJob with no admission: hashes of the selector values and toleration lists that
               it was created with.

`version` is 1. In a path, a list of one string stands for the item of that name, as in
["spec", "replicatedJobs", ["workers"], "replicas"].
"""

import hashlib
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
    # The short_hash of the value that the author wrote.
    before: str | None
    # "after", "was" and "ours", where they are kept.
    values: Json


class AppliedMutation(NamedTuple):
    by: str
    # What it did to the object itself.
    edits: Sequence[Edit] = ()
    # Its edits of a TrainJob's JobSet go three ways. Some are made by these edits of the TrainJob's own fields.
    written_through: Sequence[Edit] = ()
    # Some are made by our item of runtimePatches.
    is_in_patch: bool = False
    # The rest are these, which are made on the JobSet when Trainer creates it.
    on_jobset: Sequence[Edit] = ()
    # Hashes of the uses of Secrets that it brought into a TrainJob.
    secrets: Sequence[str] = ()

    @property
    def is_tenants(self) -> bool:
        """Only the name of a NamespacedPolicy has a colon in it."""
        return ":" in self.by.partition("/")[0]


class AdmittedCounts(NamedTuple):
    fields: Mapping[Path, int | bool]
    # The hash of the pods that those counts gave.
    pods: str
    # The hash of the labels and annotations that were judged together with those counts.
    metadata: str


class HashedValue(NamedTuple):
    """One value in a scheduling field, as hashes. A later patch hides it by setting the same slot."""

    slot: str
    value: str


class JobSetHashes(NamedTuple):
    """Hashes of a JobSet, in parts, so that it is still recognised after Kueue has placed it."""

    fixed: str = ""
    metadata: str = ""
    settings: frozenset[HashedValue] = frozenset()


class Admitted(NamedTuple):
    user: str
    # The hash of the runtime that the TrainJob was judged with, or "" if there was none.
    runtime: str
    hashes: JobSetHashes
    # Whether the API server chose the TrainJob's name, after the hashes were taken.
    has_generated_name: bool = False
    # The hash of the pod templates in Kueue's patch, as someone other than Kueue last filled them.
    authors_kueue_patch: str = ""


class Record(NamedTuple):
    # The undo log.
    modes: Mapping[str, str] = {}
    fields: Sequence[ChangedField] = ()
    mutations: Sequence[AppliedMutation] = ()
    # The admission.
    counts: AdmittedCounts | None = None
    admitted: Admitted | None = None
    judged: str = ""
    baseline: JobSetHashes | None = None
    rendered: Sequence[str] = ()


_EDIT_LISTS = {"edits": "edits", "writtenThrough": "written_through", "onChild": "on_jobset"}


def long_hash(data: bytes) -> str:
    """128 bits, which is too many for a tenant to find two objects with the same hash."""
    return hashlib.sha256(data).hexdigest()[:32]


def hidden_name(name: str) -> str:
    """A TrainJob's pod sets are named by its runtime, and the record goes to whoever asks for a mutation."""
    return f"#{short_hash(name)}"


def short_hash(value: Any) -> str | None:
    """The hash in `before` and `rendered`."""
    return None if value is None else long_hash(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))[:16]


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
            counts=_read_counts(stored["counts"]) if "counts" in stored else None,
            admitted=_read_admitted(stored["admitted"]) if "admitted" in stored else None,
            judged=str(stored.get("judged", "")),
            baseline=_read_hashes(stored["baseline"]) if "baseline" in stored else None,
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
    if field["before"] is not None and type(field["before"]) is not str:
        raise ValueError(field)
    values: Json = {key: field[key] for key in ("after", "was", "ours") if key in field}
    return ChangedField(tuple(map(_read_step, field["path"])), field["before"], values)


def _read_edit(stored: Json) -> Edit:
    edit = Edit(tuple(map(_read_step, stored["path"])), stored.get("old"), stored.get("new"), stored.get("start"))
    is_splice = type(edit.start) is int and edit.start >= 0 and type(edit.old) is list and type(edit.new) is list
    if not edit.path or (edit.start is not None and not is_splice):
        raise ValueError(stored)
    return edit


def _read_mutation(stored: Json) -> AppliedMutation:
    lists = {name: [_read_edit(edit) for edit in stored.get(key, ())] for key, name in _EDIT_LISTS.items()}
    secrets = list(map(str, stored.get("secrets", ())))
    return AppliedMutation(str(stored["by"]), is_in_patch=stored.get("inEntry") is True, secrets=secrets, **lists)


def _read_counts(stored: Json) -> AdmittedCounts:
    fields = {tuple(map(_read_step, field["path"])): field["value"] for field in stored["fields"]}
    if not all(path and isinstance(value, int) for path, value in fields.items()):
        raise ValueError(stored)
    return AdmittedCounts(fields, str(stored["pods"]), str(stored["metadata"]))


def _read_hashes(stored: Json) -> JobSetHashes:
    settings = frozenset(HashedValue(*setting.split(":")) for setting in stored.get("settings", ()))
    return JobSetHashes(str(stored.get("fixed", "")), str(stored.get("metadata", "")), settings)


def _read_admitted(stored: Json) -> Admitted:
    return Admitted(
        user=str(stored["user"]),
        runtime=str(stored.get("template", "")),
        hashes=_read_hashes(stored),
        has_generated_name=stored.get("generatedName") is True,
        authors_kueue_patch=str(stored.get("authorsEntry", "")),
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
        "counts": record.counts and _counts_json(record.counts),
        "admitted": record.admitted and _admitted_json(record.admitted),
        "judged": record.judged,
        "baseline": record.baseline and _hashes_json(record.baseline),
    }
    # `default` turns a named step into its list of one string.
    return orjson.dumps(_without_empty(parts), default=list, option=orjson.OPT_SORT_KEYS).decode()


def _mutation_json(mutation: AppliedMutation) -> Json:
    lists = {key: [_edit_json(edit) for edit in getattr(mutation, name)] for key, name in _EDIT_LISTS.items()}
    return {"by": mutation.by} | _without_empty(lists | {"inEntry": mutation.is_in_patch, "secrets": mutation.secrets})


def _counts_json(counts: AdmittedCounts) -> Json:
    fields = [{"path": path, "value": value} for path, value in counts.fields.items()]
    return {"fields": fields, "pods": counts.pods, "metadata": counts.metadata}


def _edit_json(edit: Edit) -> Json:
    return {key: value for key, value in edit._asdict().items() if value is not None}


def _hashes_json(hashes: JobSetHashes) -> Json:
    settings = sorted(f"{setting.slot}:{setting.value}" for setting in hashes.settings)
    return _without_empty({"fixed": hashes.fixed, "metadata": hashes.metadata, "settings": settings})


def _admitted_json(admitted: Admitted) -> Json:
    parts = {
        "template": admitted.runtime,
        "generatedName": admitted.has_generated_name,
        "authorsEntry": admitted.authors_kueue_patch,
    }
    return {"user": admitted.user} | _hashes_json(admitted.hashes) | _without_empty(parts)


def _without_empty(parts: Json) -> Json:
    return {key: part for key, part in parts.items() if part}
