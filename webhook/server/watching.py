"""One worker's watches, kept in step with the rules in force."""

import logging
import time
from collections.abc import Iterable

from webhook.cluster.interface import RUNTIMES, Readable
from webhook.cluster.inventory import SECRETS
from webhook.cluster.live import LiveCluster
from webhook.cluster.mirror import Mirror
from webhook.policy.needs import looked_up, needed_fields
from webhook.policy.ruleset import RuleSet
from webhook.server.metrics import Metrics

log = logging.getLogger("traingate")

# How long a new worker waits for the first list of a kind that it can do without. Tenants decide how long some of those
# lists are, so it does not wait for their end.
_PATIENCE_SECONDS = 3


class Watches:
    def __init__(self, cluster: LiveCluster, metrics: Metrics, lists_secrets: bool) -> None:
        self._inventory = cluster.watch()
        self._lookups = cluster.lookups
        self._looked_up: set[Readable] = set()
        # The mirrors that run whatever the rules are.
        self._constant = list(cluster.mirrors.values())
        self._metrics = metrics
        self._lists_secrets = lists_secrets
        self._rules: RuleSet | None = None
        self._patience_ends = time.monotonic() + _PATIENCE_SECONDS
        # A series cannot be taken out of the workers' shared files, so a kind that is no longer watched reads 0.
        self._ever_watched: set[str] = set()
        self._ever_in_inventory: set[str] = set()
        self._over_budget: set[tuple[str, str]] = set()

    def require(self, mirrors: Iterable[Mirror]) -> None:
        """Others that the worker is not ready without."""
        self._constant += mirrors

    def tend(self, rules: RuleSet) -> None:
        """To be called about once a second."""
        if rules is not self._rules:
            self._rules = rules
            self._looked_up = looked_up(rules)
            needed = needed_fields(rules).items()
            self._inventory.follow({kind: fields for kind, fields in needed if kind != SECRETS or self._lists_secrets})
        self._inventory.tend()
        self._lookups.follow(self._looked_up)
        self._report()

    def _report(self) -> None:
        for mirror in self._constant:
            self._metrics.note_cache(mirror.resource.plural, mirror.confirmed_at)
        mirrors = {*self._constant, *self._inventory.mirrors.values(), *self._lookups.mirrors.values()}
        stale = {mirror.resource.plural for mirror in mirrors if mirror.is_stale}
        visible = {resource.plural for resource, mirror in self._inventory.mirrors.items() if mirror.is_visible}
        over_budget = {(mirror.resource.plural, name) for mirror in mirrors for name in mirror.store.over_budget}
        self._ever_watched.update(mirror.resource.plural for mirror in mirrors)
        for plural in self._ever_watched:
            self._metrics.note_watch(plural, plural in stale, sum(own == plural for own, _ in over_budget))
        self._ever_in_inventory.update(resource.plural for resource in self._inventory.mirrors)
        for plural in self._ever_in_inventory:
            self._metrics.note_inventory(plural, plural in visible)
        for plural, namespace in sorted(over_budget - self._over_budget):
            log.warning("the %s of namespace '%s' are too large to keep in memory", plural, namespace)
        self._over_budget = over_budget

    def awaited(self) -> list[str]:
        """The kinds that keep the worker from being ready."""
        # A review reads a runtime directly if the copy lacks it.
        mirrors = [mirror for mirror in self._constant if mirror.resource != RUNTIMES]
        if time.monotonic() < self._patience_ends:
            available = (mirror for mirror in self._inventory.mirrors.values() if not mirror.is_unavailable)
            mirrors += [mirror for mirror in available if mirror not in mirrors]
        return [mirror.resource.plural for mirror in mirrors if not mirror.confirmed_at]
