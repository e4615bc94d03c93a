"""The `Config` kind."""

import datetime
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from webhook.kube.names import label_value, qualified_name
from webhook.manifests.document import Document, InputError, InputErrors
from webhook.paths import Json, Path, format_path
from webhook.policy import matching
from webhook.policy.checking import checked
from webhook.policy.model import WARN, Policy
from webhook.preflight.settings import node_settings, read_settings, settings_problems, shape_problems
from webhook.scheduling.modes import MODES, PROVIDERS, Markers, Mode, Preemption, combine
from webhook.text import suggestion

_CONTROLLERS: dict[str, list[str]] = {
    "trainer": [
        "system:serviceaccount:kubeflow-system:kubeflow-trainer-controller-manager",
        "system:serviceaccount:kubeflow:kubeflow-trainer-controller-manager",
    ],
    "kueue": ["system:serviceaccount:kueue-system:kueue-controller-manager"],
    "multikueue": [],
}
# No administrator has vouched for these. Where a controller is not installed, a tenant may own its usual namespace.
DEFAULT_ACCOUNTS = frozenset(account for accounts in _CONTROLLERS.values() for account in accounts)
_KINDS: dict[type, str] = {
    bool: "true or false",
    int: "a number",
    float: "a number",
    str: "a string",
    list: "a list",
    dict: "a map",
}


class PolicyException(NamedTuple):
    """An entry of `exceptions`."""

    policy: str
    namespace: str
    reason: str
    name: str = "*"
    users: tuple[str, ...] = ()
    expires: datetime.date | None = None
    rule: str | None = None
    groups: tuple[str, ...] = ()
    skips_mutations: bool = False

    @classmethod
    def of(cls, entry: Json) -> "PolicyException":
        return cls(
            entry["policy"],
            entry["namespace"],
            entry["reason"],
            entry.get("name", "*"),
            tuple(entry.get("users", ())),
            _date(entry.get("expires")),
            entry.get("rule"),
            tuple(entry.get("groups", ())),
            entry.get("skipMutations", False),
        )

    def has_expired(self) -> bool:
        return self.expires is not None and datetime.datetime.now(datetime.UTC).date() > self.expires

    def is_for(self, namespace: str) -> bool:
        return fnmatchcase(namespace, self.namespace)

    def covers(self, namespace: str, name: str, user: Json) -> bool:
        """`user` is the request's `userInfo`."""
        named = self.is_for(namespace) and fnmatchcase(name, self.name)
        return named and self._is_for_user(user) and not self.has_expired()

    def _is_for_user(self, user: Json) -> bool:
        if not self.users and not self.groups:
            return True
        return user.get("username") in self.users or any(group in self.groups for group in user.get("groups") or ())


