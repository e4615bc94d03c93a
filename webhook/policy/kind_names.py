"""Checks the names of kinds, and of their controllers, where a Policy or the Config gives them."""

from collections.abc import Iterator, Sequence

from webhook.cluster.interface import JOBS, PODS, TRAINING_KINDS
from webhook.kinds.loading import builtin_kinds, optional_kinds, resources_by_name
from webhook.kinds.model import Kind, Kinds
from webhook.manifests.document import Document, InputError, InputErrors
from webhook.paths import Path, format_path, lookup
from webhook.policy.config import Config
from webhook.policy.matching import Route, may_match
from webhook.policy.model import ALL_KINDS, Policy
from webhook.text import suggestion


def policy_errors(document: Document, own_kinds: Sequence[Kind]) -> list[InputError]:
    """Takes a Policy that meets its schema."""
    return list(_unknown_kinds(document, ("spec", "kinds"), own_kinds, ALL_KINDS))


def idle_warnings(policy: Policy, kinds: Kinds) -> list[str]:
    mutable = (PODS, JOBS, *(kind.resource for kind in kinds))
    if policy.format.only_mutates and not any(may_match(policy, Route(each, "CREATE")) for each in mutable):
        problem = f"policy '{policy.name}' does nothing: it matches no CREATE of a Pod, a Job or a kind that is on"
        return [str(InputError(f"{problem}; leave it to the cluster, or change what it matches", policy.file))]
    if policy.namespace and all(kind and not kind.resource.namespaced for kind in map(kinds.named, policy.kinds)):
        problem = f"policy '{policy.name}' does nothing: a {policy.kinds[0]} is cluster-scoped; make it a Policy"
        return [str(InputError(problem, policy.file))]
    if off := [name for name in policy.kinds if name != ALL_KINDS and kinds.named(name) is None]:
        problem = f"policy '{policy.name}' does nothing for {', '.join(off)}"
        return [str(InputError(f"{problem}; add that to workloadKinds in the Config", policy.file))]
    return []


def check_config(document: Document, own_kinds: Sequence[Kind]) -> None:
    """Takes a Config that meets its schema. Raises InputErrors."""
    errors = list(_unknown_kinds(document, ("workloadKinds",), own_kinds))
    general = Config().controllers.keys()
    for role in (document.value.get("controllers") or {}).keys() - general:
        controllers = [
            kind.controller.name for kind in (*builtin_kinds(), *optional_kinds(), *own_kinds) if kind.controller
        ]
        if role not in controllers:
            hint = suggestion(role, {*general, *controllers})
            errors.append(document.error(("controllers", role), f"unknown key '{role}' in controllers{hint}"))
    if errors:
        raise InputErrors(errors)


def _unknown_kinds(document: Document, path: Path, own_kinds: Sequence[Kind], *others: str) -> Iterator[InputError]:
    for index, name in enumerate(lookup(document.value, path) or ()):
        if name not in (*others, *TRAINING_KINDS) and name not in (known := resources_by_name(own_kinds)):
            hint = suggestion(name, [each for each in known if ("." in each) == ("." in name)])
            yield document.error((*path, index), f"{format_path((*path, index))} cannot be '{name}'{hint}")
