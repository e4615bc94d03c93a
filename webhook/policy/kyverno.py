"""Compiles Kyverno's ValidatingPolicy, MutatingPolicy and PolicyException. engine/kyverno.py has how they run."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from webhook.cel import EvalError, Shape
from webhook.cel.times import Timestamp
from webhook.cluster.interface import Resource
from webhook.manifests.document import Document
from webhook.paths import Json, Path, lookup, with_value
from webhook.policy.checking import checked
from webhook.policy.expressions import KUBERNETES_VARIABLES, Expressions
from webhook.policy.model import AUDIT, DENY, Format, KyvernoException, KyvernoTerms, Policy, Rule, strongest
from webhook.policy.mutating import compile_mutation
from webhook.policy.standard import audit_annotations
from webhook.text import suggestion

_GROUP = "policies.kyverno.io"
_VERSIONS = ("v1", "v1beta1", "v1alpha1")
_EXCEPTION, _NAMESPACED = "PolicyException", "Namespaced"
_SCHEMAS = {Format.KYVERNO: "kyverno-policy", Format.KYVERNO_MUTATING: "kyverno-mutating-policy"}
_FORMATS = {prefix + each.value: each for each in _SCHEMAS for prefix in ("", _NAMESPACED)}
MUTATING_POLICIES = Resource(_GROUP, _VERSIONS, "mutatingpolicies", Format.KYVERNO_MUTATING.value, namespaced=False)

# Each of these has Kyverno change objects that are stored already.
_ABOUT_EXISTING_OBJECTS: dict[str, Path] = {
    "mutateExisting": ("spec", "evaluation", "mutateExisting", "enabled"),
    "targetMatchConstraints": ("spec", "targetMatchConstraints"),
    "targetMatchConditions": ("spec", "targetMatchConditions"),
}

_OF_THE_REQUEST = {name: shape for name, shape in KUBERNETES_VARIABLES.items() if name != "authorizer"}
_VARIABLES: dict[str, Shape] = _OF_THE_REQUEST | {"exceptions": dict.fromkeys(("allowedImages", "allowedValues"))}

_TEMPLATE: Path = ("spec", "template")
_POD_CONTROLLERS: dict[tuple[str, str], Path] = {
    **{("apps", plural): _TEMPLATE for plural in ("deployments", "replicasets", "statefulsets", "daemonsets")},
    ("batch", "jobs"): _TEMPLATE,
    ("batch", "cronjobs"): ("spec", "jobTemplate", *_TEMPLATE),
}

_OLDER = f"it is in Kyverno's older language; write it as a ValidatingPolicy or MutatingPolicy of {_GROUP}"
_WHY_NOT = {
    ("kyverno.io", "ClusterPolicy"): _OLDER,
    ("kyverno.io", "Policy"): _OLDER,
    ("kyverno.io", _EXCEPTION): f"it is for Kyverno's older language; write it as a PolicyException of {_GROUP}",
}


class CompiledException(NamedTuple):
    document: Document
    exception: KyvernoException
    # The kind and the name of each policy that it is for.
    policies: list[tuple[str, str]]


def is_exception(document: Document) -> bool:
    """Raises InputError for a kind or a version of Kyverno's that does not run here."""
    api_version, kind = document.value["apiVersion"], document.value["kind"]
    group, _, version = api_version.rpartition("/")
    if group != _GROUP or kind not in (*_FORMATS, _EXCEPTION):
        runs = f"of Kyverno's kinds, traingate runs {', '.join(_FORMATS)} and {_EXCEPTION} of {_GROUP}"
        remedy = _WHY_NOT.get((group, kind), f"{runs}, so leave this to Kyverno")
        raise document.error(("kind",), f"{kind} ({api_version}) is not supported here; {remedy}")
    if version not in _VERSIONS:
        raise document.error(("apiVersion",), f"{kind} has no version {version}; use one of {', '.join(_VERSIONS)}")
    return bool(kind == _EXCEPTION)


def checked_policy(document: Document) -> Document:
    """Raises InputError or InputErrors."""
    mode = ("spec", "evaluation", "mode")
    # Such a policy has no matchConstraints, and the schema's complaint about that would mislead.
    if lookup(document.value, mode) == "JSON":
        raise document.error(mode, "mode JSON is for data that is no Kubernetes object; leave this policy to Kyverno")
    kind = document.value["kind"]
    for name, path in _ABOUT_EXISTING_OBJECTS.items():
        if _FORMATS[kind].only_mutates and lookup(document.value, path):
            problem = f"{name} is for objects that exist already, which traingate never changes"
            raise document.error(path, f"{problem}; leave this policy to Kyverno")
    document = checked(document, _SCHEMAS[_FORMATS[kind]])
    if kind.startswith(_NAMESPACED) and not document.value["metadata"].get("namespace"):
        raise document.error(("metadata",), f"a {kind} needs metadata.namespace, to say where it applies")
    return document


def _namespace_of(document: Document) -> str:
    namespace: str = document.value["metadata"]["namespace"] if document.value["kind"].startswith(_NAMESPACED) else ""
    return namespace


def name_of(document: Document) -> str:
    """Two namespaces may each have a policy of one name."""
    return "/".join(filter(None, (_namespace_of(document), document.value["metadata"]["name"])))


