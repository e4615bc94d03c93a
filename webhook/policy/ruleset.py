"""Policies under a configuration, indexed so that a review touches only those that can match it."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from webhook.caching import Memo, lazy
from webhook.kinds.model import Kinds
from webhook.paths import Json
from webhook.policy import matching
from webhook.policy.config import Config
from webhook.policy.matching import Route
from webhook.policy.model import ALL_KINDS, ANY_NAMESPACE, APPLY, DENY, Policy, Rule, weaker
from webhook.scheduling.modes import Preemption

# Requests choose the keys of both indexes, so neither may grow beyond this.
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


def mutations_setting(policy: Policy, settings: Json) -> str:
    """Apply, Warn or Audit. A policy that is being rolled out changes nothing, unless Config says that it may."""
    setting: str = settings.get("mutations", APPLY if policy.action == DENY else policy.action)
    return setting


def strongest_allowed(policy: Policy, settings: Json) -> str:
    """The cap on a policy's findings. Pods cannot be denied for lacking a spot patch that is audit-only."""
    cap = weaker(policy.action, settings.get("action", DENY))
    if policy.applies_preemption_mode and (mutations := mutations_setting(policy, settings)) != APPLY:
        return weaker(cap, mutations)
    return cap


class AuditOnlyPolicy(NamedTuple):
    """A policy whose mutations Config wants reported and not applied."""

    # With its mutations.
    bound: BoundPolicy
    action: str


def _replaced(bound: BoundPolicy, policy: Policy) -> BoundPolicy:
    """A policy that the cluster runs itself may have the name of one of ours."""
    is_same = (bound.policy.name, bound.policy.binding) == (policy.name, policy.binding)
    return bound._replace(policy=policy) if is_same and not bound.policy.is_api_servers else bound


class Settings:
    """What is in force in one namespace, or in all that share a set of overrides and have no policies of their own."""

    def __init__(
        self,
        policies: Sequence[BoundPolicy],
        kinds: Kinds,
        preemption: Preemption,
        audit_only: Sequence[AuditOnlyPolicy] = (),
    ) -> None:
        self.policies = policies
        self.kinds = kinds
        self.preemption = preemption._replace(is_applied=any(b.policy.applies_preemption_mode for b in policies))
        self.audit_only = audit_only
        # Tenants' mutations run first, so that the platform's have the last word.
        mutating = (bound for bound in policies if bound.policy.mutations and not bound.policy.is_api_servers)
        self.mutating = sorted(mutating, key=lambda bound: not bound.policy.namespace)
        # The cluster's own mutating policies. What they will do is predicted, and never written.
        self.predicted = [b for b in policies if b.policy.format.only_mutates and b.policy.is_api_servers]
        self.has_tenants = any(bound.policy.namespace for bound in policies)
        self._by_route = Memo(_MAX_INDEXED)

    @classmethod
    def under(cls, config: Config, overrides: tuple[int, ...], policies: Sequence[Policy], kinds: Kinds) -> "Settings":
        cannot_start = config.cannot_start(overrides)
        in_force, audit_only = [], []
        for policy in policies:
            own = config.policy_settings(policy.name, overrides)
            if not own.get("enabled", policy.enabled):
                continue
            params = None if policy.params is None else policy.params | own["params"]
            configured = policy._replace(rules=configured_rules(policy, own["rules"], cannot_start))
            bound = BoundPolicy(configured, params, strongest_allowed(policy, own), own.get("projectPods", True))
            if policy.mutates and (mutations := mutations_setting(policy, own)) != APPLY:
                audit_only.append(AuditOnlyPolicy(bound, mutations))
                bound = bound._replace(policy=configured.without_mutations())
            in_force.append(bound)
        return cls(in_force, kinds, config.preemption(overrides), audit_only)

    @lazy
    def only_tenants(self) -> "Settings":
        return Settings([bound for bound in self.policies if bound.policy.namespace], self.kinds, self.preemption)

    @lazy
    def without_tenants(self) -> "Settings":
        policies = [bound for bound in self.policies if not bound.policy.namespace]
        audit_only = [audited for audited in self.audit_only if not audited.bound.policy.namespace]
        return Settings(policies, self.kinds, self.preemption, audit_only)

    def with_policy(self, policy: Policy) -> "Settings":
        """These settings, with this in place of the policy of the same name. An audit-only one stays audit-only."""
        audit_only = [audited._replace(bound=_replaced(audited.bound, policy)) for audited in self.audit_only]
        if any(audited.bound.policy is policy for audited in audit_only):
            return Settings(self.policies, self.kinds, self.preemption, audit_only)
        return Settings([_replaced(bound, policy) for bound in self.policies], self.kinds, self.preemption, audit_only)

    def applying(self, policy: Policy) -> "Settings":
        """The settings under which to try what an audit-only policy would do."""
        return Settings([_replaced(bound, policy) for bound in self.policies], self.kinds, self.preemption)

    def for_route(self, route: Route) -> list[BoundPolicy]:
        """Those that may judge such a request."""
        return self._by_route.get(route, lambda: self._judging(route))

    def _judging(self, route: Route) -> list[BoundPolicy]:
        judging = (bound for bound in self.policies if not bound.policy.format.only_mutates)
        return [bound for bound in judging if matching.may_match(bound.policy, route)]

    def covers(self, bound: BoundPolicy, route: Route) -> bool:
        if bound.policy.format.only_mutates:
            return matching.may_match(bound.policy, route)
        return any(bound is other for other in self.for_route(route))


