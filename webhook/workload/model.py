"""One training object, and what follows from it alone. Each fact is worked out when it is first needed."""

import dataclasses
import itertools
from collections.abc import Collection, Iterator
from types import NoneType
from typing import Any, NamedTuple, Self

from webhook.caching import lazy
from webhook.cel import BudgetExceeded, EvalError, Meter, Program
from webhook.cel.export import to_json
from webhook.cel.values import type_name
from webhook.deadline import NO_DEADLINE, Deadline
from webhook.kinds.defaults import with_defaults
from webhook.kinds.model import Kind, PodSetSource
from webhook.kinds.patterns import Found, find
from webhook.kube import shape, sizes
from webhook.kube.diff import Change, differences
from webhook.kube.shape import Malformed
from webhook.paths import Json, Path, lookup, map_at, with_values
from webhook.scheduling.modes import MODE_ANNOTATION, Mode, ModeRequest, chosen_or
from webhook.text import public
from webhook.workload import applied

FINALIZERS: Path = ("metadata", "finalizers")
OWNERS: Path = ("metadata", "ownerReferences")
LAST_APPLIED: Path = ("metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")

# The rest of an object's metadata is the API server's, or cannot change.
_WRITABLE_METADATA = ("labels", "annotations", "finalizers", "ownerReferences")
# The API server cuts a generateName to this length, and adds five random characters.
_MAX_NAME_PREFIX = 58
RANDOM_SUFFIX = "xxxxx"


def name_from(prefix: str) -> str:
    """A stand-in for the name that the API server makes from a generateName, and as long as that will be."""
    return prefix[:_MAX_NAME_PREFIX] + RANDOM_SUFFIX


def generated_name(manifest: Json) -> str:
    prefix = lookup(manifest, ("metadata", "generateName"))
    return name_from(str(prefix)) if prefix else ""


def name_of(manifest: Json) -> str:
    name = lookup(manifest, ("metadata", "name"))
    if not name:
        return generated_name(manifest)
    return name if type(name) is str else ""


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
    # The part of the kind's description that it comes from.
    source: PodSetSource

    @property
    def spec(self) -> Json:
        return self.template.get("spec") or {}

    @property
    def spec_path(self) -> Path:
        return (*self.path, "spec")


