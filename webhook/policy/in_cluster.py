"""Adds the policies that a cluster holds to those from files. Each resource loads or fails by itself."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from webhook.cluster.interface import NamespacedName, Resource
from webhook.deadline import NO_DEADLINE, Deadline
from webhook.kinds.model import Kinds, Provenance
from webhook.manifests.document import InputErrors
from webhook.paths import Json, lookup
from webhook.policy import clusters_own, kind_names, tenants
from webhook.policy.checking import as_document, checked, title_of
from webhook.policy.clusters_own import Objects
from webhook.policy.loading import BUILTIN_FOLDER
from webhook.policy.model import Policy
from webhook.policy.native import compile_policy
from webhook.policy.ruleset import Missing, RuleSet

POLICIES = Resource("traingate.dev", ("v1alpha1",), "policies", "Policy", namespaced=False)
NAMESPACED_POLICIES = POLICIES._replace(plural="namespacedpolicies", kind=tenants.KIND, namespaced=True)


class Version(NamedTuple):
    """A spec that compiles."""

    generation: int
    spec: Json
    policy: Policy


class Loaded(NamedTuple):
    """What came of one generation of a resource."""

    uid: str
    generation: int
    # If this generation has errors, it is an earlier one, or None.
    in_force: Version | None
    errors: Sequence[str] = ()

    def is_of(self, manifest: Json) -> bool:
        return (self.uid, self.generation) == _identity(manifest)


def _identity(manifest: Json) -> tuple[str, int]:
    return manifest["metadata"].get("uid", ""), manifest["metadata"].get("generation", 0)


def compile_resource(manifest: Json, kinds: Kinds, deadline: Deadline = NO_DEADLINE) -> Policy:
    """Raises InputErrors or OutOfTime."""
    document = as_document(manifest)
    if tenants.is_tenants(document):
        tenants.check_size(document)
    document = checked(document, "policy")
    if errors := kind_names.policy_errors(
        document, [kind for kind in kinds if kind.provenance is Provenance.USERS_OWN]
    ):
        raise InputErrors(errors)
    policy = compile_policy(document, deadline=deadline)
    warnings = (*policy.warnings, *kind_names.idle_warnings(policy, kinds))
    return policy._replace(file=title_of(manifest), warnings=warnings)


def load_resource(manifest: Json, kinds: Kinds, previous: Loaded | None = None) -> Loaded:
    """One that has broken keeps its last good version: the `previous` one, or after a restart that in its status."""
    uid, generation = _identity(manifest)
    try:
        policy = compile_resource(manifest, kinds)
        return Loaded(uid, generation, Version(generation, manifest["spec"], policy))
    except InputErrors as errors:
        problems = [str(error) for error in errors.errors]
    # No policy may keep the others from loading, whatever it runs into.
    except Exception as error:
        problems = [f"it cannot be compiled: {error!r}"]
    remembered = previous.in_force if previous is not None and previous.uid == uid else None
    versions = filter(None, (remembered, _recorded_version(manifest, kinds)))
    return Loaded(uid, generation, max(versions, key=lambda version: version.generation, default=None), problems)


def _recorded_version(manifest: Json, kinds: Kinds) -> Version | None:
    """It is held to the same limits as a spec, so whoever can write a status gains nothing by it."""
    generation, spec = (lookup(manifest, ("status", "lastGood", field)) for field in ("generation", "spec"))
    if type(generation) is not int or spec is None:
        return None
    version = load_resource(manifest | {"spec": spec, "status": None}, kinds).in_force
    return version and version._replace(generation=generation)


RESOURCES = (POLICIES, NAMESPACED_POLICIES, *clusters_own.RESOURCES)


class Standing(NamedTuple):
    """How one Policy or NamespacedPolicy fares."""

    manifest: Json
    # None if it was never compiled, because of `reason`.
    loaded: Loaded | None
    # A word, as in a condition.
    reason: str
    problems: Sequence[str] = ()
    warnings: Sequence[str] = ()

    @property
    def in_force(self) -> Version | None:
        return self.loaded.in_force if self.loaded else None

    @property
    def policy(self) -> Policy | None:
        return self.in_force.policy if self.in_force else None


class Merged(NamedTuple):
    rules: RuleSet
    standings: list[Standing]


def too_many(namespace: str) -> str:
    limit = f"{tenants.MAX_PER_NAMESPACE} NamespacedPolicies, which is the limit"
    return f"namespace '{namespace}' has {limit}; delete one, or merge some"


class ClusterPolicies:
    """It remembers what it has compiled, so a change costs only the compiling of what has changed."""

    def __init__(self) -> None:
        self._loaded: dict[NamespacedName, Loaded] = {}
        # A policy's errors and warnings depend on which kinds there are.
        self._kinds_when_loaded: dict[NamespacedName, object] = {}
        # By uid and generation. None stands for one that is about neither Pods nor Jobs.
        self._admission_policies: dict[tuple[str, int], Policy | None] = {}

    def outdated(self, files: RuleSet, objects: Objects) -> list[Json]:
        """The manifests that `load` has yet to be given, the platform's first."""
        return [manifest for manifest in _within_limits(objects) if not self._is_current(manifest, files)]

    def _is_current(self, manifest: Json, files: RuleSet) -> bool:
        key = NamespacedName.of(manifest)
        is_loaded = key in self._loaded and self._loaded[key].is_of(manifest)
        return is_loaded and self._kinds_when_loaded[key] == [kind.resource for kind in files.kinds]

    def load(self, manifest: Json, files: RuleSet) -> None:
        key = NamespacedName.of(manifest)
        self._loaded[key] = load_resource(manifest, files.kinds, self._loaded.get(key))
        self._kinds_when_loaded[key] = [kind.resource for kind in files.kinds]

    def merged(self, files: RuleSet, objects: Objects, missing: Mapping[str, Missing] | None = None) -> Merged:
        """A resource that is `outdated` counts as it was last loaded."""
        counted = {NamespacedName.of(manifest) for manifest in _within_limits(objects)}
        for key in self._loaded.keys() - counted:
            del self._loaded[key], self._kinds_when_loaded[key]
        in_files = {policy.name: policy for policy in files.every_policy}
        standings = []
        for manifest in (*objects[POLICIES], *objects[NAMESPACED_POLICIES]):
            key = NamespacedName.of(manifest)
            if key not in counted:
                standings.append(Standing(manifest, None, "TooMany", [too_many(key.namespace)]))
            elif key in self._loaded:
                standings.append(_standing(manifest, self._loaded[key], in_files))
        own = {standing.policy.name: standing.policy for standing in standings if standing.policy}
        api_servers_own = [p for p in self._api_servers_own(objects) if not _is_copy_in_file(p, in_files)]
        kept = [policy for policy in files.every_policy if policy.name not in own]
        policies = [*kept, *(own[name] for name in sorted(own)), *api_servers_own]

        notices = [notice for standing in standings for notice in _notices(standing)]
        notices += dict.fromkeys(policy.cannot_run for policy in api_servers_own if policy.cannot_run)
        notices += [str(misfit) for misfit in files.config.misfits(_by_name(policies, objects))]
        return Merged(RuleSet(policies, files.kinds, files.config, notices, missing, files.digest), standings)

    def _api_servers_own(self, objects: Objects) -> Iterator[Policy]:
        earlier, self._admission_policies = self._admission_policies, {}
        for manifest in clusters_own.manifests_in(objects):
            key = manifest["metadata"]["uid"], manifest["metadata"].get("generation", 0)
            policy = earlier[key] if key in earlier else clusters_own.compile_if_about_pods_or_jobs(manifest)
            self._admission_policies[key] = policy
            if policy is not None:
                yield from clusters_own.in_force(policy, manifest, objects)


