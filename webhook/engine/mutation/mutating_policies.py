"""Runs a MutatingAdmissionPolicy, or Kyverno's MutatingPolicy, on one object, as its own engine would.

The policy is shown the object with its defaults. What it changes there is carried over to the object as it is written.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from webhook.cel import EvalError, Meter, NoSuchKey
from webhook.cel.export import to_json
from webhook.cluster.interface import AnswerTooLarge, ReadFailed, Unknown
from webhook.crds.merging import refusals, server_side_apply
from webhook.crds.object_schemas import BUILT_INTO_KUBERNETES, decoding_errors
from webhook.engine import kyverno
from webhook.engine.params import params_for
from webhook.engine.report import Report, finding_of, message_of
from webhook.engine.request import Request, Target
from webhook.engine.scope import all_hold, annotate, for_conditions, scope_for, show_object, variables_for
from webhook.kube.carrying_over import carried_over
from webhook.kube.diff import differing_subtrees
from webhook.kube.errors import FieldError
from webhook.kube.go_json import canonical_quantity
from webhook.paths import Json, Path, equal, format_path, lookup, with_values
from webhook.policy import matching
from webhook.policy.checking import without_nulls
from webhook.policy.model import DENY, WARN, Mutation, PatchExpression, PatchType, Policy
from webhook.policy.ruleset import BoundPolicy
from webhook.text import private, public, shorten
from webhook.view import Environment
from webhook.workload.json_patch import apply_patches

# A template has only these parts of the object that is made from it.
_IN_A_TEMPLATE: tuple[Path, ...] = (
    *(("metadata", field) for field in ("labels", "annotations", "finalizers")),
    ("spec",),
)

_MAX_KEY = 200


class Subject(NamedTuple):
    """An object that a policy may change."""

    # The write that creates it, without the object.
    request: Request
    schema: Json
    # Takes the object as it is written, or its template, and gives the object as the API server shows it to a policy.
    shown: Callable[[Json], Json]
    is_from_template: bool = False
    # What it is called in a message, if it is from a template.
    title: str = ""
    # Its controller gives it labels and annotations in these domains, of which only some are known beforehand.
    controller_domains: tuple[str, ...] = ()
    # Adds to a shown object what the cluster may have added by then. A policy fails only if it fails either way.
    with_additions: Callable[[Json], Json] | None = None


class _Refused(EvalError):
    """The schema does not allow what the policy has built. Unlike other failures, no further field could mend that."""


class _Undecodable(_Refused):
    """The API server cannot read what a JSONPatch has made, and refuses the object whatever the failurePolicy."""


class _Attempt(NamedTuple):
    written: Json
    # Each with the part of the policy that it is in.
    failures: list[tuple[str, EvalError]]
    report: Report


def mutated(
    written: Json, subject: Subject, bound: BoundPolicy, mutation: Mutation, environment: Environment, report: Report
) -> Json:
    """`written` after the policy has run once for each of its params. Raises one of FAILURES if it could not run."""
    target = Target(subject.request._replace(object=subject.shown(written)), None)
    if bound.policy.kyverno and not kyverno.is_for(bound.policy, target):
        return written
    _check_selectors(bound.policy, target, subject)
    if bound.policy.cannot_run and _is_ruled_out(bound.policy, target, environment):
        return written
    for params in params_for(target, bound, environment, report):
        attempt = _Run(subject, bound, mutation, params, environment).best_attempt(written)
        report.extend(attempt.report)
        for part, error in attempt.failures:
            _report_failure(part, error, subject, bound, mutation, report)
        # The API server passes over a failure that it ignores. Kyverno then drops all that the policy did.
        if not attempt.failures or (bound.policy.ignores_errors and not bound.policy.kyverno):
            written = attempt.written
    return written


def _check_selectors(policy: Policy, target: Target, subject: Subject) -> None:
    """Raises Unknown for a label that only the controller can say."""
    for key in sorted(matching.labels_selected_by(policy) - matching.labels_of(target.request.object).keys()):
        _check_is_known(key, subject)


def _check_is_known(key: str, subject: Subject) -> None:
    if "/" in key and key.partition("/")[0].endswith(subject.controller_domains):
        raise Unknown(f"{shorten(key, _MAX_KEY)} is not known until a controller sets it")


def _is_ruled_out(policy: Policy, target: Target, environment: Environment) -> bool:
    """For a policy of which only the match conditions could be compiled."""
    scope = scope_for(variables_for(target.request, None, environment), policy, None, environment)
    try:
        return not all_hold(policy.conditions, for_conditions(policy, scope))
    except EvalError:
        return False


def _report_failure(
    part: str, error: EvalError, subject: Subject, bound: BoundPolicy, mutation: Mutation, report: Report
) -> None:
    if isinstance(error, _Undecodable):
        bound = bound._replace(policy=bound.policy._replace(ignores_errors=False))
    # The real Pod may have the field that was missing, from a webhook or an admission plugin.
    action = WARN if bound.policy.is_api_servers and not isinstance(error, _Refused) else DENY
    message = _about(subject) + public(f"{part}: ") + message_of(error)
    report.add_failure(bound, mutation.name, action, EvalError(message))


def _about(subject: Subject) -> str:
    return subject.title + public(": ") if subject.is_from_template else public("")


class _Run:
    """One policy, with one of its params."""

    def __init__(
        self, subject: Subject, bound: BoundPolicy, mutation: Mutation, params: Json | None, environment: Environment
    ) -> None:
        self._subject, self._bound, self._mutation = subject, bound, mutation
        self._params, self._environment = params, environment

    def best_attempt(self, written: Json) -> _Attempt:
        shown, with_additions = self._subject.shown, self._subject.with_additions
        plain = self._attempt(written, shown)
        if not plain.failures or with_additions is None:
            return plain
        fuller = self._attempt(written, lambda template: with_additions(shown(template)))
        # If both fail, the second has the error that the cluster would give.
        attempts = (plain, fuller) if self._bound.policy.ignores_errors else (fuller, plain)
        best = min(attempts, key=lambda each: len(each.failures))
        for _, error in best.failures:
            if isinstance(error, NoSuchKey):
                _check_is_known(error.key, self._subject)
        return best

    def _attempt(self, written: Json, shown: Callable[[Json], Json]) -> _Attempt:
        attempt, policy = _Attempt(written, [], Report()), self._bound.policy
        before = shown(written)
        if (scope := self._scope(before, attempt.report)) is None:
            return attempt
        try:
            if not all_hold(policy.conditions, for_conditions(policy, scope)):
                return attempt
        except EvalError as error:
            attempt.failures.append(("matchConditions", _if_the_policys_own(error)))
            return attempt
        attempt.report.evaluated += 1
        after = before
        for index, patch in enumerate(self._mutation.patches):
            self._environment.deadline.check()
            try:
                after = _patched(after, patch, scope, self._subject, policy, Meter(self._environment.deadline))
            except EvalError as error:
                attempt.failures.append((f"mutations[{index}]", _if_the_policys_own(error)))
                if policy.kyverno or not policy.ignores_errors:
                    return attempt
            if policy.kyverno:
                show_object(scope, after)
            elif not equal(before, after):
                # The API server fills in the defaults after each mutation, and works out the variables again.
                written = self._written_back(written, before, after, shown, attempt.report)
                before = after = shown(written)
                scope = self._scope(after, attempt.report) or scope
        for key, program in policy.annotations:
            annotate(self._bound, key, program, scope, attempt.report)
        return attempt._replace(written=self._written_back(written, before, after, shown, attempt.report))

    def _scope(self, shown: Json, report: Report) -> Json | None:
        """None if one of Kyverno's exceptions lifts the policy."""
        request, environment = self._subject.request._replace(object=shown), self._environment
        variables: Json | None = variables_for(request, None, environment)
        if variables and self._bound.policy.kyverno:
            variables = kyverno.with_exceptions(variables, Target(request, None), self._bound, environment, report)
        return variables and scope_for(variables, self._bound.policy, self._params, environment)

    def _written_back(
        self, written: Json, before: Json, after: Json, shown: Callable[[Json], Json], report: Report
    ) -> Json:
        if equal(before, after):
            return written
        if self._subject.is_from_template:
            self._warn_of_the_rest(before, after, report)
            before, after = _as_template(before), _as_template(after)
        changed: Json = carried_over(written, before, after)
        # A default may follow from a field that has changed, as a pull policy does from an image's tag. The object has
        # had its defaults before the policy runs, so such a value stays, and now has to be spelt out.
        lost = differing_subtrees(_as_template(shown(changed)), _as_template(shown(after)))
        kept = [(path, new) for path, old, new in lost if new is not None and list not in (type(old), type(new))]
        return dict(with_values(changed, kept)) if kept else changed

    def _warn_of_the_rest(self, before: Json, after: Json, report: Report) -> None:
        rests = [with_values(each, [(path, None) for path in _IN_A_TEMPLATE]) for each in (before, after)]
        places = [format_path(path[:2]) for path, _, _ in differing_subtrees(*rests)]
        if places and not self._bound.policy.is_api_servers:
            problem = public("this mutation was not applied to ") + private(", ".join(places), "some fields")
            remedy = public(", since a template cannot set that; for this, run the policy in the cluster")
            report.findings.append(
                finding_of(self._bound, self._mutation.name, WARN, _about(self._subject) + problem + remedy)
            )


