"""A kind as traingate knows it. It is built from a description, as docs/reference/own-kinds.md explains."""

import enum
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from webhook.cel import Program
from webhook.cluster.interface import Resource, identity_of
from webhook.kinds.defaults import Defaults
from webhook.kinds.patterns import Pattern, path_below
from webhook.kube import shape
from webhook.paths import Json, Path


class ExclusiveTopology(NamedTuple):
    """The annotation whose value is a node label of which each Job needs one value to itself."""

    annotation: str
    # With this other annotation, the controller leaves the placement to someone else.
    unless: str


class JobSource(NamedTuple):
    """The Jobs through which a controller runs a pod set, and what it adds to their template."""

    # How many steps of a pod set's path lead to the Job template. It is 0 for an object that is a Job itself.
    depth: int
    # The way from the pod set's item to the number of Jobs. Without one, there is one Job.
    job_count: tuple[str, ...] | None
    # The labels of each Job and its pods. A known value may have `{name}` and `{podSet}` in it, as in PodIdentity,
    # and `{item[field]}` for a field of the item that has a default.
    known_labels: dict[str, str]
    # Their values cannot be known in advance.
    other_labels: tuple[str, ...]
    # It starts at the object that has the pod sets.
    sets_subdomain: tuple[str, ...] | None
    exclusive_topology: ExclusiveTopology | None


class ContainerSource(NamedTuple):
    """A container that the controller adds to a pod set's pods, with fields that a user writes outside the template."""

    name: str
    field: tuple[str, ...]
    # It says whether the container is added.
    when: Program | None


class PodSetSource(NamedTuple):
    """One place in which a kind has pod sets. The expressions see each value found there as `item`, under its `key`."""

    each: Pattern
    # The way from an item to its pod template.
    template: tuple[str, ...]
    name: Program
    pod_count: Program
    # The expressions that say how the pods run together, each under its key in the description's `gang`.
    gang: dict[str, Program]
    # It gives a map from each pod set that an item waits for to whether that one must have finished, not just started.
    waits_for: Program | None = None
    job: JobSource | None = None
    # It gives the fewest pods with which the job can start, or null if it needs them all.
    least_count: Program | None = None
    # It says whether Kueue makes a pod set of its own from the item.
    is_queued: Program | None = None
    added_containers: tuple[ContainerSource, ...] = ()
    # It gives the names of the volumes that the controller adds to these pods, besides those of the kind's `pods`.
    added_volumes: Program | None = None


class ImpliedField(NamedTuple):
    """A field that a controller works out from the rest of the object, unless it is set. `value` may give null."""

    field: tuple[str, ...]
    value: Program


class ClaimTemplates(NamedTuple):
    """Templates from which a controller makes claims. A pod gets a volume for each one whose name it mounts."""

    each: Pattern
    # In the name of the claim, `{name}` is the object's name and `{template}` the template's.
    claim_name: str
    # Whether each pod gets a claim to itself, as in a StatefulSet.
    is_per_pod: bool


class Manager(NamedTuple):
    """The field that says which controller runs an object, and its values for the kind's own controller."""

    field: tuple[str, ...]
    own: tuple[str, ...]


class Dependent(NamedTuple):
    """A kind of object that a controller makes to run a job."""

    resource: Resource
    # If the object is a copy, with the job's labels and annotations, this is the field that becomes its spec.
    copy_of: tuple[str, ...] | None


class Controller(NamedTuple):
    # Its key in Config's `controllers`, and the usernames that count if Config has no such key.
    name: str
    accounts: tuple[str, ...]
    makes: tuple[Dependent, ...]


class Queueing(NamedTuple):
    """How Kueue deals with a kind."""

    # It says whether Kueue manages the object without having been configured to.
    takes: Program
    # It says whether Kueue could be configured to. Without it, it could.
    can_take: Program | None
    # Where the object stands that Kueue queues. It is empty unless that is a template, as in a CronJob.
    at: tuple[str, ...]
    # What Kueue may write besides the suspend field and the scheduling fields.
    also_writes: tuple[Pattern, ...]
    # If this is set, Kueue evicts in two writes, and the object has this annotation between them.
    stop_annotation: str | None


class PodIdentity(NamedTuple):
    """Who creates a pod set's pods. In the names, `{name}` is the object's name and `{podSet}` the pod set's."""

    creator: str
    owner_api_version: str
    owner_kind: str
    owner_name: str
    generate_name: str
    # The names of volumes that the controller may add, and that a template may therefore mount without having them.
    added_volumes: tuple[str, ...]


class TimeLimit(NamedTuple):
    """A field that holds a TTL or a deadline, and the kind of object that it limits."""

    field: Pattern
    of: str
    # For a field that is not plain seconds. It turns the value, `item`, into seconds, or into null for no limit.
    seconds: Program | None


class Inner(NamedTuple):
    """The JobSet that a runtime holds as its template, or that a TrainJob will become."""

    kind: "Kind"
    at: tuple[str, ...]
    # The fields of the inner spec that the outer spec does not have.
    spec_fields: frozenset[str]


