"""A Job that a controller makes from a template, with its podFailurePolicy and successPolicy.

Its name, and the least ttlSecondsAfterFinished and activeDeadlineSeconds, are left to the policies that hold for
runtimes too.
"""

import itertools
import re
from collections.abc import Sequence
from typing import TypeAlias

import orjson

from webhook.kube.errors import FieldError
from webhook.kube.names import dns1123_subdomain
from webhook.paths import Json, lookup, with_values
from webhook.preflight.structure import pods
from webhook.preflight.structure.names import (
    METADATA_FIELDS,
    QUALIFIED_NAME,
    SELECTOR,
    Labels,
    annotations_fit,
    may_match,
    requirements_of,
)
from webhook.preflight.structure.rules import (
    FLAG,
    NOT_NEGATIVE,
    NUMBER,
    TEXT,
    FieldErrors,
    Value,
    are_enough,
    below,
    choice,
    container_names,
    each,
    exclusive,
    quoted,
    struct,
    unknown_name,
)

_MAX_RULES = 20
_MAX_INDEXES_LENGTH = 64 * 1024


def _codes_are_in_order(requirement: Json) -> FieldErrors:
    codes = requirement["values"]
    if 0 in codes and requirement.get("operator") == "In":
        yield FieldError(("values", codes.index(0)), "exit code 0 is not a failure; remove it")
    for index, (earlier, code) in enumerate(itertools.pairwise(codes), start=1):
        if code <= earlier:
            yield FieldError(
                ("values", index), f"{code} comes after {earlier}; list each code once, in ascending order"
            )


def _has_one_trigger(rule: Json) -> FieldErrors:
    if rule.get("onExitCodes") is not None and rule.get("onPodConditions"):
        yield exclusive(("onExitCodes", "onPodConditions"))
    elif rule.get("onExitCodes") is None and not rule.get("onPodConditions"):
        yield FieldError((), "one of onExitCodes, onPodConditions is required; add one")


_EXIT_CODES = struct(
    {"containerName": TEXT, "operator": choice("In", "NotIn"), "values": each(NUMBER, at_most=255)},
    required=("operator", "values"),
    if_set={"values": _codes_are_in_order},
)
_CONDITION = struct({"type": QUALIFIED_NAME, "status": choice("True", "False", "Unknown")}, required=("type",))
_FAILURE_RULE = struct(
    {
        "action": choice("Count", "FailIndex", "FailJob", "Ignore"),
        "onExitCodes": _EXIT_CODES,
        "onPodConditions": each(_CONDITION, at_most=20),
    },
    required=("action",),
    always=[_has_one_trigger],
)
FAILURE_POLICY = struct({"rules": each(_FAILURE_RULE, at_most=_MAX_RULES)})


def failure_policy_suits_job(job_spec: Json) -> FieldErrors:
    pod_spec = lookup(job_spec, ("template", "spec")) or {}
    if pod_spec.get("restartPolicy") == "OnFailure":
        message = "a podFailurePolicy needs restartPolicy: Never, and the pods have OnFailure; set it to Never"
        yield FieldError(("template", "spec", "restartPolicy"), message)
    if job_spec.get("podReplacementPolicy") == "TerminatingOrFailed":
        yield FieldError(("podReplacementPolicy",), "a podFailurePolicy allows only Failed here; use that")
    containers = container_names(pod_spec)
    for index, rule in enumerate(job_spec["podFailurePolicy"].get("rules") or ()):
        path = ("podFailurePolicy", "rules", index)
        if rule.get("action") == "FailIndex" and job_spec.get("backoffLimitPerIndex") is None:
            yield FieldError((*path, "action"), "FailIndex needs backoffLimitPerIndex; set that, or use FailJob")
        name = lookup(rule, ("onExitCodes", "containerName"))
        if name is not None and name not in containers:
            message = unknown_name("container", name, containers, "remove containerName")
            yield FieldError((*path, "onExitCodes", "containerName"), message)


def _intervals(text: str) -> list[range] | None:
    """The indexes of a text such as 1,3-5, or None unless they are well formed and ascend."""
    intervals: list[range] = []
    for part in text.split(",") if text else ():
        match = re.fullmatch(r"\+?0*([0-9]{1,10})(?:-\+?0*([0-9]{1,10}))?", part)
        if match is None:
            return None
        first, last = int(match[1]), int(match[2] or match[1])
        if (match[2] and first >= last) or (intervals and first < intervals[-1].stop):
            return None
        intervals.append(range(first, last + 1))
    return intervals


def _has_a_criterion(rule: Json) -> FieldErrors:
    if rule.get("succeededIndexes") is None and rule.get("succeededCount") is None:
        yield FieldError((), "succeededIndexes or succeededCount is required; add one")


_INDEXES = Value(
    str,
    lambda text: len(text) <= _MAX_INDEXES_LENGTH and _intervals(text) is not None,
    "ascending indexes and ranges with no spaces, such as 0,2-5",
)
_SUCCESS_RULE = struct({"succeededIndexes": _INDEXES, "succeededCount": NOT_NEGATIVE}, always=[_has_a_criterion])
SUCCESS_POLICY = struct({"rules": each(_SUCCESS_RULE, at_most=_MAX_RULES)}, required=("rules",))


