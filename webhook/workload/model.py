"""One training object, and what follows from it alone. Each fact is worked out when it is first needed."""

import dataclasses
import itertools
from collections.abc import Callable, Collection, Iterator
from types import NoneType
from typing import Any, Generic, NamedTuple, TypeVar

from webhook.apiserver import sizes
from webhook.apiserver.shape import Malformed
from webhook.cel import BudgetExceeded, EvalError, Meter, Program
from webhook.cel.export import to_json
from webhook.cel.values import type_name
from webhook.deadline import NO_DEADLINE, Deadline
from webhook.kinds.defaults import with_defaults
from webhook.kinds.model import Child, Kind, PodSetSource
from webhook.kinds.origins import Origin
from webhook.kinds.patterns import Found, find
from webhook.kinds.renderer import Patcher, Rendering
from webhook.paths import Json, Path, lookup, starts_with, with_value, with_values
from webhook.text import private, public
from webhook.workload import applied
from webhook.workload.changes import Change, differences

T = TypeVar("T")

FINALIZERS: Path = ("metadata", "finalizers")
LAST_APPLIED: Path = ("metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")

# The rest of an object's metadata is the API server's, or cannot change.
_WRITABLE_METADATA = ("labels", "annotations", "finalizers", "ownerReferences")
# The API server cuts a generateName to this length, and adds five random characters.
_MAX_NAME_PREFIX = 58


def generated_name(manifest: Json) -> str:
    """A stand-in for the name that the API server makes from generateName, and as long as that will be."""
    prefix = lookup(manifest, ("metadata", "generateName"))
    return f"{prefix}"[:_MAX_NAME_PREFIX] + "xxxxx" if prefix else ""


def name_of(manifest: Json) -> str:
    name = lookup(manifest, ("metadata", "name"))
    if not name:
        return generated_name(manifest)
    return name if type(name) is str else ""


