"""The params with which a policy runs on a target. They are looked for in the policy folders, then in the cluster."""

from collections.abc import Iterable, Sequence

from webhook.cel import EvalError
from webhook.cluster.interface import Forbidden, Unknown
from webhook.cluster.inventory import has_secret_data
from webhook.cluster.reads import Reads
from webhook.engine.report import Report, finding_of
from webhook.engine.request import Target
from webhook.engine.scope import strongest_action
from webhook.engine.verdict import Outcome
from webhook.paths import Json
from webhook.policy import matching
from webhook.policy.model import DENY, ParamSource
from webhook.policy.ruleset import BoundPolicy
from webhook.text import public
from webhook.view import Environment


def params_for(target: Target, bound: BoundPolicy, environment: Environment, report: Report) -> Sequence[Json | None]:
    """A policy runs once for each. One whose selectors do not match has none."""
    policy, request = bound.policy, target.request
    if not policy.format.is_kubernetes_style:
        return (bound.params,)
    objects = request.object, request.old
    try:
        if not matching.matches(
            policy, request.route, request.name, objects, lambda: environment.reads.namespace(request.namespace)
        ):
            return ()
        if policy.cannot_run:
            raise Unknown(policy.cannot_run)
        source = policy.param_source
        return (
            _select_params(source, request.namespace, environment.reads, policy.is_api_servers) if source else (None,)
        )
    except EvalError as error:
        report.add_failure(bound, "match", strongest_action(policy), error)
    except ParamError as error:
        report.evaluated += 1
        if not policy.ignores_errors:
            finding = finding_of(bound, "params", DENY, public(f"failed to configure binding: {error}"))
            report.findings.append(finding._replace(outcome=Outcome.ERROR))
    return ()


class ParamError(Exception):
    """What Kubernetes calls a configuration error of a binding."""


def _select_params(source: ParamSource, request_namespace: str, reads: Reads, is_api_servers: bool) -> list[Json]:
    """The policy runs once with each. Raises ParamError, Unknown or ReadFailed."""
    if found := _in_folders(source, request_namespace):
        return found
    places = "the cluster" if is_api_servers else "a policy folder, to --context or to the cluster"
    remedy = f"add the {source.kind} to {places}"
    try:
        found = _in_cluster(source, request_namespace, reads)
    except (Unknown, Forbidden) as error:
        # Whoever keeps params in a folder means those to be all, unless a cluster says otherwise.
        if is_api_servers or not (source.candidates or source.reference.get("parameterNotFoundAction") == DENY):
            raise Unknown(str(error)) from None
        _namespace(source.reference, source.namespaced, request_namespace)
        if isinstance(error, Forbidden):
            remedy = f"add the {source.kind} to a policy folder, since {error}"
    if not found and source.reference.get("parameterNotFoundAction") == DENY:
        raise ParamError(f"no params found for policy binding with `Deny` parameterNotFoundAction; {remedy}")
    return found


def _in_folders(source: ParamSource, request_namespace: str) -> list[Json]:
    if not source.candidates:
        return []
    found: Iterable[Json] = source.candidates
    if namespace := _namespace(source.reference, source.namespaced, request_namespace):
        found = (item for item in found if (item["metadata"].get("namespace") or "default") == namespace)
    return _selected(found, source.reference)


def _in_cluster(source: ParamSource, request_namespace: str, reads: Reads) -> list[Json]:
    resource = reads.resource_of(source.api_version, source.kind)
    if resource is None:
        if source.candidates:
            return []
        raise ParamError(f"failed to find resource referenced by paramKind: '{source.api_version}, Kind={source.kind}'")
    if has_secret_data(resource):
        raise Unknown("traingate does not read what a Secret holds, so one serves as params only in a policy folder")
    namespace = _namespace(source.reference, resource.namespaced, request_namespace)
    selection = matching.selection_of(source.reference)._replace(namespace=namespace)
    return _selected(reads.look_up(resource, selection), source.reference)


def _namespace(reference: Json, is_namespaced: bool, request_namespace: str) -> str:
    """Where the params are. It is empty for a cluster-scoped kind."""
    named: str = reference.get("namespace", "")
    if not is_namespaced:
        if named:
            raise ParamError("paramRef.namespace must not be provided for a cluster-scoped `paramKind`")
        return ""
    if not named and not request_namespace:
        raise ParamError("cannot use namespaced paramRef in policy binding that matches cluster-scoped resources")
    return named or request_namespace


def _selected(candidates: Iterable[Json], reference: Json) -> list[Json]:
    if reference.get("name"):
        return [item for item in candidates if item["metadata"]["name"] == reference["name"]]
    return [item for item in candidates if matching.selects(reference["selector"], matching.labels_of(item))]
