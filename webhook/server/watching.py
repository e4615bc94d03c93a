"""One worker's watches, kept in step with the rules in force."""

from collections.abc import Iterable

from webhook.cluster.interface import Readable, Resource
from webhook.cluster.inventory import SECRETS
from webhook.cluster.live import LiveCluster
from webhook.cluster.mirror import Mirror
from webhook.policy.needs import looked_up, needed_fields
from webhook.policy.ruleset import RuleSet
from webhook.server.metrics import Metrics


class Watches:
    def __init__(self, cluster: LiveCluster, metrics: Metrics, lists_secrets: bool) -> None:
        self._inventory = cluster.watch()
        self._lookups = cluster.lookups
        self._looked_up: set[Readable] = set()
        self._required = list(cluster.mirrors.values())
        self._metrics = metrics
        self._lists_secrets = lists_secrets
        self._rules: RuleSet | None = None
        # A series cannot be taken out of the workers' shared files, so a kind that is no longer watched reads 0.
        self._ever_watched: set[Resource] = set()

    def require(self, mirrors: Iterable[Mirror]) -> None:
        """Others that the worker is not ready without."""
        self._required += mirrors

    def tend(self, rules: RuleSet) -> None:
        """To be called about once a second."""
        if rules is not self._rules:
            self._rules = rules
            self._looked_up = looked_up(rules)
            needed = needed_fields(rules).items()
            self._inventory.follow({kind: fields for kind, fields in needed if kind != SECRETS or self._lists_secrets})
            self._ever_watched.update(self._inventory.mirrors)
        self._inventory.tend()
        self._lookups.follow(self._looked_up)
        for required in self._required:
            self._metrics.note_cache(required.resource.plural, required.confirmed_at)
        for resource in self._ever_watched:
            if mirror := self._inventory.mirrors.get(resource):
                self._metrics.note_watch(resource.plural, mirror.is_stale, mirror.is_visible)
            else:
                self._metrics.note_watch(resource.plural, is_stale=False, is_visible=False)

    def awaited(self) -> list[str]:
        """The kinds that keep the worker from being ready. The inventory's own kinds never do."""
        return [mirror.resource.plural for mirror in self._required if not mirror.confirmed_at]
