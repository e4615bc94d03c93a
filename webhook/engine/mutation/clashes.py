"""Catches a mutation that repeats the key of a list item, such as a second mount at one path.

The API server refuses such an object between traingate's two calls, in words that name no mutation. So the mutating
call has to speak, and it leaves that mutation out like any other that fails.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from webhook.edits import without_edits
from webhook.engine.disclosure import sees_only_the_request
from webhook.engine.mutation.by_policy import BoundMutation, MutationRun
from webhook.engine.report import Report, finding_of
from webhook.engine.verdict import Outcome
from webhook.kinds.model import Kind, Provenance
from webhook.kube.list_keys import KEY_DEFAULTS, LIST_KEYS, REPEATABLE_IN_A_POD
from webhook.paths import Json, Path, PathNamer, format_path, hashable, lookup
from webhook.policy.model import DENY, WARN
from webhook.text import private, public, shorten
from webhook.workload.applied import AppliedMutation
from webhook.workload.model import Workload

_MAX_KEY = 100


class Repeat(NamedTuple):
    # Of the list.
    path: Path
    key: tuple[Hashable, ...]

    def describe(self, is_key_public: bool) -> str:
        fields = zip(LIST_KEYS[str(self.path[-1])], self.key, strict=True)
        key = " and ".join(f"{field} '{shorten(str(value), _MAX_KEY)}'" for field, value in fields)
        shown = public(key) if is_key_public else private(key, "the same key")
        return public("a second item with ") + shown + public(f" to {format_path(self.path)}")


def is_refused(added: list[Repeat], mutated: Workload, run: MutationRun) -> bool:
    """Takes a mutation's repeats, and the object after all mutations. What there is to say goes into its report."""
    standing = set(map(_without_indexes, _repeats(mutated.manifest, ()))) if added else set()
    repeats = [repeat for repeat in added if _without_indexes(repeat) in standing]
    if not repeats:
        return False
    is_key_public = sees_only_the_request(run.bound.policy, run.facts)
    if refused := next((repeat for repeat in repeats if _is_refused(repeat, mutated.kind)), None):
        _report_failure(run.which, refused.describe(is_key_public), run.report)
        return True
    advice = public(f", which some kinds refuse; the policy should use {_merging_form(run.which)}")
    problem = public("this mutation adds ") + repeats[-1].describe(is_key_public) + advice
    run.report.findings.append(finding_of(run.bound, run.mutation.name, WARN, problem))
    return False


def _merging_form(which: BoundMutation) -> str:
    return "an ApplyConfiguration" if which.bound.policy.format.only_mutates else "`defaults`, which keeps what is set"


def _is_refused(repeat: Repeat, kind: Kind) -> bool:
    return kind.provenance is Provenance.ALWAYS_ON or repeat.path[-1] not in REPEATABLE_IN_A_POD


def _report_failure(which: BoundMutation, added: str, report: Report) -> None:
    """The finding has no field, because the author wrote nothing wrong."""
    problem = public(f"mutation {which.id} would add ") + added + public(", which Kubernetes refuses")
    if which.bound.policy.ignores_errors:
        report.add_unchecked(problem + public(" (failurePolicy is Ignore)"), which.bound.policy.name)
        return
    message = problem + public(f"; the fault is the policy's, so ask its owner to use {_merging_form(which)}")
    report.findings.append(finding_of(which.bound, which.mutation.name, DENY, message)._replace(outcome=Outcome.ERROR))


def new_repeats(manifest: Json, mutation: AppliedMutation) -> list[Repeat]:
    """Those that the object would not have without the mutation."""
    namer = PathNamer(manifest)
    edits = (*mutation.edits, *mutation.written_through)
    edited = {_around(edit.path) for edit in edits if type(edit.new) in (dict, list) or _around(edit.path) != edit.path}
    places = sorted(filter(None, map(namer.by_index, edited)), key=repr)

    def repeats_in(version: Json) -> dict[Repeat, None]:
        return dict.fromkeys(repeat for path in places for repeat in _repeats(lookup(version, path), path))

    if not (repeats := repeats_in(manifest)):
        return []
    earlier = without_edits(without_edits(manifest, mutation.written_through).document, mutation.edits).document
    # An item that was put in front has moved the others, so repeats are compared without their indexes.
    before = set(map(_without_indexes, repeats_in(earlier)))
    return [repeat for repeat in repeats if _without_indexes(repeat) not in before]


def _without_indexes(repeat: Repeat) -> Repeat:
    return repeat._replace(path=tuple(step for step in repeat.path if type(step) is str))


def _around(path: Path) -> Path:
    """An edit of an item's key is about the item's whole list."""
    is_key = len(path) > 2 and path[-1] in LIST_KEYS.get(str(path[-3]), ())
    return path[:-2] if is_key else path


def _repeats(value: Any, path: Path) -> Iterator[Repeat]:
    if type(value) is list and (fields := LIST_KEYS.get(str(path[-1]))):
        keys = Counter(_key_of(item, fields) for item in value if type(item) is dict)
        yield from (Repeat(path, key) for key, count in keys.items() if count > 1 and key[0] is not None)
    parts = value.items() if type(value) is dict else enumerate(value) if type(value) is list else ()
    for step, part in parts:
        if type(part) in (dict, list):
            yield from _repeats(part, (*path, step))


def _key_of(item: Json, fields: tuple[str, ...]) -> tuple[Hashable, ...]:
    return tuple(hashable(item.get(field, KEY_DEFAULTS.get(field))) for field in fields)
