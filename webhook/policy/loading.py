"""Reads policy folders and a Config file into a RuleSet, and reports all their mistakes at once."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from webhook.kinds.loading import optional_resources, switched_on
from webhook.kinds.model import Kind, Kinds
from webhook.manifests import reading
from webhook.manifests.document import Document, InputError, InputErrors
from webhook.manifests.files import KUSTOMIZATION_FILES, NotRead, find_files, find_visible_files
from webhook.manifests.recognising import is_manifest
from webhook.paths import Json, lookup
from webhook.policy import kind_names, kyverno, standard, tenants
from webhook.policy.checking import checked
from webhook.policy.config import Config, read_config
from webhook.policy.config_files import TESTS_FILE, ConfigFile, RuleFile, digest_of, read_config_file
from webhook.policy.model import Policy
from webhook.policy.native import compile_policy
from webhook.policy.own_kinds import compile_kind
from webhook.policy.ruleset import RuleSet
from webhook.text import plural, suggestion

# Libraries keep other files beside their policies: kustomizations, tests, samples and CRDs. Those are ignored.

# Whoever supplies an object of these groups expects it to judge or change something.
_POLICY_GROUPS = frozenset(
    {"traingate.dev", "admissionregistration.k8s.io", "kyverno.io", "policies.kyverno.io", "policies.kubewarden.io"}
    | {"templates.gatekeeper.sh", "constraints.gatekeeper.sh", "mutations.gatekeeper.sh"}
)
# A document with one of these is a policy, or what is left of one, even if it says neither its kind nor its version.
_POLICY_KEYS = frozenset({"spec", "validations", "mutations"})
_MAX_NAMES = 5


def is_object(value: object) -> bool:
    """Whether a document was meant as a Kubernetes object. If it is a broken one, that is an error."""
    if is_manifest(value):
        return True
    return type(value) is dict and (not _POLICY_KEYS.isdisjoint(value) or is_meant_to_act(value, []))


def is_meant_to_act(value: Json, param_kinds: list[Json]) -> bool:
    """Whether it is a policy of any engine, or a misspelt one, or a param in another version than its policy names."""
    group, kind = str(value.get("apiVersion")).partition("/")[0], str(value.get("kind"))
    is_named_like_a_policy = kind.endswith(("Policy", "PolicyBinding")) and not kind.endswith("NetworkPolicy")
    return group in _POLICY_GROUPS or is_named_like_a_policy or any(kind == param["kind"] for param in param_kinds)


def notices(passed_over: list[Document]) -> list[str]:
    files = sorted({document.file for document in passed_over})
    named = ", ".join(files[:_MAX_NAMES]) + (f" and {len(files) - _MAX_NAMES} more" if len(files) > _MAX_NAMES else "")
    notice = f"skipped documents that are not policies, bindings or params in {plural(len(files), 'file')}: {named}"
    if any(os.path.basename(file) in KUSTOMIZATION_FILES for file in files):
        notice += "; policies are loaded as they are written, not as a kustomization would build them"
    return [notice]


_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# The folder is inside the package in a wheel, and beside it in a checkout.
BUILTIN_FOLDER = os.path.join(
    _PACKAGE if os.path.isdir(f"{_PACKAGE}/policies") else os.path.dirname(_PACKAGE), "policies"
)

_POLICY = ("traingate.dev", "Policy")
_NAMESPACED_POLICY = ("traingate.dev", tenants.KIND)
_WORKLOAD_KIND = ("traingate.dev", "WorkloadKind")
_KUBERNETES_OWN = [
    resource.identity for kind in standard.ADMISSION_KINDS.values() for resource in (kind.policies, kind.bindings)
]
_KYVERNO_GROUPS = ("policies.kyverno.io", "kyverno.io")
_KIND_OF_A_POLICY = re.compile(r"""\bkind["']?\s*:\s*["']?(\w*Policy(Binding|Exception)?|WorkloadKind)\b""")


class PolicyErrors(InputErrors):
    """The mistakes in a set of policies, and the notices that its author should see beside them."""

    def __init__(self, errors: list[InputError], notices: list[str]) -> None:
        super().__init__(errors)
        self.notices = notices


class Sources(NamedTuple):
    """The files and folders of policies, the Config file, and whether the built-in policies are loaded too."""

    policies: Sequence[str] = ()
    config: str | None = None
    builtin: bool = True
    # Whether a cluster's policies will be added to these, so that Config may name some that are in no file.
    cluster: bool = False
    # These were read from a cluster. The first takes the place of `config`.
    config_text: RuleFile | None = None
    policy_texts: Sequence[RuleFile] = ()

    def policy_files(self) -> list[str]:
        """Each policy file once. A tests.yaml or the Config file is left out if it merely lies in a policy folder."""
        files: dict[str, str] = {}
        for path in self.policies:
            for file in find_visible_files(path).require_whole():
                if file == path or os.path.basename(file) != TESTS_FILE:
                    files.setdefault(os.path.realpath(file), file)
        if self.config and self.config not in self.policies:
            files.pop(os.path.realpath(self.config), None)
        return list(files.values())

    def hidden_policies(self) -> list[NotRead]:
        """The files in policy folders that would be loaded if they were not hidden."""
        hidden = {file for path in self.policies for file in find_files(path).hidden if _holds_policy(file)}
        loaded = set(map(os.path.realpath, self.policy_files())) if hidden else set()
        return [NotRead(file, "a hidden policy") for file in sorted(hidden) if os.path.realpath(file) not in loaded]


def _holds_policy(file: str) -> bool:
    try:
        return bool(_KIND_OF_A_POLICY.search(reading.decode(reading.read_bytes(file))))
    except InputError:
        return False


@functools.cache
def builtin_policies() -> list[Policy]:
    # The test suite checks these against their schema, and the fields that they read, so that no user has to.
    files = Sources([BUILTIN_FOLDER]).policy_files()
    return [compile_policy(document, is_builtin=True) for file in files for document in reading.read_file(file)]


def load(sources: Sources) -> RuleSet:
    """Raises InputErrors, with every mistake found."""
    loader = _Loader(builtin_policies() if sources.builtin else [])
    config_file = None
    with loader.gathering():
        if given := sources.config_text or sources.config:
            config_file = loader.read_config_file(given)
    with loader.gathering():
        files: list[str | RuleFile] = [*sources.policy_files(), *sources.policy_texts]
        for file in files:
            with loader.gathering():
                loader.read(file)
        for path in sources.policies:
            if not find_visible_files(path).files:
                loader.notices.append(f"{path}: holds no .yaml, .yml or .json file, so no policy was loaded from it")
        if hidden := [file for file, _ in sources.hidden_policies()]:
            others = f" or {len(hidden) - 1} more like it" if hidden[1:] else ""
            loader.notices.append(f"{hidden[0]}: is hidden, so no policy was loaded from it{others}; name it with -p")
    loader.compile()
    loader.notices += dict.fromkeys(warning for policy in loader.policies for warning in policy.warnings)
    loader.report_passed_over()
    config = None
    if config_file and not loader.errors:
        with loader.gathering():
            config = loader.read_config(config_file.config, sources.cluster or config_file.expects_more)
    if loader.errors:
        raise PolicyErrors(loader.errors, loader.notices)
    kinds = switched_on(config.workload_kinds if config else (), loader.own_kinds)
    loader.report_idle_policies(kinds)
    return RuleSet(loader.policies, kinds, config, loader.notices, digest=digest_of(loader.contents))


def _kind(document: Document) -> tuple[str, str]:
    return document.value["apiVersion"].rpartition("/")[0], document.value["kind"]


def _name(document: Document) -> str:
    name: str = document.value["metadata"]["name"]
    return name


class _Loader:
    def __init__(self, builtin: list[Policy]) -> None:
        self.policies = list(builtin)
        self.own_kinds: list[Kind] = []
        self.errors: list[InputError] = []
        self.notices: list[str] = []
        self.contents: list[bytes] = []
        self._documents: list[Document] = []
        self._passed_over: list[Document] = []
        # The file that each of the user's own policies is in, by the policy's name.
        self._files: dict[str, str] = {}

    @contextlib.contextmanager
    def gathering(self) -> Iterator[None]:
        """A mistake ends the block and goes into `errors`, so that loading goes on and finds the others."""
        try:
            yield
        except InputError as error:
            self.errors.append(error)
        except InputErrors as several:
            self.errors += several.errors

    def _read(self, file: str | RuleFile) -> tuple[str, list[Document]]:
        if isinstance(file, str):
            file = RuleFile(reading.display_name(file), reading.read_bytes(file))
        self.contents.append(file.content)
        documents = file.documents()
        for document in documents:
            self.notices += [f"{file.name}:{remark.line}: {remark.message}" for remark in document.remarks]
        return file.name, documents

    def read(self, file: str | RuleFile) -> None:
        name, documents = self._read(file)
        if not self.add(documents):
            self.notices.append(f"{name}: is empty, so no policy was loaded from it")

    def add(self, documents: Sequence[Document]) -> bool:
        """Whether there was anything in them."""
        others = [document for document in documents if not is_object(document.value)]
        self._passed_over += others
        objects = [document for document in documents if is_object(document.value)]
        items = [item for document in objects for item in reading.unwrap(document)]
        self._documents += items
        return bool(items or others)

    def read_config_file(self, file: str | RuleFile) -> ConfigFile:
        """It comes first, since the chart's values also say which policies there are."""
        name, documents = self._read(file)
        config_file = read_config_file(documents, name)
        if not config_file.has_builtin:
            self.policies = []
        self.add(config_file.policies)
        self.notices += config_file.notices
        return config_file

    def _checked(self, kind: tuple[str, str], schema: str) -> Iterator[Document]:
        for document in self._documents:
            if _kind(document) == kind:
                with self.gathering():
                    yield checked(document, schema)

    def _reserve_name(self, document: Document, name: str = "") -> None:
        name = name or _name(document)
        if tenants.is_tenants(document):
            name = tenants.qualified_name(tenants.namespace_of(document), name)
        if name in self._files:
            problem = f"'{name}' is already a policy in {self._files[name]}; choose another name"
            raise document.error(("metadata", "name"), problem)
        self._files[name] = document.file
        # A release may add a built-in policy under a name that a user has taken, and that must not break their set-up.
        if any(policy.name == name for policy in self.policies):
            self.policies = [policy for policy in self.policies if policy.name != name]
            notice = f"'{name}' is already a built-in policy, and yours replaces it; to keep both, rename yours"
            self.notices.append(str(document.error(("metadata", "name"), notice)))

    def _compile_kinds(self) -> None:
        files: dict[str, str] = {}
        for document in self._checked(_WORKLOAD_KIND, "workload-kind"):
            with self.gathering():
                kind = compile_kind(document)
                if any(other.resource.identity == kind.resource.identity for other in self.own_kinds):
                    problem = f"{kind.name} is already described in {files[kind.name]}; keep one description"
                    raise document.error(("spec", "kind"), problem)
                if any(resource.identity == kind.resource.identity for resource in optional_resources()):
                    notice = f"{kind.name} has a built-in description, and yours replaces it"
                    self.notices.append(str(document.error(("spec", "kind"), notice)))
                files[kind.name] = document.file
                self.own_kinds.append(kind)

    def report_idle_policies(self, kinds: Kinds) -> None:
        for policy in self.policies:
            self.notices += kind_names.idle_warnings(policy, kinds)

    def compile(self) -> None:
        self._compile_kinds()
        # A kind whose description has a mistake is not also reported as unknown.
        are_kinds_known = not self.errors
        for document in (*self._checked(_POLICY, "policy"), *self._checked(_NAMESPACED_POLICY, "policy")):
            if are_kinds_known:
                self.errors += kind_names.policy_errors(document, self.own_kinds)
            with self.gathering():
                self._reserve_name(document)
                if tenants.is_tenants(document):
                    tenants.check_size(document)
                self.policies.append(compile_policy(document))
        if of_kyverno := [document for document in self._documents if _kind(document)[0] in _KYVERNO_GROUPS]:
            self._compile_kyverno(of_kyverno)
        admission_policies = {
            kind: sorted(self._checked(kind.policies.identity, kind.policy_schema), key=_name)
            for kind in standard.ADMISSION_KINDS.values()
        }
        specs = [document.value["spec"] for own in admission_policies.values() for document in own]
        params = self._params([spec["paramKind"] for spec in specs if "paramKind" in spec])
        for kind, documents in admission_policies.items():
            self._compile_admission_policies(kind, documents, params)

    def _compile_admission_policies(
        self, kind: standard.AdmissionKind, documents: list[Document], params: list[Json]
    ) -> None:
        bindings = sorted(self._checked(kind.bindings.identity, kind.binding_schema), key=_name)
        for document in documents:
            with self.gathering():
                self._reserve_name(document)
                self._bind(document, bindings, params)
        names = [_name(document) for document in documents]
        for binding in bindings:
            if (name := binding.value["spec"]["policyName"]) not in names:
                problem = f"this binding does nothing: no {kind.policies.kind} is named '{name}'"
                self.notices.append(str(binding.error(("spec", "policyName"), problem + suggestion(name, names))))

    def _compile_kyverno(self, documents: list[Document]) -> None:
        policies, exceptions = [], []
        for document in documents:
            with self.gathering():
                if kyverno.is_exception(document):
                    exceptions.append(kyverno.compile_exception(document))
                else:
                    policies.append(kyverno.checked_policy(document))
        for document in sorted(policies, key=kyverno.name_of):
            with self.gathering():
                self._reserve_name(document, kyverno.name_of(document))
                self.policies.append(kyverno.compile_policy(document, exceptions))
        self.notices += kyverno.notices(documents, exceptions)

    def report_passed_over(self) -> None:
        if not self._passed_over:
            return
        self.notices += notices(self._passed_over)
        if not self._files and not self.own_kinds and not self.errors:
            problem = "this is not a policy, and --policies gave no other; check the path"
            self.errors.append(self._passed_over[0].error((), problem))

    def _bind(self, document: Document, bindings: list[Document], params: list[Json]) -> None:
        policy = standard.compile_admission_policy(document)
        own = [binding for binding in bindings if binding.value["spec"]["policyName"] == policy.name]
        if not own:
            problem = f"{policy.format.value} '{policy.name}' does nothing: it has no binding; add one"
            self.notices += [str(document.error((), problem)), *policy.warnings]
        param_kind = document.value["spec"].get("paramKind")
        self.policies += [standard.bind(policy, param_kind, binding, params) for binding in own]

    def _params(self, kinds: list[Json]) -> list[Json]:
        """The params and their CRDs. Any other object is passed over, unless it is a policy that cannot run."""
        params = []
        for document in self._documents:
            value = document.value
            if _kind(document) in (_POLICY, _NAMESPACED_POLICY, _WORKLOAD_KIND, *_KUBERNETES_OWN):
                continue
            if _kind(document)[0] in _KYVERNO_GROUPS:
                continue
            is_used = any(standard.is_param(value, kind) or standard.is_crd_of(value, kind) for kind in kinds)
            if not is_used and not is_meant_to_act(value, kinds):
                self._passed_over.append(document)
            elif not is_used:
                takes = (
                    "Policy, NamespacedPolicy, WorkloadKind, ValidatingAdmissionPolicy and MutatingAdmissionPolicy "
                    "with their bindings and params, and Kyverno's ValidatingPolicy, MutatingPolicy and PolicyException"
                )
                remedy = (
                    "give it with --config" if value["kind"] == "Config" else f"move it; a policy folder takes {takes}"
                )
                problem = f"{value['kind']} ({value['apiVersion']}) is not supported here; {remedy}"
                self.errors.append(document.error(("kind",), problem))
            elif type(lookup(value, ("metadata", "name"))) is not str:
                self.errors.append(document.error(("metadata",), "a param needs metadata.name"))
            else:
                params.append(value)
        return params

    def read_config(self, document: Document, expects_more: bool) -> Config:
        # A policy of Kubernetes' own with no binding has no compiled form, but Config may still name it.
        by_name = dict.fromkeys(self._files) | {policy.name: policy for policy in self.policies}
        config = read_config(document, by_name, expects_more)
        kind_names.check_config(document, self.own_kinds)
        self.notices += [
            f"{document.file}: the exception for {exception.policy} in {exception.namespace} "
            f"expired on {exception.expires}; remove it"
            for exception in config.exceptions
            if exception.has_expired()
        ]
        self.notices += sorted(map(str, config.oversights(by_name)))
        return config
