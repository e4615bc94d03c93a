"""The `tests.yaml` beside a policy, and the warnings of policies whether or not they have tests."""

import json
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from webhook import engine
from webhook.cluster.files import FileCluster
from webhook.cluster.interface import PODS, Cluster
from webhook.engine import Finding, Request, Verdict
from webhook.engine.classify import read_facts
from webhook.engine.stored import user_info
from webhook.kinds.loading import optional_resources, switched_on
from webhook.kinds.model import Kind, Provenance
from webhook.manifests import reading
from webhook.manifests.document import Document, InputError
from webhook.manifests.files import find_visible_files
from webhook.offline.simulator import Simulator
from webhook.paths import Json, Path, by_index, lookup, parse_path, with_value
from webhook.policy import kind_names, loading, standard
from webhook.policy.checking import checked
from webhook.policy.config import read_config
from webhook.policy.config_files import TESTS_FILE
from webhook.policy.field_check import mistake_in_path
from webhook.policy.loading import Sources, load
from webhook.policy.matching import Route
from webhook.policy.model import ALL_KINDS, ANY_NAMESPACE, Policy
from webhook.policy.ruleset import RuleSet
from webhook.text import suggestion
from webhook.trainjob.model import runtime_problem

# A suite may give these keys once for all of its cases.
_SHARED = ("params", "config", "context", "user", "permissions")
_NULL_IS_A_VALUE = ("params", "object", "oldObject", "set", "setOld", "result", "findings", "fixtures")


class Case(NamedTuple):
    suite: Document
    position: int
    # The case's own keys, and the suite's shared ones where it has none of its own.
    fields: Json

    @property
    def path(self) -> Path:
        return "cases", self.position

    def place_of(self, key: str) -> Path:
        """Where `key` is written: in the case, or else in the suite."""
        return (*self.path, key) if lookup(self.suite.value, (*self.path, key)) is not None else (key,)

    def manifest(self, key: str, edits_key: str) -> Json | None:
        """The object under `key`, with the edits that are listed under `edits_key`."""
        if self.fields.get(key) is None:
            return None
        value: Json = self.fields[key]
        for text, edit in self.fields.get(edits_key, {}).items():
            if (path := by_index(value, parse_path(text))) is None or not path:
                raise self.suite.error((*self.path, edits_key, text), f"{key} has no list item on the way to {text}")
            value = with_value(value, path, edit)
        return self.checked_object(value, (*self.path, key))

    def checked_object(self, value: Json, path: Path) -> Json:
        if not all(value.get(key) and type(value[key]) is str for key in ("apiVersion", "kind")):
            raise self.suite.error(path, "this object needs apiVersion and kind")
        return value


def read_cases(file: str) -> list[Case]:
    documents = reading.read_file(file)
    if len(documents) != 1:
        raise InputError(f"expected one document with `cases`, found {len(documents)}", file)
    suite = checked(documents[0], "tests", _NULL_IS_A_VALUE)
    shared = {key: suite.value[key] for key in _SHARED if key in suite.value}
    return [Case(suite, index, shared | case) for index, case in enumerate(suite.value["cases"])]


class UnderTest(NamedTuple):
    # They are switched on.
    policies: list[Policy]
    # The kinds that are described beside them.
    own_kinds: list[Kind]


def policies_beside(file: str, name: str | None) -> UnderTest:
    folder = os.path.dirname(file) or "."
    files = find_visible_files(folder).files
    neighbours = [path for path in files if os.path.samefile(os.path.dirname(path) or ".", folder)]
    policy_files = [path for path in neighbours if os.path.basename(path) != TESTS_FILE]
    rules = load(Sources(policy_files, None, False))
    policies = rules.every_policy
    chosen = [policy._replace(enabled=True) for policy in policies if name in (None, policy.name, policy.own_name)]
    if not chosen:
        hint = suggestion(name, [policy.name for policy in policies]) if name else "; put the policy in the same folder"
        raise InputError(f"there is no policy to test{hint}", file)
    return UnderTest(chosen, [kind for kind in rules.kinds if kind.provenance is Provenance.USERS_OWN])