def success_policy_can_be_met(policy: Json, completions: int) -> FieldErrors:
    for index, rule in enumerate(policy.get("rules") or ()):
        path = ("successPolicy", "rules", index)
        text, most = rule.get("succeededIndexes"), completions
        intervals = None if text is None else _intervals(text)
        if intervals is not None:
            most = min(most, sum(map(len, intervals)))
        if intervals and intervals[-1].stop > completions:
            message = f"{quoted(text)} goes beyond the Job's {completions} completions; use indexes below {completions}"
            yield FieldError((*path, "succeededIndexes"), message)
        if (rule.get("succeededCount") or 0) > most:
            yield FieldError((*path, "succeededCount"), f"only {most} of the indexes can succeed; use at most {most}")


_MAX_INDEXED = 100_000
# With more completions than _MAX_INDEXED, a limit for each index would make the Job's status too large.
_MAX_WITH_MANY_COMPLETIONS = 10_000
_NAME_LABELS = ("job-name", "batch.kubernetes.io/job-name")
_UID_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")
_INDEX_LABEL = "batch.kubernetes.io/job-completion-index"
_RESTART_POLICY = choice("OnFailure", "Never")

# The errors in the fields of one workload's templates. Its replicated jobs often share one, which is checked once.
Checked: TypeAlias = dict[bytes, Sequence[FieldError]]


def _is_controller_name(name: str) -> bool:
    domain, _, path = name.partition("/")
    is_path = re.fullmatch(r"[-A-Za-z0-9/._~%!$&'()*+,;=:]+", path)
    return len(name) <= 63 and bool(is_path) and not dns1123_subdomain(domain)


def _completions(job_spec: Json) -> int | None:
    """They default to 1 only if parallelism is not set either."""
    if job_spec.get("completions") is None and job_spec.get("parallelism") is None:
        return 1
    return job_spec.get("completions")


def _above(job_spec: Json, field: str, most: int, reason: str) -> FieldErrors:
    if (job_spec.get(field) or 0) > most:
        yield FieldError((field,), f"{job_spec[field]} is too many {reason}; use at most {most}")


def _indexed_counts_fit(job_spec: Json) -> FieldErrors:
    completions = _completions(job_spec)
    if completions is None:
        message = f"an Indexed Job with parallelism needs completions; set it to {job_spec['parallelism']}"
        yield FieldError(("completions",), f"{message}, or use completionMode: NonIndexed")
        return
    most, reason = _MAX_INDEXED, "for an Indexed Job"
    if completions > _MAX_INDEXED and job_spec.get("backoffLimitPerIndex") is not None:
        most, reason = _MAX_WITH_MANY_COMPLETIONS, f"with backoffLimitPerIndex and over {_MAX_INDEXED} completions"
        if job_spec.get("maxFailedIndexes") is None:
            yield FieldError(("maxFailedIndexes",), f"this is required {reason}; set it to at most {most}")
    yield from _above(job_spec, "parallelism", most, reason)
    if completions < 0:
        return
    if completions < most:
        most, reason = completions, f"for {completions} completions"
    yield from _above(job_spec, "maxFailedIndexes", most, reason)
    if job_spec.get("successPolicy"):
        yield from success_policy_can_be_met(job_spec["successPolicy"], completions)


def _counts_suit_mode(job_spec: Json) -> FieldErrors:
    if job_spec.get("maxFailedIndexes") is not None and job_spec.get("backoffLimitPerIndex") is None:
        yield FieldError(("maxFailedIndexes",), "this needs backoffLimitPerIndex; set that, or remove this")
    if job_spec.get("completionMode") == "Indexed":
        yield from _indexed_counts_fit(job_spec)
    elif job_spec.get("completionMode") in (None, "NonIndexed"):
        for field in ("backoffLimitPerIndex", "maxFailedIndexes", "successPolicy"):
            if job_spec.get(field) is not None:
                yield FieldError((field,), f"{field} needs completionMode: Indexed; set that, or remove this")


def _pods_can_finish(job_spec: Json) -> FieldErrors:
    policy = lookup(job_spec, ("template", "spec", "restartPolicy")) or "Always"
    if policy == "Always":
        yield FieldError(
            ("template", "spec", "restartPolicy"), "a Job's pods must be able to end; use OnFailure or Never"
        )
    elif found := _RESTART_POLICY(policy):
        yield from below(("template", "spec", "restartPolicy"), found)


