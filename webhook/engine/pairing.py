"""Pairs the findings on one object with those on another, without comparing each with each."""

import functools
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from webhook.engine.verdict import Finding, Outcome
from webhook.kube.diff import same
from webhook.kube.equality import leaves
from webhook.paths import Json, Path, PathNamer, lookup


class Identity(NamedTuple):
    """What a finding has in common with its counterpart, apart from the value of the field."""

    policy: str
    binding: str
    rule: str
    outcome: Outcome
    item: tuple[object, ...]
    place: Path


def identity_of(finding: Finding, namer: PathNamer) -> Identity:
    place = namer.without_indexes(finding.path)
    return Identity(finding.policy, finding.binding, finding.rule, finding.outcome, finding.item, place)


def _scalars(document: Json, path: Path) -> frozenset[object]:
    """Values that mean the same have the same scalars in them, so only those need to be compared."""
    found = leaves(lookup(document, path), path) if path else ()
    return frozenset(leaf.value for leaf in found if type(leaf.value) is not list)


def with_counterpart(
    findings: Mapping[int, Finding], document: Json, others: Sequence[Finding], other_document: Json
) -> Iterator[int]:
    """The keys of the findings that have a counterpart with the same identity and value. Each serves once."""
    namer, other_namer = PathNamer(document), PathNamer(other_document)

    # Many findings may be about one large value, such as a list.
    @functools.cache
    def is_alike(path: Path, other_path: Path) -> bool:
        return not path or same(lookup(other_document, other_path), lookup(document, path), path)

    # Those at the very same index go first, so that of two alike it is the added one that stays denied.
    unused = Counter((identity_of(other, other_namer), other.path) for other in others)
    unpaired = {}
    for key, finding in findings.items():
        identity = identity_of(finding, namer)
        if unused[identity, finding.path] and is_alike(finding.path, finding.path):
            unused[identity, finding.path] -= 1
            yield key
        else:
            unpaired[key] = identity

    scalars, other_scalars = (functools.cache(functools.partial(_scalars, each)) for each in (document, other_document))
    wanted = set(unpaired.values())
    moved: dict[object, deque[Path]] = {}
    for identity, other_path in unused.elements():
        if identity in wanted:
            moved.setdefault((identity, other_scalars(other_path)), deque()).append(other_path)
    for key, identity in unpaired.items() if moved else ():
        path = findings[key].path
        candidates = moved.get((identity, scalars(path)), deque())
        for other_path in candidates:
            if is_alike(path, other_path):
                candidates.remove(other_path)
                yield key
                break
