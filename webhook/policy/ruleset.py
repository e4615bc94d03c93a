"""Policies under a configuration, indexed so that a review touches only those that can match it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from webhook.paths import Json
from webhook.policy import matching
from webhook.policy.config import Config
from webhook.policy.matching import Route
from webhook.policy.model import DENY, Policy

# Requests choose the keys of both indexes, so each is emptied when it gets this large.
_MAX_INDEXED = 1024


class Active(NamedTuple):
    """A policy with its settings for one namespace."""

    policy: Policy
    params: Json | None
    # The strongest action that it may take.
    cap: str
    projects_pods: bool


class Settings:
    """What is in force in the namespaces that share a set of overrides."""

    def __init__(self, policies: Sequence[Policy], config: Config, overrides: tuple[int, ...]) -> None:
        self.preemption = config.preemption(overrides)
        self.active: list[Active] = []
        for policy in policies:
            own = config.policy_settings(policy.name, overrides)
            if own.get("enabled", policy.enabled):
                params = None if policy.params is None else policy.params | own["params"]
                self.active.append(Active(policy, params, own.get("action", DENY), own.get("projectPods", True)))
        self.by_name = {active.policy.name: active for active in self.active}
        self._by_route: dict[Route, list[Active]] = {}

    def for_route(self, route: Route) -> list[Active]:
        found = self._by_route.get(route)
        if found is None:
            if len(self._by_route) >= _MAX_INDEXED:
                self._by_route.clear()
            found = self._by_route[route] = [
                active for active in self.active if matching.may_match(active.policy, route)
            ]
        return found


class RuleSet:
    """Never changes once built, so threads share it and a reload swaps it whole. `notices` are for its author."""

    def __init__(self, policies: Sequence[Policy], config: Config | None = None, notices: Sequence[str] = ()) -> None:
        self.policies = policies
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
            found = self._settings[overrides] = Settings(self.policies, self.config, overrides)
        return found