_SPEC = struct(
    {
        **dict.fromkeys(("parallelism", "completions", "backoffLimit"), NOT_NEGATIVE),
        **dict.fromkeys(("backoffLimitPerIndex", "maxFailedIndexes"), NOT_NEGATIVE),
        "completionMode": choice("Indexed", "NonIndexed").even_if_empty(),
        "podReplacementPolicy": choice("Failed", "TerminatingOrFailed").even_if_empty(),
        "podFailurePolicy": FAILURE_POLICY,
        "successPolicy": SUCCESS_POLICY,
        "managedBy": Value(
            str, _is_controller_name, "a domain and a path of at most 63 characters, such as example.com/controller"
        ).even_if_empty(),
        "manualSelector": FLAG,
        "selector": SELECTOR,
        "template": pods.TEMPLATE,
    },
    required=("template",),
    always=[_counts_suit_mode, _pods_can_finish],
    if_set={"podFailurePolicy": failure_policy_suits_job},
)
_JOB = struct(
    {"metadata": struct(METADATA_FIELDS, if_set={"annotations": annotations_fit}), "spec": _SPEC}, required=("spec",)
)


def _selects(selector: Json, labels: Labels, complaint: str) -> FieldErrors:
    if SELECTOR(selector):
        return
    for requirement in requirements_of(selector):
        if not may_match(requirement, labels):
            yield FieldError(("spec", "selector"), complaint.replace("KEY", quoted(requirement["key"])))


def _manual_selector_matches(job_spec: Json, labels: Labels) -> FieldErrors:
    if job_spec.get("selector") is None:
        yield FieldError(("spec", "selector"), "manualSelector needs a selector; add one, or remove manualSelector")
        return
    complaint = "the pods' label KEY does not match the selector; change the selector or the labels"
    yield from _selects(job_spec["selector"], labels, complaint)


def _selector_can_be_generated(job_spec: Json, labels: Labels, generated: Labels, name: str | None) -> FieldErrors:
    for key in generated:
        if key in labels and (key in _UID_LABELS or labels[key] != name):
            yield FieldError(
                ("spec", "template", "metadata", "labels", key), "Kubernetes sets this label itself; remove it"
            )
    if not (selector := job_spec.get("selector")):
        return
    complaint = "Kubernetes makes a Job's selector, and it cannot ask this of KEY; remove it, or set manualSelector"
    # No one can know the uid, so no value that is written here is equal to it.
    known = {**generated, **dict.fromkeys(_UID_LABELS, "(uid)")}
    yield from list(_selects(selector, known, complaint)) or _selects(selector, {**labels, **known}, complaint)


def as_submitted(job: Json) -> Json:
    """A Job without the selector and the labels that the API server has generated, if it has been through that."""
    submitted = {"metadata": {key: lookup(job, ("metadata", key)) for key in METADATA_FIELDS}, "spec": job.get("spec")}
    if not lookup(job, ("metadata", "uid")) or lookup(job, ("spec", "manualSelector")):
        return submitted
    labels = [("spec", "template", "metadata", "labels", key) for key in (*_NAME_LABELS, *_UID_LABELS)]
    return dict(with_values(submitted, [(path, None) for path in (("spec", "selector"), *labels)]))


def job_errors(
    job: Json, name: str | None, added_labels: Labels, makes_pods: bool, checked: Checked
) -> list[FieldError]:
    """All that the Job and its Pods would be refused for, at most once for each field. Raises WrongType.

    `name` is None if there are several such Jobs. Their controller puts `added_labels` on each Job and its template.
    """
    errors = list(_errors_in_fields(job, checked))
    if not are_enough(errors):
        errors += _errors_across_fields(job, name, added_labels, makes_pods)
    by_path: dict[object, FieldError] = {}
    for error in errors:
        if not _is_overwritten(error, added_labels):
            by_path.setdefault(error.path, error)
    return list(by_path.values())


def _errors_in_fields(job: Json, checked: Checked) -> Sequence[FieldError]:
    """Templates are compared as bytes, because Python takes 1, 1.0 and true to be equal."""
    try:
        key = orjson.dumps(job)
    # orjson refuses very deep nesting, a vast integer and a lone surrogate.
    except orjson.JSONEncodeError:
        return _JOB(job)
    if key not in checked:
        checked[key] = _JOB(job)
    return checked[key]


def _errors_across_fields(job: Json, name: str | None, added_labels: Labels, makes_pods: bool) -> list[FieldError]:
    errors: list[FieldError] = []
    job_spec = job.get("spec") or {}
    template = job_spec.get("template") or {}
    written = lookup(template, ("metadata", "labels")) or {}
    labels = {key: value for key, value in written.items() if value is not None} | dict(added_labels)
    if job_spec.get("manualSelector"):
        errors += _manual_selector_matches(job_spec, labels)
    else:
        generated = dict.fromkeys(_NAME_LABELS, name) | dict.fromkeys(_UID_LABELS)
        errors += _selector_can_be_generated(job_spec, labels, generated, name)
        labels |= generated
    if job_spec.get("completionMode") == "Indexed":
        labels[_INDEX_LABEL] = None
    if makes_pods and (found := pods.pod_errors(template, labels)):
        errors += below(("spec", "template"), found)
    return errors


def _is_overwritten(error: FieldError, added_labels: Labels) -> bool:
    match error.path:
        case ("metadata", "labels", key) | ("spec", "template", "metadata", "labels", key):
            return key in added_labels
    return False
