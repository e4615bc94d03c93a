"""Whether every pod set can get a flavor in each of its resource groups, all at the same time.

Kueue takes the first flavor that fits and does not backtrack, but which one that is varies with the load. So only a
job for which no assignment exists at all is sure never to be admitted.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from webhook.kube.resources import Amounts, added
from webhook.preflight.queue.assessment import FlavorAssessment, PodSetAssessment

# The search is bin packing, so it can take very long. After this many steps the job gets the benefit of the doubt.
_MAX_STEPS = 2000

FlavorFilter = Callable[[FlavorAssessment], bool]


class FlavorDemand(NamedTuple):
    """What one flavor must give in one resource group: to a pod set, or to a pod set group as a whole."""

    pod_sets: tuple[PodSetAssessment, ...]
    requests: Amounts
    flavors: tuple[FlavorAssessment, ...]


def claims_by_group(pod_sets: Sequence[PodSetAssessment]) -> list[list[FlavorDemand]]:
    """No flavor is in two resource groups, so each list can be assigned by itself."""
    by_group: dict[int, dict[int | str, FlavorDemand]] = {}
    for index, pod_set in enumerate(pod_sets):
        owner = pod_set.pod_set_group or index
        for group in pod_set.groups:
            claims = by_group.setdefault(group.position, {})
            claim = FlavorDemand((pod_set,), group.requests, group.flavors)
            claims[owner] = joined([claims[owner], claim]) if owner in claims else claim
    return [list(claims.values()) for claims in by_group.values()]


def joined(claims: Sequence[FlavorDemand]) -> FlavorDemand:
    """The sum of claims on one resource group. A flavor counts as usable if it is for any of them."""
    flavors = []
    for views in zip(*(claim.flavors for claim in claims), strict=True):
        ceilings = {resource: ceiling for view in views for resource, ceiling in view.ceilings.items()}
        best = min(views, key=lambda view: (not view.is_usable, view.mode_conflict is not None))
        flavors.append(best._replace(ceilings=ceilings))
    pod_sets = tuple(pod_set for claim in claims for pod_set in claim.pod_sets)
    return FlavorDemand(pod_sets, added(claim.requests for claim in claims), tuple(flavors))


def _holds(flavor: FlavorAssessment, requests: Amounts, taken: Amounts) -> bool:
    return all(amount + taken.get(name, 0) <= flavor.ceilings[name].total for name, amount in requests.items())


def _options(claim: FlavorDemand, may_use: FlavorFilter) -> list[FlavorAssessment]:
    return [flavor for flavor in claim.flavors if may_use(flavor) and _holds(flavor, claim.requests, {})]


def unmet_claims(claims: Sequence[FlavorDemand], may_use: FlavorFilter) -> Iterator[list[FlavorDemand]]:
    """Each claim that no flavor can meet, by itself. If there is none, the claims that cannot be met together."""
    alone = [claim for claim in claims if not _options(claim, may_use)]
    yield from ([claim] for claim in alone)
    if not alone:
        for rivals in _rivals(claims, may_use):
            if len(rivals) > 1 and not _FlavorSearch(rivals, may_use).may_succeed():
                yield rivals


def _rivals(claims: Sequence[FlavorDemand], may_use: FlavorFilter) -> list[list[FlavorDemand]]:
    """The claims, split into sets that have no flavor in common. One that asks for nothing is no one's rival."""
    sets: list[tuple[set[str], list[FlavorDemand]]] = []
    for claim in claims:
        if any(claim.requests.values()):
            names = {flavor.name for flavor in _options(claim, may_use)}
            met = [(flavors, members) for flavors, members in sets if flavors & names]
            sets = [(flavors, members) for flavors, members in sets if not flavors & names]
            rivals = [member for _, members in met for member in members]
            sets.append((names.union(*(flavors for flavors, _ in met)), [*rivals, claim]))
    return [members for _, members in sets]


class _FlavorSearch:
    def __init__(self, claims: Sequence[FlavorDemand], may_use: FlavorFilter) -> None:
        choices = [(claim.requests, _options(claim, may_use)) for claim in claims]
        # A dead end shows soonest if the claims with the least choice come first.
        self._choices = sorted(choices, key=lambda choice: len(choice[1]))
        # Claims that are alike reach the same state in many orders, and it is explored only once.
        self._dead_ends: set[object] = set()
        self._steps = 0

    def may_succeed(self) -> bool:
        return not self._exceeds_all_flavors() and self._place(0, {})

    def _exceeds_all_flavors(self) -> bool:
        ceilings: dict[str, Amounts] = {}
        for _, options in self._choices:
            for flavor in options:
                ceilings.setdefault(flavor.name, {}).update({name: one.total for name, one in flavor.ceilings.items()})
        available = added(ceilings.values())
        return any(amount > available[name] for name, amount in added(asked for asked, _ in self._choices).items())

    def _place(self, index: int, taken: dict[str, Amounts]) -> bool:
        """Whether the claims from `index` on may fit beside what has been taken from each flavor."""
        self._steps += 1
        if index == len(self._choices) or self._steps > _MAX_STEPS:
            return True
        state = index, frozenset((flavor, frozenset(amounts.items())) for flavor, amounts in taken.items())
        if state in self._dead_ends:
            return False
        requests, options = self._choices[index]
        for flavor in options:
            before = taken.get(flavor.name, {})
            if not _holds(flavor, requests, before):
                continue
            if self._place(index + 1, taken | {flavor.name: added([before, requests])}):
                return True
        self._dead_ends.add(state)
        return False