class Config:
    def __init__(self, value: Json | None = None, document: Document | None = None) -> None:
        self._base = value = value or {}
        # Where `value` was read from.
        self._document = document
        self._overrides: list[Json] = value.get("overrides", [])
        self.override_count = len(self._overrides)
        self.exceptions = [PolicyException.of(entry) for entry in value.get("exceptions", ())]
        self.exceptions_to_mutations = [exception for exception in self.exceptions if exception.skips_mutations]
        self.controllers: dict[str, list[str]] = _CONTROLLERS | value.get("controllers", {})
        self.roles: dict[str, str] = {user: role for role, users in self.controllers.items() for user in users}
        self.workload_kinds: list[str] = value.get("workloadKinds", [])
        self.nodes = node_settings(value.get("nodes", {}))
        self.kueue = read_settings(value.get("kueue", {}).get("resources"))

    def overrides_for(self, namespace: str, labels: Callable[[], Json]) -> tuple[int, ...]:
        """Which overrides apply. A cluster-scoped object has none."""
        if not namespace or not self._overrides:
            return ()
        return tuple(
            index
            for index, override in enumerate(self._overrides)
            if any(fnmatchcase(namespace, glob) for glob in override.get("namespaces", ("*",)))
            and ("namespaceSelector" not in override or matching.selects(override["namespaceSelector"], labels()))
        )

    def misfits(self, policies: Mapping[str, Policy | None]) -> list[InputError]:
        """Where it names a policy, a rule or a param that these policies do not have."""
        return list(_misfits(self._document, policies)) if self._document else []

    def oversights(self, policies: Mapping[str, Policy | None]) -> Iterator[InputError]:
        """The settings that are allowed, but can hardly be what was meant."""
        if (document := self._document) is None:
            return
        layers = [((), self._base, ()), *((("overrides", n), own, (n,)) for n, own in enumerate(self._overrides))]
        for root, layer, overrides in layers:
            preemption = self.preemption(overrides)
            is_ruled_out = preemption.default_mode not in (Mode.NONE, *preemption.allowed_modes)
            if is_ruled_out and layer.get("preemption", {}).keys() & {"defaultMode", "allowedModes"}:
                modes = f"allowedModes, which are {', '.join(preemption.allowed_modes)} here"
                problem = f"defaultMode {preemption.default_mode} is not among {modes}, so no job may ask for it"
                yield document.error((*root, "preemption"), f"{problem}; set the two together")
        switched = {
            name for _, layer, _ in layers for name, own in layer.get("policies", {}).items() if "enabled" in own
        }
        for root, layer, _ in layers:
            for name in layer.get("policies", {}).keys() - switched:
                if (policy := policies.get(name)) and not policy.enabled:
                    problem = f"policy '{name}' is off by default, so these settings do nothing; add enabled: true"
                    yield document.error((*root, "policies", name), problem)

    def _layers(self, overrides: tuple[int, ...]) -> list[Json]:
        return [self._base, *(self._overrides[index] for index in overrides)]

    def policy_settings(self, name: str, overrides: tuple[int, ...]) -> Json:
        settings: Json = {"params": {}, "rules": {}}
        for layer in self._layers(overrides):
            own = layer.get("policies", {}).get(name, {})
            rules = {rule: settings["rules"].get(rule, {}) | keys for rule, keys in own.get("rules", {}).items()}
            merged = {"params": settings["params"] | own.get("params", {}), "rules": settings["rules"] | rules}
            settings = settings | own | merged
        return settings

    def cannot_start(self, overrides: tuple[int, ...]) -> str:
        """The action for an obstacle that is certain."""
        actions: list[str] = [layer["cannotStart"] for layer in self._layers(overrides) if "cannotStart" in layer]
        return actions[-1] if actions else WARN

    def preemption(self, overrides: tuple[int, ...]) -> Preemption:
        settings: Json = {}
        for layer in self._layers(overrides):
            settings |= layer.get("preemption", {})
        tolerations = tuple(settings.get("tolerations", ()))
        own = Markers(_labels(settings, "nodeLabels"), tolerations, _labels(settings, "onDemandLabels"))
        markers = combine([*(PROVIDERS[name] for name in settings.get("providers", ())), own])
        return Preemption(settings.get("defaultMode", "none"), tuple(settings.get("allowedModes", MODES)), markers)


def _labels(preemption: Json, field: str) -> dict[str, tuple[str, ...]]:
    labels = preemption.get(field, {})
    return {key: (values,) if isinstance(values, str) else tuple(values) for key, values in labels.items()}


def _date(text: str | None) -> datetime.date | None:
    return datetime.date.fromisoformat(text) if text else None


def read_config(document: Document, policies: Mapping[str, Policy | None], expects_more: bool = False) -> Config:
    """`policies` has each by its name, and None for one that has no binding. Raises InputErrors.

    If it `expects_more` policies, as from a cluster, any name is taken.
    """
    document = checked(document, "config")
    errors = [*_misfits(document, policies, expects_more), *_marker_errors(document, (), document.value)]
    for index, override in enumerate(document.value.get("overrides", ())):
        errors += _marker_errors(document, ("overrides", index), override)
        if "namespaces" not in override and "namespaceSelector" not in override:
            errors.append(document.error(("overrides", index), "an override needs namespaces or a namespaceSelector"))
    for path, problem in shape_problems(document.value.get("nodes", {})):
        errors.append(document.error(("nodes", *path), problem))
    for path, problem in settings_problems(document.value.get("kueue", {}).get("resources", {})):
        errors.append(document.error(("kueue", "resources", *path), problem))
    for index, entry in enumerate(document.value.get("exceptions", ())):
        try:
            _date(entry.get("expires"))
        except ValueError:
            errors.append(document.error(("exceptions", index, "expires"), "expires must be a date such as 2027-03-31"))
    if errors:
        raise InputErrors(errors)
    return Config(document.value, document)


