"""The API server's part in a write, without one: defaults, mutation, the schema, validation."""

import copy
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from webhook import engine
from webhook.cluster.files import FileCluster
from webhook.cluster.interface import TRAINING_KINDS, Cluster, Resource, identity_of
from webhook.crds import builtin_kinds, validation
from webhook.crds.builtin_kinds import may_be_filled_in
from webhook.crds.catalog import Catalog, Schema, only_crds
from webhook.crds.defaults import with_defaults
from webhook.crds.validation import METADATA
from webhook.deadline import NO_DEADLINE, Deadline
from webhook.engine import Finding, Request
from webhook.engine.attribution import with_causes
from webhook.engine.classify import classified, read_facts
from webhook.engine.verdict import Outcome
from webhook.kinds.model import Provenance
from webhook.kinds.patterns import find
from webhook.kube.errors import CannotJudge, Cause, FieldError
from webhook.manifests.document import Document
from webhook.manifests.reading import read_all
from webhook.offline import applying, upstream_webhooks
from webhook.paths import Json, lookup, starts_with, with_value
from webhook.policy.model import DENY, WARN
from webhook.policy.ruleset import RuleSet
from webhook.text import nearest
from webhook.workload import applied
from webhook.workload.model import Workload, name_of

SCHEMA = "schema"
# No API server is waiting, so this only keeps a runaway policy from hanging the command.
_REVIEW_SECONDS = 60

# Metadata passes through a Go struct, which drops these fields when they are empty.
_DROPPED_WHEN_EMPTY: Json = {"labels": {}, "annotations": {}, "finalizers": [], "ownerReferences": []}
# A policy that restates the CRD finds these too, for the objects that a controller will write.
_SAID_BY_SCHEMA = (Cause.MISSING_FIELD, Cause.DUPLICATE_ITEM)


class ObjectKey(NamedTuple):
    """What identifies an object in a cluster."""

    group: str
    kind: str
    # Empty for a cluster-scoped kind.
    namespace: str
    # Empty for an object that has only a `generateName`.
    name: str


class Stored(NamedTuple):
    """An object in the cluster, and the manifest that was last applied to it."""

    object: Json
    applied: Json


class WriteResult(NamedTuple):
    """What came of one write."""

    request: Request
    # The object after defaults and mutation.
    object: Json
    findings: list[Finding]
    unchecked: list[str]
    # Whether any policy or schema had a say.
    covered: bool

    @property
    def allowed(self) -> bool:
        return all(finding.action != DENY for finding in self.findings)


