"""The annotation in which creation records what was mutated, so that an update can repeat it without deciding anew.

It is stored on users' objects: every later release must read this format.

    {"version": 1,
     "modes": {"workers": "constrain"},
     "fields": [{"path": ["spec", "replicatedJobs", ["workers"], ...], "before": "<hash>", "after": <value>}],
     "rendered": ["<hash>"]}

A one-element list in a path stands for the item of that name. `before` is null for a field that was absent. `after` is
left out if the record would grow too large, and the stored object's value then serves. On runtimes a field also has
`was`, its value before. `rendered` is for a JobSet made by Trainer: hashes of the scheduling values it started with.
"""

from typing import Any, NamedTuple

import orjson

from webhook.paths import Json, Path, lookup, with_value

ANNOTATION: Path = ("metadata", "annotations", "traingate.dev/applied")

# All of an object's annotations may take 256 KiB, and kubectl's copy of the manifest is one of them.
_MAX_SIZE = 32 * 1024


class Field(NamedTuple):
    path: Path
    before: str | None
    # "after" and "was", where they are kept.
    values: Json


class Applied(NamedTuple):
    modes: dict[str, str]
    fields: list[Field]
    rendered: list[str]


def fingerprint(value: Any) -> str | None:
    if value is None:
        return None
    import hashlib

    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]


def read(manifest: Json) -> Applied:
    """What is not in the format counts as no record: the object's author may have written anything there."""
    text = lookup(manifest, ANNOTATION)
    try:
        record = orjson.loads(text) if text else {}
        modes = {job: mode for job, mode in record.get("modes", {}).items() if type(mode) is str}
        fields = [
            Field(
                tuple(map(_step, entry["path"])), entry["before"], {k: entry[k] for k in ("after", "was") if k in entry}
            )
            for entry in record.get("fields", ())
        ]
        return Applied(modes, fields, [item for item in record.get("rendered", ()) if type(item) is str])
    except (ValueError, TypeError, KeyError, AttributeError):
        return Applied({}, [], [])


def _step(step: Any) -> str | int | tuple[str]:
    if type(step) is list and len(step) == 1 and type(step[0]) is str:
        return (step[0],)
    if type(step) is str or (type(step) is int and step >= 0):
        return step
    raise ValueError(step)


def write(manifest: Json, applied: Applied) -> Json:
    """`manifest` with the record, or with none if there is nothing in it."""

    def encode(with_values: bool) -> bytes:
        fields = [{"path": f.path, "before": f.before} | (f.values if with_values else {}) for f in applied.fields]
        parts = {"modes": applied.modes, "fields": fields, "rendered": applied.rendered}
        return orjson.dumps(
            {"version": 1} | {key: part for key, part in parts.items() if part}, option=orjson.OPT_SORT_KEYS
        )

    if not any(applied):
        written: Json = with_value(manifest, ANNOTATION, None)
    else:
        text = encode(True)
        written = with_value(manifest, ANNOTATION, (text if len(text) <= _MAX_SIZE else encode(False)).decode())
    return written