@dataclasses.dataclass(eq=False)
class Workload:
    """It is never changed. An edit makes a new one, which works its facts out afresh."""

    kind: Kind
    manifest: Json
    # The stored object that this one is an update of.
    old: Self | None = None
    # Whether it is in the cluster already, so that its record was written by traingate.
    is_stored: bool = False
    # That of the review. Working out any fact may raise OutOfTime, or TooLarge.
    deadline: Deadline = NO_DEADLINE

    def edited(self, manifest: Json, is_checked: bool = False) -> Self:
        """With `is_checked`, the caller vouches for the types of the fields, which spares checking them again."""
        if manifest is self.manifest:
            return self
        edited = self._with_manifest(manifest)
        if is_checked:
            edited.checked = manifest
        return edited

    def _with_manifest(self, manifest: Json) -> Self:
        return dataclasses.replace(self, manifest=manifest)

    def with_document(self, document: Json) -> Self:
        """Takes its `document` with other templates."""
        return self.edited(document)

    def as_update_of(self, old: Self | None) -> Self:
        return dataclasses.replace(self, old=old)

    @property
    def name(self) -> str:
        return name_of(self.manifest)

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
    def document(self) -> Json:
        """What the paths of pod sets and findings lead into."""
        return self.spelt_out

    @lazy
    def authors_part(self) -> Json:
        """The manifest without what traingate and Kueue keep in it apart from the author's fields."""
        return self.checked

    def with_authors_part(self, manifest: Json) -> Self:
        return self.edited(manifest)

    def authors_field(self, path: Path) -> Path:
        """The field of the manifest that answers for the value at `path` of `document`."""
        return path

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
            reason = self.quoting(f", but {error}")
            raise Malformed(public(f"needs {what} that can be worked out") + reason, path) from None
        return value

    def quoting(self, text: str, instead: str = "") -> str:
        """For a text that quotes `document`. Any caller may be told it, as all of that was sent."""
        return public(text)

    @lazy
    def is_taken_by_kueue(self) -> bool:
        """Whether Kueue manages it if it is in a queue, without having been configured to."""
        queueing = self.kind.queueing
        return queueing is not None and self.work_out(queueing.takes, "a queueing rule", (), bool)

    @lazy
    def can_be_taken_by_kueue(self) -> bool:
        """Whether a queue label can mean anything on it."""
        queueing = self.kind.queueing
        if queueing is None or queueing.can_take is None:
            return queueing is not None
        return bool(self.work_out(queueing.can_take, "a queueing rule", (), bool))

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
            raise sizes.TooLarge(f"{problem}; {remedy}", self.authors_field(items[-1][1].path[:-1]))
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
        variables = self._variables_at(found.path)
        name = self.work_out(source.name, "a name", found.path, str, **variables)
        least = count = self.work_out(source.pod_count, "a number of pods", found.path, int, **variables)
        if source.least_count is not None:
            fewer = self.work_out(source.least_count, "a least number of pods", found.path, int, NoneType, **variables)
            least = count if fewer is None else min(count, fewer)
        template = lookup(found.value, source.template) or {}
        return PodSet(name, (*found.path, *source.template), count, template, found.path, least, source)

    def _variables_at(self, item_path: Path) -> Json:
        """The expressions were written for the kind that has the pod sets, which may be one that this kind becomes."""
        item, holder = lookup(self.defaulted, item_path), lookup(self.defaulted, self.inner_path)
        return {"item": item, "key": item_path[-1], "object": holder}

    def work_out_for(self, pod_set: PodSet, program: Program, what: str, *types: type) -> Any:
        """The value of an expression of the pod set's `source`. Raises Malformed."""
        return self.work_out(program, what, pod_set.item_path, *types, **self._variables_at(pod_set.item_path))

    @lazy
    def is_suspended(self) -> bool:
        return self.kind.suspend is not None and lookup(self.checked, self.kind.suspend) is True

    @lazy
    def record(self) -> applied.Record:
        return applied.read(self.manifest)

    @lazy
    def comparable(self) -> Json:
        """The object with its defaults, without what the API server, kubectl and controllers keep for themselves."""
        return self._comparable(self.defaulted.get("spec"))

    @lazy
    def comparable_as_written(self) -> Json:
        """The same without the defaults, for an object that is too large to have them filled in."""
        return self._comparable(self.manifest.get("spec"))

    @property
    def comparable_metadata(self) -> Json:
        shape.check_metadata(self.manifest)
        return self._comparable(None)

    def _comparable(self, spec: Any) -> Json:
        manifest = {"metadata": _writable_metadata(self.manifest), "spec": spec}
        ignored = [found.path for pattern in self.kind.ignored_fields for found in find(manifest, pattern)]
        comparable: Json = with_values(manifest, [(path, None) for path in (LAST_APPLIED, *ignored)])
        return comparable

    @lazy
    def changes(self) -> list[Change]:
        """How it differs from the stored object, apart from our record, which only traingate writes."""
        if self.old is None:
            return []
        # Most updates leave the spec alone, and the same spec gets the same defaults.
        if self.manifest.get("spec") != self.old.manifest.get("spec") or self.kind.implied_fields:
            before, after = self.old.comparable, self.comparable
        elif _writable_metadata(self.manifest) != _writable_metadata(self.old.manifest):
            before, after = self.old.comparable_metadata, self.comparable_metadata
        else:
            return []
        found = self.deadline.during(_not_ours(differences(before, after)))
        changes = list(itertools.islice(found, sizes.MAX_CHANGES + 1))
        if len(changes) > sizes.MAX_CHANGES:
            problem = f"changes more than {sizes.MAX_CHANGES:,} fields in one update"
            raise sizes.TooLarge(f"{problem}; change it in smaller steps, or create it anew")
        return changes

    def changes_as_written(self) -> Iterator[Change]:
        """The same, found one at a time and without filling in defaults, for an object that may be too large."""
        if self.old is not None:
            yield from _not_ours(differences(self.old.comparable_as_written, self.comparable_as_written))

    @lazy
    def mode_requests(self) -> list[ModeRequest]:
        """Of two for the whole object, the later one counts."""
        # Users annotate a CronJob's Job template as they label it for Kueue.
        own = dict.fromkeys([(*self.kind.queued_metadata, *MODE_ANNOTATION[1:]), MODE_ANNOTATION])
        requests = [ModeRequest(None, lookup(self.checked, path), path) for path in own]
        for pod_set in self.pod_sets:
            mode = lookup(pod_set.template, MODE_ANNOTATION)
            requests.append(ModeRequest(pod_set.name, mode, (*pod_set.path, *MODE_ANNOTATION)))
        return [request for request in requests if request.mode is not None]

    def modes(self, default_mode: str) -> dict[str, str]:
        """The preemption mode that each pod set is held to."""
        return self.modes_of([pod_set.name for pod_set in self.pod_sets], default_mode)

    def modes_as_patched(self) -> dict[str, str]:
        """Those of a stored object. One that has no record of a mode was given no default."""
        return self.modes(Mode.NONE.value)

    def modes_of(self, names: Collection[str], default_mode: str) -> dict[str, str]:
        if self.kind.is_template:
            # A template runs nothing, so a namespace's default is not for it.
            return chosen_or(Mode.NONE.value, self.mode_requests, names)
        if self.old is not None and not self.kind.has_editable_templates:
            # Its affinity cannot change, so neither can its mode.
            return self.old.modes_of(names, default_mode)
        # Only the record of a new object can be its author's own work.
        recorded = self.record.modes if self.is_stored or self.old is not None else {}
        keys = {name: name if name in recorded else applied.hidden_name(name) for name in names if recorded}
        modes = {name: recorded[key] for name, key in keys.items() if key in recorded}
        unrecorded = [name for name in names if name not in modes]
        return modes | self._unrecorded_modes(unrecorded, default_mode) if unrecorded else modes

    def _unrecorded_modes(self, names: Collection[str], default_mode: str) -> dict[str, str]:
        return chosen_or(default_mode, self.mode_requests, names)


def _writable_metadata(manifest: Json) -> Json:
    metadata = map_at(manifest, "metadata")
    return {key: metadata.get(key) for key in _WRITABLE_METADATA}


def _not_ours(changes: Iterator[Change]) -> Iterator[Change]:
    return (change for change in changes if change.path != applied.ANNOTATION)