class Simulator:
    """Stands in for an API server that has traingate's webhook. `cluster` holds the objects that policies can read."""

    def __init__(self, rules: RuleSet, crds: Sequence[str], namespace: str | None, user: Json) -> None:
        self.rules = rules
        self.namespace = namespace or "default"
        self.user = user
        # The API versions and kinds that CRDs among the manifests define. None of them is a slip for a built-in one.
        self.own_kinds: set[tuple[str, str]] = set()
        self._catalog = Catalog(crd for path in crds for crd in only_crds(read_all([path]), path))
        schemas = (self._catalog.find({"apiVersion": r.api_version, "kind": r.kind}) for r in TRAINING_KINDS.values())
        self._schemas = {schema.resource.kind: schema.root for schema in schemas if schema}
        self.cluster = FileCluster(schemas=self._schemas)
        self._deadline: Deadline | None = None

    def populate(self, context: Iterable[Document], manifests: Iterable[Document], live: Cluster | None = None) -> None:
        """Fill the cluster. Runtimes go in last and mutated, since their mutation may depend on the rest.

        One in `context` that came from a cluster stays as it is: it may be older than the policy that would mutate it.
        """
        given = [self.received(document.value) for document in context]
        self.cluster = FileCluster(given, live, self._schemas)
        # The first review lists what all of them read, which in a large cluster takes longer than a review may.
        self._deadline = None if live is None else NO_DEADLINE
        values = [document.value for document in manifests]
        for value in values:
            # JobSets are left out to save time: nothing looks one up, and in a long run they are most of the objects.
            if value["kind"] != "JobSet":
                self.cluster.add(self.received(value))
        for value in (*(value for value in given if not applying.shows_signs_of_a_cluster(value)), *values):
            if (kind := self.rules.kinds.find(self.resource(value))) and kind.is_template:
                self.cluster.add(self.store(value).object)

    def with_manifests(self, manifests: Sequence[Json]) -> "Simulator":
        """A simulator in whose cluster these replace the objects of the same names."""
        other = copy.copy(self)
        other.cluster = self.cluster.copy()
        for manifest in manifests:
            other.cluster.add(self.received(manifest), is_certain=True)
        for manifest in manifests:
            if (kind := self.rules.kinds.find(self.resource(manifest))) and kind.is_template:
                other.cluster.add(other.store(manifest).object)
        return other

    def assumptions(self, context: Iterable[Document]) -> list[str]:
        """Names each runtime that policies have changed, although the cluster may hold it as it was written."""
        notices = []
        for value in (document.value for document in context):
            kind = self.rules.kinds.find(self.resource(value))
            if kind is None or not kind.is_template or applying.shows_signs_of_a_cluster(value):
                continue
            if applied.read(self.store(value).object).mutations:
                notices.append(
                    f"{value['kind']} '{self.key(value).name}' in --context is mutated as if it were applied now; "
                    "if the cluster has it from before these policies, give it as `kubectl get -o yaml` prints it"
                )
        return notices

    def schema(self, manifest: Json) -> Schema | None:
        return self._catalog.find(manifest)

    def resource(self, manifest: Json) -> Resource:
        schema = self._catalog.find(manifest)
        if schema is not None:
            return schema.resource
        if (kind := self.rules.kinds.of(manifest)) and kind.provenance is not Provenance.ALWAYS_ON:
            return kind.resource._replace(versions=(manifest["apiVersion"].rpartition("/")[2],))
        return builtin_kinds.guess_resource(manifest)

    def key(self, manifest: Json) -> ObjectKey:
        resource = self.resource(manifest)
        namespace = _text_in_metadata(manifest, "namespace") or self.namespace
        if not resource.namespaced:
            namespace = ""
        return ObjectKey(resource.group, resource.kind, namespace, _text_in_metadata(manifest, "name"))

    def received(self, manifest: Json) -> Json:
        """The manifest as a webhook gets it: with its namespace, and with the defaults of its schema."""
        metadata = manifest.get("metadata") or {}
        if type(metadata) is dict:
            manifest = manifest | {"metadata": self._received_metadata(metadata, self.resource(manifest))}
        schema = self._catalog.find(manifest)
        if schema is None:
            return builtin_kinds.with_builtin_defaults(manifest)
        defaulted: Json = with_defaults(manifest, schema.root)
        return defaulted

    def _received_metadata(self, metadata: Json, resource: Resource) -> Json:
        kept = {key: value for key, value in metadata.items() if (key, value) not in _DROPPED_WHEN_EMPTY.items()}
        namespace = metadata.get("namespace") or self.namespace
        if not resource.namespaced:
            namespace = None
        received: Json = with_value(with_defaults(kept, METADATA), ("namespace",), namespace)
        return received

    def request(self, manifest: Json, old: Json | None = None, user: Json | None = None) -> Request:
        key = self.key(manifest)
        operation = "CREATE" if old is None else "UPDATE"
        resource, user, received = self.resource(manifest), user or self.user, self.received(manifest)
        return Request(
            operation,
            resource,
            key.namespace,
            key.name,
            user,
            received,
            old,
            deadline=self._deadline or Deadline(_REVIEW_SECONDS),
        )

    def store(self, manifest: Json) -> Stored:
        """The manifest as the cluster would have stored it, even if a policy denies it today.

        Unless it came from an API server it is mutated as a creation, which replaces the counts in any record it has.
        """
        if applying.has_uid_or_resource_version(manifest):
            return Stored(self.received(manifest), applying.last_applied(manifest) or manifest)
        request = self.request(manifest)
        if schema := self._catalog.find(manifest):
            request = request._replace(object=upstream_webhooks.with_stored_values(request.object or {}, schema))
        return Stored(engine.mutate(request, self.rules, self.cluster).object or manifest, manifest)

    def apply(self, manifest: Json, stored: Stored | None) -> WriteResult:
        """The outcome of `kubectl apply`, which creates the object if none is `stored`."""
        if stored is None:
            return self.write(manifest)
        return self.write(applying.apply(manifest, stored.object, stored.applied), stored.object)

    def write(self, manifest: Json, old: Json | None = None, user: Json | None = None) -> WriteResult:
        """The outcome of a create, or of an update if there is an `old` object."""
        request = self.request(manifest, old, user)
        schema = self._catalog.find(manifest)
        is_own_kind = (manifest["apiVersion"], manifest["kind"]) in self.own_kinds
        if schema is None and not is_own_kind and (meant := self._probably_meant(manifest)):
            choices = " or ".join(f"apiVersion {resource.api_version} with kind {resource.kind}" for resource in meant)
            finding = Finding(SCHEMA, "api-version", DENY, f"no such kind is served; use {choices}").at(("apiVersion",))
            return WriteResult(request, manifest, [finding], unchecked=[], covered=True)
        verdict = engine.review(request, self.rules, self.cluster)
        result = verdict.object or manifest
        findings = verdict.findings
        if schema is None:
            covered = bool(verdict.evaluated or findings or verdict.unchecked)
            findings, unchecked = _without_want_of_defaults(findings, manifest)
            findings = self._unknown_fields(manifest, old) + findings
            return WriteResult(request, result, findings, unchecked + verdict.unchecked, covered)
        if result is not request.object:
            result = with_defaults(result, schema.root)
        problems, unchecked = validation.validate(_with_generated_name(result), old, schema)
        # Few objects need upstream's repairs, and the outcome must show the object without them.
        if problems and (repaired := _repaired_by_upstream(request, schema)):
            verdict = engine.review(repaired, self.rules, self.cluster)
            findings = verdict.findings
            judged = with_defaults(verdict.object or repaired.object, schema.root)
            problems, unchecked = validation.validate(_with_generated_name(judged), repaired.old, schema)
        if any(problem.cause.blocks_cel_rules for problem in problems):
            # Rules trip over what the schema has already explained better.
            sound = [f for f in findings if f.outcome not in (Outcome.ERROR, Outcome.MALFORMED)]
            if len(sound) < len(findings):
                unchecked.append("some policies cannot be evaluated until the schema findings are fixed")
            findings = sound
        if problems and schema.is_builtin:
            restating = {policy.name for policy in self.rules.policies if policy.restates_crd_rules}
            denials = [finding for finding in findings if finding.action == DENY and finding.policy in restating]
            problems = [problem for problem in problems if not _is_restated(problem, denials)]
            told = {problem.path for problem in problems if problem.cause in _SAID_BY_SCHEMA}
            findings = [finding for finding in findings if finding.policy not in restating or finding.path not in told]
        schema_findings = [_as_finding(problem) for problem in problems]
        if problems and old is None and applied.read(result).mutations:
            schema_findings = self._with_causes(schema_findings, request._replace(object=result), schema)
        return WriteResult(request, result, schema_findings + findings, unchecked + verdict.unchecked, covered=True)

    def _unknown_fields(self, manifest: Json, old: Json | None) -> list[Finding]:
        """Those in the pod templates of a built-in kind that has no schema. What a cluster has stored, it knows."""
        kind = self.rules.kinds.of(manifest)
        if kind is None or kind.provenance is not Provenance.OPTIONAL:
            return []
        templates = (found for source in kind.pod_sets for found in find(manifest, (*source.each, *source.template)))
        problems = (
            problem for path, value in templates for problem in validation.unknown_fields_in_template(value, path)
        )
        findings = [_as_finding(problem) for problem in problems if lookup(old, problem.path) is None]
        # No CRD could tell us of the fields that a newer Kubernetes has given its own kinds.
        is_custom = "." in kind.resource.group
        return findings if is_custom else [finding._replace(action=WARN) for finding in findings]

    def _with_causes(self, findings: list[Finding], mutated: Request, schema: Schema) -> list[Finding]:
        def judge(version: Workload, _: object) -> tuple[list[Finding], Json]:
            manifest = _with_generated_name(with_defaults(version.manifest, schema.root))
            return list(map(_as_finding, validation.validate(manifest, None, schema).problems)), manifest

        try:
            facts, report = read_facts(mutated, self.rules, self.cluster)
            facts = classified(facts, self.rules, report)
        except CannotJudge:
            return findings
        workload = facts.workload
        return with_causes(findings, workload.manifest, workload, facts, judge) if workload else findings

    def _probably_meant(self, manifest: Json) -> list[Resource]:
        """A misspelt kind would otherwise be skipped. A group has kinds that we do not know, so it must be close."""
        if (meant := self._catalog.probably_meant(manifest)) or self.rules.kinds.of(manifest):
            return meant
        group, name = identity_of(manifest)
        in_group = {kind.name.lower(): kind.resource for kind in self.rules.kinds if kind.resource.group == group}
        close = nearest(unicodedata.normalize("NFKC", name).lower(), in_group, cutoff=0.8)
        return [in_group[close]] if close else []