def with_cluster_policies(files: RuleSet, objects: Objects) -> RuleSet:
    """For a command, which loads them once."""
    policies = ClusterPolicies()
    for manifest in policies.outdated(files, objects):
        policies.load(manifest, files)
    return policies.merged(files, objects).rules


def _within_limits(objects: Objects) -> Iterator[Json]:
    """The oldest of a namespace count, so that a new one never puts an old one out of force."""
    yield from objects[POLICIES]
    counts: dict[str, int] = {}
    for manifest in sorted(objects[NAMESPACED_POLICIES], key=_age_then_name):
        namespace = manifest["metadata"]["namespace"]
        counts[namespace] = counts.get(namespace, 0) + 1
        if counts[namespace] <= tenants.MAX_PER_NAMESPACE:
            yield manifest


def _age_then_name(manifest: Json) -> tuple[str, str]:
    return manifest["metadata"].get("creationTimestamp", ""), manifest["metadata"]["name"]


def name_clash(name: str, in_files: Mapping[str, Policy]) -> tuple[str, str]:
    """A problem or a warning, or neither. What the webhook is deployed with cannot be replaced from the cluster."""
    if (other := in_files.get(name)) is None:
        return "", ""
    if other.file.startswith(BUILTIN_FOLDER):
        return "", f"'{name}' is already a built-in policy, and yours replaces it; to keep both, rename yours"
    return f"'{name}' is already a policy in traingate's files, which stays in force; choose another name", ""


def _standing(manifest: Json, loaded: Loaded, in_files: Mapping[str, Policy]) -> Standing:
    policy = loaded.in_force.policy if loaded.in_force else None
    problem, warning = name_clash(policy.name, in_files) if policy else ("", "")
    if problem:
        return Standing(manifest, None, "NameTaken", [problem])
    warnings = [*filter(None, [warning]), *(policy.warnings if policy else ())]
    return Standing(manifest, loaded, "Invalid" if loaded.errors else "Loaded", loaded.errors, warnings)


def _is_copy_in_file(policy: Policy, in_files: Mapping[str, Policy]) -> bool:
    """It would otherwise report everything twice. A mutation, though, is made again on each Pod."""
    return not policy.format.only_mutates and policy.name in in_files and in_files[policy.name].format is policy.format


def _notices(standing: Standing) -> list[str]:
    notices = [f"{title_of(standing.manifest)}: {warning}" for warning in standing.warnings]
    if standing.problems:
        outcome = "its last good version stays in force" if standing.policy else "it is not in force"
        notices.append(f"{title_of(standing.manifest)}: {outcome}, because {standing.problems[0]}")
    return notices


def _by_name(policies: Sequence[Policy], objects: Objects) -> dict[str, Policy | None]:
    """Config may name one of the API server's policies that has no binding yet."""
    unbound = dict.fromkeys(manifest["metadata"]["name"] for manifest in clusters_own.manifests_in(objects))
    return unbound | {policy.name: policy for policy in reversed(policies)}
