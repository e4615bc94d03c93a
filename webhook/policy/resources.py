"""`Policy` and `NamespacedPolicy` as resources of a cluster. Each loads or fails by itself."""

from collections.abc import Sequence
from typing import NamedTuple

from webhook.cluster.interface import Resource
from webhook.deadline import NO_DEADLINE, Deadline
from webhook.documents.document import Document, InputErrors, Source
from webhook.kinds.model import Kinds, Provenance
from webhook.paths import Json, lookup
from webhook.policy import kind_names, tenants
from webhook.policy.checking import checked
from webhook.policy.model import Policy
from webhook.policy.native import compile_policy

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


def title_of(manifest: Json) -> str:
    """What stands in the place of a file's name."""
    metadata = manifest["metadata"]
    return f"{manifest['kind']} {'/'.join(filter(None, (metadata.get('namespace'), metadata['name'])))}"


def as_document(manifest: Json) -> Document:
    """The part that its author wrote. Its errors name a path, and neither a file nor a line."""
    metadata = {key: manifest["metadata"].get(key) for key in ("name", "namespace")}
    value = {key: manifest.get(key) for key in ("apiVersion", "kind", "spec")} | {"metadata": metadata}
    return Document(value, Source("", "", first_line=0))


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