def _as_template(made: Json) -> Json:
    parts = [(path, value) for path in _IN_A_TEMPLATE if (value := lookup(made, path)) is not None]
    return dict(with_values({}, parts))


def _if_the_policys_own(error: EvalError) -> EvalError:
    """What could not be read from the cluster says nothing of what the policy would do, and is raised."""
    if isinstance(error, Unknown | ReadFailed | AnswerTooLarge):
        raise error
    return error


def _patched(shown: Json, patch: PatchExpression, scope: Json, subject: Subject, policy: Policy, meter: Meter) -> Json:
    """Raises one of FAILURES."""
    value = _without_doubles(to_json(patch.program.evaluate(scope, meter), meter))
    if patch.type is PatchType.APPLY_CONFIGURATION:
        if type(value) is not dict:
            raise EvalError(public("an ApplyConfiguration must give Object{}"))
        value = without_nulls(value | {"apiVersion": None, "kind": None}, keep=())
        # The cluster's Pods may have fields that are newer than our schemas.
        _raise_first(decoding_errors(value, subject.schema, allows_unknown=policy.is_api_servers))
        _raise_first(list(refusals(value, subject.schema, patch.allows_atomic)))
        return server_side_apply(value, shown, {}, subject.schema)
    if type(value) is not list or not all(type(operation) is dict for operation in value):
        raise EvalError(public("a JSONPatch must give a list of JSONPatch{}"))
    if (patched := apply_patches(shown, [value], meter, is_strict=True)) is shown:
        return shown
    # An unknown field is dropped from a custom resource, and from whatever a webhook such as Kyverno sends back.
    is_strict = subject.request.resource in BUILT_INTO_KUBERNETES and not (policy.kyverno or policy.is_api_servers)
    if errors := decoding_errors(without_nulls(patched, ()), subject.schema, not is_strict):
        earlier = decoding_errors(without_nulls(shown, ()), subject.schema, not is_strict)
        known = {(error.path[-1], error.message) for error in earlier}
        _raise_first([error for error in errors if (error.path[-1], error.message) not in known], _Undecodable)
    return patched


def _without_doubles(value: Any) -> Any:
    """In Kubernetes' types, a number with a fraction can only be a quantity, which a CRD takes as a string."""
    if type(value) is dict:
        return {key: _without_doubles(part) for key, part in value.items()}
    if type(value) is list:
        return list(map(_without_doubles, value))
    if type(value) is float:
        return int(value) if value.is_integer() else canonical_quantity(value)
    return value


def _raise_first(errors: Sequence[FieldError], failure: type[EvalError] = _Refused) -> None:
    for error in errors[:1]:
        raise failure(f"{format_path(error.path)}: {error.message}")