def _matching_its_kinds(policy: Policy, kinds: Kinds) -> Policy:
    """A kind that is switched off matches nothing."""
    if not policy.kinds:
        return policy
    named = list(kinds) if ALL_KINDS in policy.kinds else filter(None, map(kinds.named, policy.kinds))
    common = {"apiVersions": ["*"], "operations": list(policy.operations)}
    rules = [common | {"apiGroups": [kind.resource.group], "resources": [kind.resource.plural]} for kind in named]
    # An empty list of rules would match everything.
    return policy._replace(matches=({"resourceRules": rules or [common | {"apiGroups": [], "resources": []}]},))


class Missing(NamedTuple):
    """Why some policies are not in a RuleSet."""

    reason: str
    # Whether they will be in a moment, with nothing for anyone to do.
    is_temporary: bool


class RuleSet:
    """Never changes once built, so threads share it and a reload swaps it whole. `notices` are for its author.

    `missing` has what should be in it and is not, by namespace, and under "" if that is the platform's. A new job is
    refused while a policy that would judge it is missing.
    """

    def __init__(
        self,
        policies: Sequence[Policy],
        kinds: Kinds,
        config: Config | None = None,
        notices: Sequence[str] = (),
        missing: Mapping[str, Missing] | None = None,
        digest: str = "",
    ) -> None:
        self.kinds = kinds
        # Of the files that it was loaded from.
        self.digest = digest
        # These are the platform's, which hold in every namespace.
        self.policies = [_matching_its_kinds(policy, kinds) for policy in policies if not policy.namespace]
        self._tenants: dict[str, list[Policy]] = {}
        for policy in policies:
            if policy.namespace:
                self._tenants.setdefault(policy.namespace, []).append(policy)
        self.missing = missing or {}
        self.config = config or Config()
        self.notices = notices
        self._settings = Memo(_MAX_INDEXED)

    @property
    def every_policy(self) -> list[Policy]:
        return [*self.policies, *(policy for own in self._tenants.values() for policy in own)]

    def policies_in(self, namespace: str) -> list[Policy]:
        own = (*self._tenants.get(ANY_NAMESPACE, ()), *self._tenants.get(namespace, ())) if namespace else ()
        return [*self.policies, *(_matching_its_kinds(policy, self.kinds) for policy in own)]

    def mentions(self, *routes: Route) -> bool:
        """Whether any policy could match one of them, in any namespace."""
        return any(matching.may_match(policy, route) for policy in self.policies for route in routes)

    def settings(self, namespace: str, labels: Callable[[], Json]) -> Settings:
        """`labels` gives the namespace's labels, and is called only if an override selects by them."""
        overrides = self.config.overrides_for(namespace, labels)
        has_own = namespace in self._tenants or ANY_NAMESPACE in self._tenants
        key = overrides, namespace if has_own else ""
        return self._settings.get(
            key, lambda: Settings.under(self.config, overrides, self.policies_in(namespace), self.kinds)
        )