def kinds_defined_by(documents: Iterable[Document]) -> set[tuple[str, str]]:
    """The API version and the kind of all that the CRDs among the documents define."""
    specs = [each.value.get("spec") for each in documents if each.value["kind"] == "CustomResourceDefinition"]
    return {
        (f"{spec.get('group')}/{lookup(version, ('name',))}", str(lookup(spec, ("names", "kind"))))
        for spec in specs
        if type(versions := lookup(spec, ("versions",))) is list
        for version in versions
    }


def _text_in_metadata(manifest: Json, field: str) -> str:
    """A value of the wrong type counts as absent here. The schema reports it."""
    value = lookup(manifest, ("metadata", field))
    return value if type(value) is str else ""


def _without_want_of_defaults(findings: list[Finding], manifest: Json) -> tuple[list[Finding], list[str]]:
    """The findings that stand, and as unchecked the rules that failed on a field which a cluster may fill in."""
    standing, unchecked = [], []
    for finding in findings:
        missing = finding.missing_key
        inputs = finding.inputs
        is_in_metadata = inputs.reads_metadata and not (inputs.reads_spec or inputs.needs_runtime)
        if missing and may_be_filled_in(manifest, missing, is_in_metadata):
            unchecked.append(
                f"{finding.policy} reads '{missing}', which is not set here, but which a cluster may fill in for a "
                f"{manifest['kind']}; set it, or for a custom kind give its CRD with --crds"
            )
        else:
            standing.append(finding)
    return standing, list(dict.fromkeys(unchecked))


def _as_finding(problem: FieldError) -> Finding:
    action = WARN if problem.cause is Cause.OVERFLOW else DENY
    return Finding(SCHEMA, problem.cause.value, action, problem.message).at(problem.path)


def _repaired_by_upstream(request: Request, schema: Schema) -> Request | None:
    """The request as it reaches our webhook, which runs after upstream's. None if they change nothing."""
    manifest, old = upstream_webhooks.as_left_by_webhooks(request.object or {}, request.old, schema)
    if manifest is request.object and old is request.old:
        return None
    return request._replace(object=manifest, old=old)


def _with_generated_name(manifest: Json) -> Json:
    """The API server turns `generateName` into a name before it validates."""
    name = name_of(manifest)
    if not name or name == lookup(manifest, ("metadata", "name")):
        return manifest
    named: Json = with_value(manifest, ("metadata", "name"), name)
    return named


def _is_restated(problem: FieldError, denials: list[Finding]) -> bool:
    """The built-in policies repeat most of the CRDs' CEL rules, and name the leaf and the remedy."""
    place = problem.path or ("metadata", "name")
    return problem.cause is Cause.CEL_RULE and any(starts_with(denial.path, place) for denial in denials)