class _CaseCluster(FileCluster):
    """A cluster in which the user may do only what the case lists, such as `get secrets hub`."""

    def __init__(self, objects: list[Json], permissions: list[str] | None) -> None:
        super().__init__(objects)
        self._permissions = permissions

    def authorize(self, spec: Json, deadline: float) -> Json:
        if self._permissions is None:
            return super().authorize(spec, deadline)
        asked = spec.get("resourceAttributes") or spec["nonResourceAttributes"]
        words = [asked[key] for key in ("verb", "resource", "path", "name") if asked.get(key)]
        return {"allowed": " ".join(words) in self._permissions}


def _rules(case: Case, under_test: UnderTest) -> RuleSet:
    policies, own_kinds = under_test
    value = {"apiVersion": "traingate.dev/v1alpha1", "kind": "Config"} | case.fields.get("config", {})
    if "params" in case.fields:
        if len({policy.name for policy in policies}) > 1:
            raise case.suite.error(case.place_of("params"), "the folder has several policies; name one with `policy`")
        value = with_value(value, ("policies", policies[0].name, "params"), case.fields["params"])
    place = case.place_of("config" if "config" in case.fields else "params")
    by_name = {policy.name: policy for policy in policies}
    document = Document(value, case.suite.source, place)
    config = read_config(document, by_name)
    kind_names.check_config(document, own_kinds)
    names = config.workload_kinds if "workloadKinds" in value else _kinds_named_by(policies)
    return RuleSet(policies, switched_on(names, own_kinds), config)


def _kinds_named_by(policies: list[Policy]) -> list[str]:
    """Unless a case says which kinds are on, they are those that its policies are for."""
    names = [name for policy in policies for name in policy.kinds]
    return [resource.full_name for resource in optional_resources()] if ALL_KINDS in names else names


class CaseResult(NamedTuple):
    # How the verdict differs from what the case expects.
    failures: list[str]
    # Why, for each part of the policy that could not be evaluated.
    unchecked: list[str]
    # What the case does not test although it seems to. It is still a fair test of the rest.
    warnings: list[str]


def run(case: Case, under_test: UnderTest) -> CaseResult:
    fields = case.fields
    manifest = case.manifest("object", "set") or {}
    old = case.manifest("oldObject", "setOld")
    # An object that names no namespace is meant to be in that of a NamespacedPolicy under test.
    namespace = next((own.namespace for own in under_test.policies if own.namespace not in ("", ANY_NAMESPACE)), None)
    simulator = Simulator(_rules(case, under_test), (), namespace, user_info(fields.get("user")))
    context = [
        simulator.received(case.checked_object(item, case.place_of("context"))) for item in fields.get("context", ())
    ]
    request = simulator.request(manifest, old and simulator.received(old))
    cluster = _CaseCluster(context, fields.get("permissions"))
    verdict = engine.review(request, simulator.rules, cluster)
    warnings = list(_mistakes_in_result(case, manifest, verdict.object or manifest))
    if (
        verdict.unchecked
        and not fields.get("unchecked")
        and _lacks_only_the_jobset(verdict, request, simulator, cluster)
    ):
        remedy = "add it to the case's `context`, or expect this with `unchecked: true`"
        problems = [f"this case leaves part of the policy unchecked: {why}; {remedy}" for why in verdict.unchecked]
        warnings += [str(case.suite.error(case.path, problem)) for problem in problems]
        return CaseResult(list(_failures(fields, verdict._replace(unchecked=[]))), [], warnings)
    return CaseResult(list(_failures(fields, verdict)), verdict.unchecked, warnings)


def _mistakes_in_result(case: Case, submitted: Json, mutated: Json) -> Iterator[str]:
    """Nothing stands at a misspelt path, so a case that expects `null` there would pass whatever the policy does."""
    for text, expected in case.fields.get("result", {}).items():
        path = parse_path(text)
        if expected is None and lookup(submitted, path) is None and (mistake := mistake_in_path(mutated, path)):
            yield str(case.suite.error((*case.path, "result", text), f"{mistake}"))