class Provenance(enum.Enum):
    ALWAYS_ON = enum.auto()
    # It is built in, and Config's `workloadKinds` switches it on.
    OPTIONAL = enum.auto()
    # It is described in a policy folder.
    USERS_OWN = enum.auto()


class Kind(NamedTuple):
    """Paths lead into the object. For a TrainJob they also lead into its JobSet, as if it stood at `inner`."""

    resource: Resource
    provenance: Provenance
    pod_sets: tuple[PodSetSource, ...]
    # What the kind's users call a pod set.
    pod_set_noun: str
    pods: PodIdentity
    suspend: tuple[str, ...] | None
    # The fields of a pod template that may change around a suspension, which is how Kueue places a job.
    scheduling_fields: tuple[Path, ...]
    ttls: tuple[TimeLimit, ...]
    deadlines: tuple[TimeLimit, ...]
    # Pod specs that only patch others, and fields outside any pod spec that name a Secret.
    partial_pod_specs: tuple[Pattern, ...]
    secret_names: tuple[Pattern, ...]
    defaults: Defaults
    # The part of `defaults` that the kind's own webhook fills in, which it does on creation only.
    webhook_defaults: Defaults
    # Fields that a controller keeps for itself, so that a change to them is none of the writer's.
    ignored_fields: tuple[Pattern, ...]
    shape: shape.Shape
    # Whether it never runs itself, and only serves as the template of other objects.
    is_template: bool
    inner: Inner | None
    claim_templates: tuple[ClaimTemplates, ...]
    manager: Manager | None
    implied_fields: tuple[ImpliedField, ...]
    controller: Controller | None
    queueing: Queueing | None
    # The field that the `scale` subresource writes.
    scale: tuple[str, ...] | None
    # The fields that say how many pods run, `scale` among them. A boolean one suspends a pod set.
    counts: tuple[Pattern, ...]
    # Whether an update may add pod sets and change anything in their templates.
    has_editable_templates: bool

    @property
    def name(self) -> str:
        return self.resource.kind

    @property
    def queued_metadata(self) -> Path:
        """Where the metadata stands that Kueue reads."""
        return (*(self.queueing.at if self.queueing else ()), "metadata")

    def dependent(self, resource: Resource) -> Dependent | None:
        dependents = self.controller.makes if self.controller else ()
        return next((dependent for dependent in dependents if dependent.resource.identity == resource.identity), None)

    def check(self, manifest: Json) -> None:
        """Raises Malformed unless each field that traingate relies on has the right type."""
        shape.check(manifest, self.shape)

    def path_in_pod_template(self, path: Path) -> Path | None:
        """The rest of `path` below the pod template that it lies in, if it lies in one."""
        for source in self.pod_sets:
            if (rest := path_below(path, (*source.each, *source.template))) is not None:
                return rest
        return None

    def path_in_pod_spec(self, path: Path) -> Path | None:
        """The rest of `path` below the pod spec that it lies in, whether that is a template's or a patch's."""
        pod_specs = [(*source.each, *source.template, "spec") for source in self.pod_sets]
        for pattern in (*pod_specs, *self.partial_pod_specs):
            if (rest := path_below(path, pattern)) is not None:
                return rest
        return None

    def is_count(self, path: Path) -> bool:
        return any(path_below(path, pattern) == () for pattern in self.counts)

    def is_scheduling_field(self, path: Path) -> bool:
        rest = self.path_in_pod_template(path) or ()
        return any(rest[: len(field)] == field for field in self.scheduling_fields)


class Kinds:
    """The kinds that are switched on. No other kind is treated as a training object."""

    def __init__(self, kinds: Iterable[Kind], switched_off: Sequence[Kind] = ()) -> None:
        self._by_identity = {kind.resource.identity: kind for kind in kinds}
        # If two share a kind, the built-in one has it, even while it is off.
        known = sorted((*self, *switched_off), key=lambda kind: kind.provenance is not Provenance.USERS_OWN)
        self._names = {name: kind.resource for kind in known for name in (kind.name, kind.resource.full_name)}
        # The controller of a kind that is off is still a controller, though what it makes has not been judged.
        self._owners: dict[tuple[str, str], list[Kind]] = {}
        for kind in known:
            for dependent in kind.controller.makes if kind.controller else ():
                self._owners.setdefault(dependent.resource.identity, []).append(kind)

    def __iter__(self) -> Iterator[Kind]:
        return iter(self._by_identity.values())

    def find(self, resource: Resource) -> Kind | None:
        return self._by_identity.get(resource.identity)

    def named(self, name: str) -> Kind | None:
        """By its kind, or by its full name."""
        return self.find(self._names[name]) if name in self._names else None

    def of(self, manifest: Json) -> Kind | None:
        return self._by_identity.get(identity_of(manifest))

    def served_as(self, resource: Resource) -> Kind | None:
        """The kind that a request for a subresource is about, since that request names the subresource's kind."""
        return next((kind for kind in self if kind.resource.full_name == resource.full_name), None)

    def owners_of(self, resource: Resource) -> list[Kind]:
        """The kinds, on or off, whose controllers make objects of a kind that is on."""
        return self._owners.get(resource.identity, []) if resource.identity in self._by_identity else []