def compile_policy(document: Document, exceptions: Sequence[CompiledException], is_api_servers: bool = False) -> Policy:
    """Takes what `checked_policy` gives. Raises InputErrors."""
    metadata, spec = document.value["metadata"], document.value["spec"]
    expressions = Expressions(document, _VARIABLES)
    admits, scans = (lookup(spec, ("evaluation", when, "enabled")) is not False for when in ("admission", "background"))
    own_format, mutations = _FORMATS[document.value["kind"]], []
    if own_format.only_mutates:
        allows_atomic = lookup(spec, ("evaluation", "useServerSideApply")) is True
        mutations.append(compile_mutation(expressions, allows_atomic, checks_fields=not is_api_servers))
        scans = False
    actions = tuple(spec.get("validationActions") or (DENY,)) if admits else (AUDIT,)
    own_exceptions = [
        each.exception for each in exceptions if (document.value["kind"], metadata["name"]) in each.policies
    ]
    # What an exception reads decides a finding as much as what the rule does.
    deciding = [condition for exception in own_exceptions for condition in exception.conditions]
    rules = []
    for path, name in expressions.entries("validations"):
        validation = lookup(document.value, path)
        test = expressions.required((*path, "expression"), "bool")
        message = validation.get("message", "").strip() or f"{name} failed: {' '.join(test.source.split())}"
        rule = Rule(name, test, strongest(actions), message, expressions.inputs_when_asked(test, *deciding))
        rules.append(rule._replace(message_program=expressions.optional((*path, "messageExpression"), "string")))
    annotations = audit_annotations(expressions, [*rules, *mutations])
    if not admits and not scans:
        off = "admission is off" if mutations else "admission and background are both off"
        expressions.warn(("spec", "evaluation"), f"this policy does nothing: {off}")
    expressions.finish()
    description = lookup(metadata, ("annotations", "policies.kyverno.io/description"))
    return Policy(
        name=name_of(document),
        description=description.strip() if type(description) is str else "",
        file=document.file,
        matches=(spec["matchConstraints"],),
        conditions=expressions.conditions,
        condition_inputs=expressions.inputs(),
        variables=expressions.variables,
        rules=tuple(rules),
        ignores_errors=spec.get("failurePolicy") == "Ignore",
        enabled=admits or scans,
        warnings=tuple(expressions.warnings),
        mutations=tuple(mutations),
        format=own_format,
        actions=actions,
        annotations=annotations,
        kyverno=KyvernoTerms(_namespace_of(document), tuple(own_exceptions), _pod_controllers(spec), scans),
    )


def compile_clusters_own(document: Document) -> Policy:
    """A MutatingPolicy that Kyverno runs. What it does to existing objects has no bearing on a new Pod.

    Raises InputError or InputErrors.
    """
    on_admission = with_value(document.value, _ABOUT_EXISTING_OBJECTS["mutateExisting"], None)
    return compile_policy(checked_policy(document._replace(value=on_admission)), (), is_api_servers=True)


def _pod_controllers(spec: Json) -> dict[tuple[str, str], Path]:
    """Kyverno extends a policy to controllers only if it is plainly about all Pods and nothing else."""
    match = spec["matchConstraints"]
    first, *others = match["resourceRules"]
    is_about_pods = (first["apiGroups"], first["apiVersions"], first["resources"]) == ([""], ["v1"], ["pods"])
    is_narrowed = first.get("resourceNames") or match.get("excludeResourceRules")
    if others or not is_about_pods or is_narrowed or any(match.get("objectSelector", {}).values()):
        return {}
    chosen = lookup(spec, ("autogen", "podControllers", "controllers"))
    return {key: path for key, path in _POD_CONTROLLERS.items() if chosen is None or key[1] in chosen}


def compile_exception(document: Document) -> CompiledException:
    """Raises InputErrors."""
    document = checked(document, "kyverno-exception")
    metadata, spec = document.value["metadata"], document.value["spec"]
    expressions = Expressions(document, _OF_THE_REQUEST, checks_fields=False)
    expires = None
    try:
        expires = Timestamp.parse(spec["expiresAt"]).nanos / 10**9 if "expiresAt" in spec else None
    except EvalError:
        expressions.complain(("spec", "expiresAt"), "expiresAt must be a time such as 2027-03-31T00:00:00Z")
    expressions.finish()
    name = "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))
    images, values = tuple(spec.get("images", ())), tuple(spec.get("allowedValues", ()))
    exception = KyvernoException(name, expressions.conditions, images, values, expires)
    return CompiledException(document, exception, [(each["kind"], each["name"]) for each in spec["policyRefs"]])


def notices(documents: Sequence[Document], exceptions: Sequence[CompiledException]) -> Iterator[str]:
    """About the exceptions that have no effect. `documents` are all of Kyverno's, whether or not they have loaded."""
    present = {(each.value["kind"], str(lookup(each.value, ("metadata", "name")))) for each in documents}
    for document, exception, policies in exceptions:
        if exception.has_expired():
            yield str(document.error(("spec", "expiresAt"), f"the exception {exception.name} has expired; remove it"))
        for index, (kind, name) in enumerate(policies):
            if (kind, name) not in present:
                hint = suggestion(name, [other for its_kind, other in present if its_kind == kind])
                problem = f"this exception does nothing for {kind} '{name}', which is in no policy folder{hint}"
                yield str(document.error(("spec", "policyRefs", index), problem))
