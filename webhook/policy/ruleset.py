"""Policies under a configuration, indexed so that a review touches only those that can match it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from webhook.kinds.model import Kinds
from webhook.paths import Json
from webhook.policy import matching
from webhook.policy.config import Config
from webhook.policy.matching import Route
from webhook.policy.model import ALL_KINDS, DENY, Policy, Rule

# Requests choose the keys of both indexes, so each is emptied when it gets this large.
_MAX_INDEXED = 1024


class BoundPolicy(NamedTuple):
    """A policy with its settings for one namespace."""

    policy: Policy
    params: Json | None
    # Config can cap what a policy does: no finding of it gets a stronger action than this.
    strongest_action: str
    projects_pods: bool


def configured_rules(policy: Policy, settings: Json, cannot_start: str) -> tuple[Rule, ...]:
    """The rules that are switched on, with their actions. One that Config names is not raised by `cannotStart`."""
    rules = []
    for rule in policy.rules:
        own = settings.get(rule.name, {})
        if "action" in own:
            rule = rule._replace(action=own["action"])
        elif rule.test is None and cannot_start == DENY:
            rule = rule._replace(action_if_certain=DENY)
        if own.get("enabled", True):
            rules.append(rule)
    return tuple(rules)


class Settings:
    """What is in force in the namespaces that share a set of overrides."""

    def __init__(self, policies: Sequence[Policy], kinds: Kinds, config: Config, overrides: tuple[int, ...]) -> None:
        self.kinds = kinds
        self.preemption = config.preemption(overrides)
        cannot_start = config.cannot_start(overrides)
        self.policies: list[BoundPolicy] = []
        for policy in policies:
            own = config.policy_settings(policy.name, overrides)
            if own.get("enabled", policy.enabled):
                params = None if policy.params is None else policy.params | own["params"]
                configured = policy._replace(rules=configured_rules(policy, own["rules"], cannot_start))
                self.policies.append(
                    BoundPolicy(configured, params, own.get("action", DENY), own.get("projectPods", True))
                )
        if not any(bound.policy.applies_preemption_mode for bound in self.policies):
            self.preemption = self.preemption._replace(is_applied=False)
        self._by_route: dict[Route, list[BoundPolicy]] = {}

    def for_route(self, route: Route) -> list[BoundPolicy]:
        found = self._by_route.get(route)
        if found is None:
            if len(self._by_route) >= _MAX_INDEXED:
                self._by_route.clear()
            found = self._by_route[route] = [
                bound for bound in self.policies if matching.may_match(bound.policy, route)
            ]
        return found

    def covers(self, bound: BoundPolicy, route: Route) -> bool:
        return any(bound is other for other in self.for_route(route))


def _matching_its_kinds(policy: Policy, kinds: Kinds) -> Policy:
    """A kind that is switched off matches nothing."""
    named = list(kinds) if ALL_KINDS in policy.kinds else filter(None, map(kinds.named, policy.kinds))
    common = {"apiVersions": ["*"], "operations": list(policy.operations)}
    rules = [common | {"apiGroups": [kind.resource.group], "resources": [kind.resource.plural]} for kind in named]
    # An empty list of rules would match everything.
    return policy._replace(matches=({"resourceRules": rules or [common | {"apiGroups": [], "resources": []}]},))


class RuleSet:
    """Never changes once built, so threads share it and a reload swaps it whole. `notices` are for its author."""

    def __init__(
        self, policies: Sequence[Policy], kinds: Kinds, config: Config | None = None, notices: Sequence[str] = ()
    ) -> None:
        self.kinds = kinds
        self.policies = [_matching_its_kinds(policy, kinds) if policy.kinds else policy for policy in policies]
        self.config = config or Config()
        self.notices = notices
        self._settings: dict[tuple[int, ...], Settings] = {}

    def mentions(self, *routes: Route) -> bool:
        """Whether any policy could match one of them, in any namespace."""
        return any(matching.may_match(policy, route) for policy in self.policies for route in routes)

    def settings(self, namespace: str, labels: Callable[[], Json]) -> Settings:
        """`labels` gives the namespace's labels, and is called only if an override selects by them."""
        overrides = self.config.overrides_for(namespace, labels)
        found = self._settings.get(overrides)
        if found is None:
            if len(self._settings) >= _MAX_INDEXED:
                self._settings.clear()
            found = self._settings[overrides] = Settings(self.policies, self.kinds, self.config, overrides)
        return found