def _misfits(
    document: Document, policies: Mapping[str, Policy | None], expects_more: bool = False
) -> Iterator[InputError]:
    yield from _layer_errors(document, (), document.value, policies, expects_more)
    for index, override in enumerate(document.value.get("overrides", ())):
        yield from _layer_errors(document, ("overrides", index), override, policies, expects_more)
    for index, entry in enumerate(document.value.get("exceptions", ())):
        if entry["policy"] not in policies and not expects_more:
            yield _unknown_policy(document, ("exceptions", index, "policy"), entry["policy"], policies)
        elif (policy := policies.get(entry["policy"])) and "rule" in entry:
            names = [rule.name for rule in policy.rules] + [mutation.name for mutation in policy.mutations]
            if entry["rule"] not in names:
                yield _unknown_rule(document, ("exceptions", index, "rule"), policy, entry["rule"], names)


def _unknown_policy(document: Document, path: Path, name: str, policies: Mapping[str, Policy | None]) -> InputError:
    return document.error(path, f"unknown policy '{name}'{suggestion(name, policies)}")


def _unknown_rule(document: Document, path: Path, policy: Policy, rule: str, known: list[str]) -> InputError:
    return document.error(path, f"policy '{policy.name}' has no rule '{rule}'{suggestion(rule, known)}")


def _layer_errors(
    document: Document, root: Path, layer: Json, policies: Mapping[str, Policy | None], expects_more: bool
) -> Iterator[InputError]:
    for name, settings in layer.get("policies", {}).items():
        path = (*root, "policies", name)
        if name not in policies:
            if not expects_more:
                yield _unknown_policy(document, path, name, policies)
            continue
        policy = policies[name]
        rule_names = [rule.name for rule in policy.rules] if policy else []
        for rule in settings.get("rules", {}):
            if policy and rule not in rule_names:
                yield _unknown_rule(document, (*path, "rules", rule), policy, rule, rule_names)
        defaults = (policy and policy.params) or {}
        for key, value in settings.get("params", {}).items():
            place = (*path, "params", key)
            if key not in defaults:
                hint = suggestion(key, defaults) or "; it takes none from Config"
                yield document.error(place, f"policy '{name}' has no param '{key}'{hint}")
            elif wanted := _mismatch(value, defaults[key]):
                yield document.error(place, f"{format_path(place)} must be {wanted}, like its default")


def _marker_errors(document: Document, root: Path, layer: Json) -> Iterator[InputError]:
    preemption = layer.get("preemption", {})
    # A marker that Kubernetes refuses would go into every pod, and none of them would start.
    for field in ("nodeLabels", "onDemandLabels"):
        for key, values in _labels(preemption, field).items():
            if problems := qualified_name(key) + [p for value in values for p in label_value(value)]:
                yield document.error((*root, "preemption", field, key), f"not a valid label: {problems[0]}")
    for index, toleration in enumerate(preemption.get("tolerations", ())):
        place = (*root, "preemption", "tolerations", index)
        if problems := qualified_name(toleration["key"]) + label_value(toleration.get("value", "")):
            yield document.error(place, f"not a valid toleration: {problems[0]}")
        elif toleration.get("operator") == "Exists" and toleration.get("value"):
            yield document.error(place, "a toleration with operator Exists takes no value; remove one of them")


def _mismatch(value: Any, default: Any) -> str | None:
    """What the value should have been, if it is of another type than the default. A null default takes anything."""
    if default is None:
        return None
    if _KINDS.get(type(value)) != _KINDS[type(default)]:
        return _KINDS[type(default)]
    if (
        type(default) is list
        and default
        and (wanted := next(filter(None, (_mismatch(v, default[0]) for v in value)), None))
    ):
        return f"a list in which each item is {wanted}"
    return None
