"""Catches a mutation that repeats the key of a list item, such as a second mount at one path.

The API server refuses such an object between traingate's two calls, in words that name no mutation. So the mutating
call has to speak, and it leaves that mutation out like any other that fails.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

from webhook.apiserver.list_keys import KEY_DEFAULTS, LIST_KEYS
from webhook.edits import without_edits
from webhook.engine.disclosure import sees_only_the_request
from webhook.engine.mutation.by_policy import BoundMutation, mutations_for, without_mutations
from webhook.engine.report import Report, finding_of
from webhook.engine.request import Facts
from webhook.engine.verdict import Outcome
from webhook.kinds.model import Kind, Provenance
from webhook.paths import Json, Path, PathNamer, format_path, hashable, lookup
from webhook.policy.model import DENY, WARN
from webhook.text import private, public, shorten
from webhook.workload import applied
from webhook.workload.applied import AppliedMutation
from webhook.workload.model import Workload

# A Pod may repeat a key in these. Whether another kind may depends on its schema, which is known for four kinds only.
_REPEATABLE_IN_A_POD = frozenset({"env", "ports", "hostAliases", "imagePullSecrets"})
_MAX_KEY = 100


class _Repeat(NamedTuple):
    # Of the list.
    path: Path
    key: tuple[Hashable, ...]

    def describe(self, is_key_public: bool) -> str:
        fields = zip(LIST_KEYS[str(self.path[-1])], self.key, strict=True)
        key = " and ".join(f"{field} '{shorten(str(value), _MAX_KEY)}'" for field, value in fields)
        shown = public(key) if is_key_public else private(key, "the same key")
        return public("a second item with ") + shown + public(f" to {format_path(self.path)}")


def mutated_without_clashes(
    written: Workload, facts: Facts, mutate: Callable[[Facts], tuple[Json, Report]]
) -> tuple[Json, Report]:
    in_force = {which.id: which for which in mutations_for(written, facts.settings)}
    clashes = Report()
    while True:
        manifest, report = mutate(facts)
        done = [each for each in applied.read(manifest).mutations if each.by in in_force] if in_force else []
        found = _clashes(manifest, done)
        refused = next(((by, repeat) for by, repeat in found if _is_refused(repeat, written.kind)), None)
        if refused is None:
            report.extend(clashes)
            for by, repeat in dict(found).items():
                added = repeat.describe(sees_only_the_request(in_force[by].bound.policy, facts))
                advice = public(", which some kinds refuse; the policy should use `defaults`")
                problem = public("this mutation adds ") + added + advice
                report.findings.append(finding_of(in_force[by].bound, in_force[by].mutation.name, WARN, problem))
            return manifest, report
        by, repeat = refused
        which = in_force.pop(by)
        _report_failure(which, repeat.describe(sees_only_the_request(which.bound.policy, facts)), clashes)
        facts = without_mutations(facts, {by})


def _is_refused(repeat: _Repeat, kind: Kind) -> bool:
    return kind.provenance is Provenance.ALWAYS_ON or repeat.path[-1] not in _REPEATABLE_IN_A_POD


def _report_failure(which: BoundMutation, added: str, report: Report) -> None:
    """The finding has no field, because the author wrote nothing wrong."""
    problem = public(f"mutation {which.id} would add ") + added + public(", which Kubernetes refuses")
    if which.bound.policy.ignores_errors:
        report.add_unchecked(problem + public(" (failurePolicy is Ignore)"), which.bound.policy.name)
        return
    message = problem + public(
        "; the fault is the policy's, so ask its owner to use `defaults`, which keeps what is set"
    )
    report.findings.append(finding_of(which.bound, which.mutation.name, DENY, message)._replace(outcome=Outcome.ERROR))


def _clashes(manifest: Json, mutations: list[AppliedMutation]) -> list[tuple[str, _Repeat]]:
    """Each repeat that the object would not have without some mutation, with that mutation. The earliest is first."""
    if not mutations:
        return []
    namer = PathNamer(manifest)
    edited = {_around(edit.path) for each in mutations for edit in (*each.edits, *each.written_through)}
    places = sorted(filter(None, map(namer.by_index, edited)), key=repr)

    def repeats_in(version: Json) -> dict[_Repeat, None]:
        return dict.fromkeys(repeat for path in places for repeat in _repeats(lookup(version, path), path))

    remaining = repeats_in(manifest)
    found: list[tuple[str, _Repeat]] = []
    for mutation in reversed(mutations):
        if not remaining:
            break
        manifest = without_edits(without_edits(manifest, mutation.written_through).document, mutation.edits).document
        # An item that was put in front has moved the others, so repeats are compared without their indexes.
        before = set(map(_without_indexes, repeats_in(manifest)))
        found = [(mutation.by, repeat) for repeat in remaining if _without_indexes(repeat) not in before] + found
        remaining = {repeat: None for repeat in remaining if _without_indexes(repeat) in before}
    return found


def _without_indexes(repeat: _Repeat) -> _Repeat:
    return repeat._replace(path=tuple(step for step in repeat.path if type(step) is str))


def _around(path: Path) -> Path:
    """An edit of an item's key is about the item's whole list."""
    is_key = len(path) > 2 and path[-1] in LIST_KEYS.get(str(path[-3]), ())
    return path[:-2] if is_key else path


def _repeats(value: Any, path: Path) -> Iterator[_Repeat]:
    if type(value) is list and (fields := LIST_KEYS.get(str(path[-1]))):
        keys = Counter(_key_of(item, fields) for item in value if type(item) is dict)
        yield from (_Repeat(path, key) for key, count in keys.items() if count > 1 and key[0] is not None)
    parts = value.items() if type(value) is dict else enumerate(value) if type(value) is list else ()
    for step, part in parts:
        if type(part) in (dict, list):
            yield from _repeats(part, (*path, step))


def _key_of(item: Json, fields: tuple[str, ...]) -> tuple[Hashable, ...]:
    return tuple(hashable(item.get(field, KEY_DEFAULTS.get(field))) for field in fields)
