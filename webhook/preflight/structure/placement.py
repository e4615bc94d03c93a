"""Affinity, tolerations and spread constraints."""

from collections import Counter
from collections.abc import Iterator

from webhook.kube.errors import FieldError
from webhook.paths import Json, Path, lookup
from webhook.preflight.structure.names import (
    DNS_LABEL,
    DNS_SUBDOMAIN,
    LABEL_VALUE,
    QUALIFIED_NAME,
    SELECTOR,
    Labels,
    requirements_of,
    values_suit_operator,
)
from webhook.preflight.structure.rules import (
    NUMBER,
    POSITIVE,
    TEXT,
    TEXTS,
    FieldErrors,
    below,
    between,
    choice,
    each,
    quoted,
    struct,
)

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_WEIGHT = between(1, 100)


def _values_suit_node_operator(requirement: Json) -> FieldErrors:
    yield from values_suit_operator(requirement)
    if requirement["operator"] in ("Gt", "Lt") and len(requirement.get("values") or ()) != 1:
        yield FieldError(("values",), f"operator {requirement['operator']} compares with one number; give exactly one")


def _values_are_label_values(selector: Json) -> FieldErrors:
    """Before 1.33 such a term is accepted and matches no node, so the pod runs only if another term is sound."""
    errors_by_term = []
    for position, term in enumerate(selector["nodeSelectorTerms"]):
        errors = []
        for index, requirement in enumerate(term.get("matchExpressions") or ()):
            if found := _LABEL_VALUES(requirement.get("values") or []):
                errors += below(("nodeSelectorTerms", position, "matchExpressions", index, "values"), found)
        errors_by_term.append(errors)
    has_sound_term = not all(errors_by_term)
    for errors in errors_by_term:
        yield from (error._replace(is_recent=has_sound_term) for error in errors)


_LABEL_VALUES = each(LABEL_VALUE)
_NODE_LABEL = struct(
    {"key": QUALIFIED_NAME, "operator": choice("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"), "values": TEXTS},
    required=("key", "operator"),
    if_set={"operator": _values_suit_node_operator},
)
_NODE_FIELD = struct(
    {"key": choice("metadata.name"), "operator": choice("In", "NotIn"), "values": each(DNS_SUBDOMAIN, at_most=1)},
    required=("key", "operator", "values"),
)
_NODE_TERM = struct({"matchExpressions": each(_NODE_LABEL), "matchFields": each(_NODE_FIELD)})
_NODE_AFFINITY = struct(
    {
        _REQUIRED: struct(
            {"nodeSelectorTerms": each(_NODE_TERM)},
            required=("nodeSelectorTerms",),
            if_set={"nodeSelectorTerms": _values_are_label_values},
        ),
        _PREFERRED: each(struct({"weight": _WEIGHT, "preference": _NODE_TERM}, required=("weight",))),
    }
)


def _selector_keys(term: Json) -> Counter[str]:
    return Counter(requirement.get("key") or "" for requirement in requirements_of(term.get("labelSelector") or {}))


def _in_selector_too(key: str) -> str:
    return f"{quoted(key)} is in the labelSelector too; remove it from one of them"


def _label_keys_suit_selector(term: Json) -> FieldErrors:
    for field in ("matchLabelKeys", "mismatchLabelKeys"):
        if term.get(field) and term.get("labelSelector") is None:
            yield FieldError((field,), f"{field} adds to a labelSelector; set one, even if it is empty")
    if not term.get("matchLabelKeys"):
        return
    selected, mismatched = _selector_keys(term), set(term.get("mismatchLabelKeys") or ())
    for index, key in enumerate(term["matchLabelKeys"]):
        if key in mismatched:
            yield FieldError(
                ("matchLabelKeys", index), f"{quoted(key)} is in mismatchLabelKeys too; remove one of them"
            )
        elif selected[key] > 1:
            yield FieldError(("matchLabelKeys", index), _in_selector_too(key))


_LABEL_KEYS = each(QUALIFIED_NAME)
_SELECTION = {"labelSelector": SELECTOR, "matchLabelKeys": _LABEL_KEYS, "mismatchLabelKeys": _LABEL_KEYS}
_POD_TERM = struct(
    {**_SELECTION, "namespaceSelector": SELECTOR, "namespaces": each(DNS_LABEL), "topologyKey": QUALIFIED_NAME},
    required=("topologyKey",),
    always=[_label_keys_suit_selector],
)
_WEIGHTED_POD_TERM = struct({"weight": _WEIGHT, "podAffinityTerm": _POD_TERM}, required=("weight", "podAffinityTerm"))
_POD_AFFINITY = struct({_REQUIRED: each(_POD_TERM), _PREFERRED: each(_WEIGHTED_POD_TERM)})
AFFINITY = struct({"nodeAffinity": _NODE_AFFINITY, "podAffinity": _POD_AFFINITY, "podAntiAffinity": _POD_AFFINITY})