def _lacks_only_the_jobset(verdict: Verdict, request: Request, simulator: Simulator, cluster: Cluster) -> bool:
    """Whether each rule ran on a TrainJob itself, and only what happens to its JobSet needs the missing runtime."""
    policies = simulator.rules.every_policy
    is_about_pods = simulator.rules.mentions(Route(PODS, "CREATE"))
    if is_about_pods or any(rule.inputs.needs_runtime for policy in policies for rule in policy.rules):
        return False
    workload = read_facts(request, simulator.rules, cluster)[0].workload
    problem = workload and runtime_problem(workload)
    return bool(problem) and all(reason.startswith(str(problem)) for reason in verdict.unchecked)


def _failures(fields: Json, verdict: Verdict) -> Iterator[str]:
    if not verdict.evaluated and not verdict.findings:
        yield "no rule was evaluated; check the kind, the operation (oldObject makes an update) and matchConditions"
    if verdict.unchecked and not fields.get("unchecked"):
        yield f"unchecked: {'; '.join(verdict.unchecked)}"
        yield "give the case what it lacks under `context` or `permissions`, or expect this with `unchecked: true`"
    elif fields.get("unchecked") and not verdict.unchecked:
        yield "the case has `unchecked: true`, but everything was checked; remove that"
    remaining = list(verdict.findings)
    for expected in fields.get("findings", ()):
        match = next((finding for finding in remaining if _is_as_expected(finding, expected)), None)
        if match is None:
            yield "missing:    " + ", ".join(f"{key}: {value}" for key, value in expected.items())
        else:
            remaining.remove(match)
    yield from (f"unexpected: {_describe(finding)}" for finding in remaining)
    for text, expected in fields.get("result", {}).items():
        if (actual := lookup(verdict.object, parse_path(text))) != expected or type(actual) is not type(expected):
            yield f"{text} is {_as_text(actual)}, not {_as_text(expected)}"


def _as_text(value: object) -> str:
    return "absent" if value is None else json.dumps(value, ensure_ascii=False)


def _is_as_expected(finding: Finding, expected: Json) -> bool:
    return all(getattr(finding, key) == value for key, value in expected.items())


def _describe(finding: Finding) -> str:
    field = finding.field or "absent"
    return f"rule: {finding.rule}, action: {finding.action}, field: {field}, message: {finding.message}"


_POLICY_ENDINGS = ("Policy", "PolicyBinding")
_KIND_LINE = re.compile(r"""\bkind["']?\s*:\s*["']?(Namespaced|Validating|ValidatingAdmission)?Policy\b""")


def policy_folders(path: str) -> list[list[str]]:
    """The policy files of each folder. A repository also has manifests, charts and Configs, which are left out."""
    folders: dict[str, list[str]] = {}
    descriptions: dict[str, list[str]] = {}
    for file in find_visible_files(path).files:
        kinds = _acting_kinds(file) if os.path.basename(file) != TESTS_FILE else []
        if any(kind.endswith(_POLICY_ENDINGS) for kind in kinds):
            folders.setdefault(os.path.dirname(file), []).append(file)
        elif "WorkloadKind" in kinds:
            descriptions.setdefault(os.path.dirname(file), []).append(file)
    return [files + descriptions.get(folder, []) for folder, files in folders.items()]


def _acting_kinds(file: str) -> list[str]:
    try:
        documents = _objects_in(file)
    except InputError:
        # A chart's template does not parse either. If this is a policy, loading it gives the error.
        return ["Policy"] if _KIND_LINE.search(reading.decode(reading.read_bytes(file))) else []
    return [document.value["kind"] for document in documents if loading.is_meant_to_act(document.value, [])]


def _objects_in(file: str) -> list[Document]:
    objects = [document for document in reading.read_file(file) if loading.is_object(document.value)]
    return [item for document in objects for item in reading.unwrap(document)]


def warnings_of(files: list[str]) -> list[str]:
    """Raises InputErrors if the files do not load."""
    policies = list(load(Sources(files, None, False)).policies)
    # A library leaves the bindings to its users, and a policy without one is in no RuleSet.
    bound = {policy.name for policy in policies}
    for file in files:
        for document in _objects_in(file):
            value = document.value
            if value["kind"] in standard.ADMISSION_KINDS and value["metadata"]["name"] not in bound:
                policies.append(standard.compile_admission_policy(document))
    return [warning for policy in policies for warning in policy.warnings]