class lazy(Generic[T]):
    """functools.cached_property without its lock, which on Python 3.11 all reviews would share."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type) -> T:
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value


class PodSet(NamedTuple):
    """The pods that are made from one pod template."""

    name: str
    # Where the template stands in the workload's `document`.
    path: Path
    # How many of its pods run at once.
    pod_count: int
    # The template has its kind's defaults.
    template: Json
    # The part of the object that describes this pod set alone, with the template in it.
    item_path: Path
    # The fewest of its pods with which the job can start.
    least_count: int

    @property
    def spec(self) -> Json:
        return self.template.get("spec") or {}

    @property
    def spec_path(self) -> Path:
        return (*self.path, "spec")


class _Rendered(NamedTuple):
    rendering: Rendering
    # Holding the two objects keeps their identities, by which the rendering is found, from being used again.
    manifest: Json
    template: Json | None


@dataclasses.dataclass(eq=False)
class Workload:
    """It is never changed. An edit makes a new one, which works its facts out afresh."""

    kind: Kind
    manifest: Json
    # The stored object that this one is an update of.
    old: "Workload | None" = None
    # The object from which a controller made this one.
    parent: "Workload | None" = None
    # Whether it is in the cluster already, so that its record was written by traingate.
    is_stored: bool = False
    # That of the review. Working out any fact may raise OutOfTime, or TooLarge.
    deadline: Deadline = NO_DEADLINE

    # The remaining fields are for a kind with a child.
    # It has either the object that it names as its template, or the reason why that is missing.
    template: "Workload | None" = None
    template_problem: EvalError | None = None
    # The child as it will be after its own mutation, once that has been worked out.
    mutated_child: Json | None = None
    # The child is rendered without these entries, and with or without what its controller adds of its own accord.
    ignored_entries: Collection[Patcher] = ()
    with_additions: bool = True
    # The copies of a workload share these, because most of them differ in nothing that its child depends on.
    renderings: dict[object, _Rendered] = dataclasses.field(default_factory=dict, repr=False)

    def edited(self, manifest: Json) -> "Workload":
        if manifest is self.manifest:
            return self
        return dataclasses.replace(self, manifest=manifest, mutated_child=None, renderings={})

    def ignoring(self, *patchers: Patcher) -> "Workload":
        return dataclasses.replace(self, ignored_entries=patchers, mutated_child=None)

    def without_additions(self) -> "Workload":
        old = self.old and self.old.without_additions()
        return dataclasses.replace(self, old=old, with_additions=False, mutated_child=None)

    def with_template(self, template: "Workload | None", problem: EvalError | None) -> "Workload":
        return dataclasses.replace(self, template=template, template_problem=problem, mutated_child=None, renderings={})

    def as_new(self) -> "Workload":
        """The object as its creation showed it, with no stored version before it."""
        return self if self.old is None else dataclasses.replace(self, old=None, is_stored=True)

    def with_child(self, child: Json) -> "Workload":
        if child is self.child:
            return self
        edited = dataclasses.replace(self, mutated_child=child)
        edited.rendering = self.rendering
        return edited

    @property
    def name(self) -> str:
        return name_of(self.manifest)

    @property
    def becomes(self) -> Child:
        """For a kind with a child."""
        assert self.kind.child is not None
        return self.kind.child

    @property
    def inner_path(self) -> Path:
        """Where in `document` the object stands that this one holds or becomes. Empty if there is none."""
        return self.kind.inner.at if self.kind.inner else ()

    @lazy
    def checked(self) -> Json:
        """The manifest. Raises Malformed; all other facts start from here, and so can rely on the types of fields."""
        self.kind.check(self.manifest)
        return self.manifest

    @lazy
    def rendering(self) -> Rendering:
        template = self.template.checked if self.template else None
        renderer, ignored = self.becomes.renderer, frozenset(self.ignored_entries)
        key = id(self.manifest), id(template), ignored, self.with_additions
        if key not in self.renderings:
            rendering = renderer.render(self.checked, template, ignored, self.with_additions, self.deadline)
            self.renderings[key] = _Rendered(rendering, self.manifest, template)
        return self.renderings[key].rendering

    @property
    def child(self) -> Json:
        return self.mutated_child or self.rendering.child

    def as_child(self) -> "Workload":
        """The child, as its controller would write it."""
        old = self.old and self.old.as_child()
        return Workload(self.becomes.kind, self.child, old=old, parent=self, deadline=self.deadline)

    @lazy
    def document(self) -> Json:
        """The manifest, with its child, if it has one, at `inner_path`."""
        document: Json = with_value(self.checked, self.inner_path, self.child) if self.kind.child else self.spelt_out
        return document

    @lazy
    def spelt_out(self) -> Json:
        """The manifest, with the fields that its controller would work out by itself."""
        if not self._implied:
            return self.checked
        manifest: Json = with_values(self.checked, self._implied)
        self.kind.check(manifest)
        return manifest

    def less_implied(self, manifest: Json) -> Json:
        """An edit of `spelt_out`, without the implied fields that the edit has left as they were."""
        untouched = [(path, None) for path, value in self._implied if lookup(manifest, path) == value]
        if not untouched:
            return manifest
        return self.manifest if manifest is self.spelt_out else dict(with_values(manifest, untouched))

    @lazy
    def _implied(self) -> list[tuple[Path, Any]]:
        unset = [implied for implied in self.kind.implied_fields if lookup(self.checked, implied.field) is None]
        values = [(each.field, self.work_out(each.value, "a value", each.field)) for each in unset]
        return [(path, to_json(value, Meter(self.deadline))) for path, value in values if value is not None]

    def work_out(self, program: Program, what: str, path: Path, *types: type, **variables: Any) -> Any:
        """The value of an expression in the kind's description, which must have one of `types`. Raises Malformed."""
        try:
            value = program.evaluate({"item": None, "key": None, "object": self.checked} | variables)
            if types and type(value) not in types:
                raise EvalError(f"`{program.source}` gives {type_name(value)}")
        except (EvalError, BudgetExceeded) as error:
            # The error may quote a value, and that of a parent may be its template's.
            reason = private(f", but {error}") if self.kind.child else public(f", but {error}")
            raise Malformed(public(f"needs {what} that can be worked out") + reason, path) from None
        return value

    @lazy
    def is_taken_by_kueue(self) -> bool:
        """Whether Kueue manages it if it is in a queue, without having been configured to."""
        queueing = self.kind.queueing
        return queueing is not None and self.work_out(queueing.takes, "a queueing rule", (), bool)

    @lazy
    def defaulted(self) -> Json:
        self.deadline.check()
        # This comes first, because defaults make a dozen values out of an empty pod set.
        self._check_counts()
        return with_defaults(self.document, self.kind.defaults)

    def _check_counts(self) -> None:
        items = [(source, found) for source in self.kind.pod_sets for found in find(self.document, source.each)]
        if len(items) > sizes.MAX_POD_SETS:
            problem = f"makes {len(items):,} {self.kind.pod_set_noun}s, and the limit is {sizes.MAX_POD_SETS}"
            remedy = "use fewer, each with more replicas, or split the job"
            raise sizes.TooLarge(f"{problem}; {remedy}", self.origin(items[-1][1].path[:-1]).path)
        sizes.check_pods(lookup(found.value, (*source.template, "spec")) or {} for source, found in items)

    @lazy
    def pod_sets(self) -> list[PodSet]:
        return [
            self._pod_set(source, found) for source in self.kind.pod_sets for found in find(self.defaulted, source.each)
        ]

    def each_pod_set(self) -> Iterator[PodSet]:
        """For a loop that does much with each."""
        return self.deadline.during(self.pod_sets)

    def _pod_set(self, source: PodSetSource, found: Found) -> PodSet:
        variables = {"item": found.value, "key": found.path[-1], "object": lookup(self.defaulted, self.inner_path)}
        name = self.work_out(source.name, "a name", found.path, str, **variables)
        least = count = self.work_out(source.pod_count, "a number of pods", found.path, int, **variables)
        if source.least_count is not None:
            fewer = self.work_out(source.least_count, "a least number of pods", found.path, int, NoneType, **variables)
            least = count if fewer is None else min(count, fewer)
        template = lookup(found.value, source.template) or {}
        return PodSet(name, (*found.path, *source.template), count, template, found.path, least)

    @lazy
    def is_suspended(self) -> bool:
        return self.kind.suspend is not None and lookup(self.checked, self.kind.suspend) is True

    @lazy
    def record(self) -> applied.Record:
        return applied.read(self.manifest)

    @lazy
    def comparable(self) -> Json:
        """The object with its defaults, without what the API server, kubectl and controllers keep for themselves."""
        # A parent's child lies outside its spec, and so need not be rendered for this.
        defaulted = with_defaults(self.checked, self.kind.defaults) if self.kind.child else self.defaulted
        return self._comparable(defaulted.get("spec"))

    @lazy
    def comparable_as_written(self) -> Json:
        """The same without the defaults, for an object that is too large to have them filled in."""
        return self._comparable(self.manifest.get("spec"))

    def _comparable(self, spec: Any) -> Json:
        metadata = {key: lookup(self.manifest, ("metadata", key)) for key in _WRITABLE_METADATA}
        manifest = {"metadata": metadata, "spec": spec}
        ignored = [found.path for pattern in self.kind.ignored_fields for found in find(manifest, pattern)]
        comparable: Json = with_values(manifest, [(path, None) for path in (LAST_APPLIED, *ignored)])
        return comparable

    @lazy
    def changes(self) -> list[Change]:
        if self.old is None:
            return []
        found = self.deadline.during(differences(self.old.comparable, self.comparable))
        changes = list(itertools.islice(found, sizes.MAX_CHANGES + 1))
        if len(changes) > sizes.MAX_CHANGES:
            problem = f"changes more than {sizes.MAX_CHANGES:,} fields in one update"
            raise sizes.TooLarge(f"{problem}; change it in smaller steps, or create it anew")
        return changes

    def is_in_child(self, path: Path) -> bool:
        return self.kind.child is not None and starts_with(path, self.inner_path)

    def origin(self, path: Path) -> Origin:
        """Who set the value at `path` of `document`."""
        if not self.is_in_child(path):
            return Origin(path)
        return self.rendering.origin(path[len(self.inner_path) :], self.child)