def _min_domains_can_hold(constraint: Json) -> FieldErrors:
    if constraint.get("whenUnsatisfiable") == "ScheduleAnyway":
        yield FieldError(("minDomains",), "minDomains needs whenUnsatisfiable: DoNotSchedule; set that, or remove this")


_NODE_POLICY = choice("Honor", "Ignore").even_if_empty()
_SPREAD_CONSTRAINT = struct(
    {
        **_SELECTION,
        "maxSkew": POSITIVE,
        "topologyKey": TEXT,
        "whenUnsatisfiable": choice("DoNotSchedule", "ScheduleAnyway"),
        "minDomains": POSITIVE,
        "nodeAffinityPolicy": _NODE_POLICY,
        "nodeTaintsPolicy": _NODE_POLICY,
    },
    required=("maxSkew", "topologyKey", "whenUnsatisfiable"),
    always=[_label_keys_suit_selector],
    if_set={"minDomains": _min_domains_can_hold},
)
SPREAD_CONSTRAINTS = each(_SPREAD_CONSTRAINT, unique=("topologyKey", "whenUnsatisfiable"))


def _terms_about_pods(pod_spec: Json) -> Iterator[tuple[Path, Json]]:
    for field in ("podAffinity", "podAntiAffinity"):
        affinity = lookup(pod_spec, ("affinity", field)) or {}
        for index, term in enumerate(affinity.get(_REQUIRED) or ()):
            yield ("affinity", field, _REQUIRED, index), term
        for index, weighted in enumerate(affinity.get(_PREFERRED) or ()):
            yield ("affinity", field, _PREFERRED, index, "podAffinityTerm"), weighted.get("podAffinityTerm") or {}
    for index, constraint in enumerate(pod_spec.get("topologySpreadConstraints") or ()):
        yield ("topologySpreadConstraints", index), constraint


def label_keys_can_be_merged(pod_spec: Json, labels: Labels) -> FieldErrors:
    """When a Pod is created, each of matchLabelKeys that it has a label for is added to the selector."""
    for path, term in _terms_about_pods(pod_spec):
        selected, merged = _selector_keys(term), set()
        for index, key in enumerate(term.get("matchLabelKeys") or ()):
            if key in labels and selected[key] == 1:
                yield FieldError((*path, "matchLabelKeys", index), _in_selector_too(key))
            elif key in labels and key in merged:
                # Spread constraints are merged only from 1.34 on.
                is_recent = "topologySpreadConstraints" in path
                yield FieldError(
                    (*path, "matchLabelKeys", index), f"{quoted(key)} is listed twice; keep one", is_recent=is_recent
                )
            merged.add(key)


def _toleration_is_consistent(toleration: Json) -> FieldErrors:
    operator, value = toleration.get("operator") or "Equal", toleration.get("value") or ""
    if not toleration.get("key") and operator != "Exists":
        yield FieldError(("key",), "a toleration with no key needs operator Exists; set a key, or that operator")
    if operator == "Exists" and value:
        yield FieldError(("value",), "operator Exists takes no value; remove it, or use Equal")
    elif operator == "Equal" and (found := LABEL_VALUE(value)):
        yield from below(("value",), found)
    if toleration.get("tolerationSeconds") is not None and toleration.get("effect") != "NoExecute":
        yield FieldError(("tolerationSeconds",), "tolerationSeconds needs effect NoExecute; set that, or remove this")


# A feature gate allows Lt and Gt, so they pass but are not suggested.
_TOLERATION_OPERATOR = choice("Equal", "Exists")._replace(accepts={"Equal", "Exists", "Lt", "Gt"}.__contains__)
TOLERATIONS = each(
    struct(
        {
            "key": QUALIFIED_NAME,
            "operator": _TOLERATION_OPERATOR,
            "value": TEXT,
            "effect": choice("NoSchedule", "PreferNoSchedule", "NoExecute"),
            "tolerationSeconds": NUMBER,
        },
        always=[_toleration_is_consistent],
    )
)
