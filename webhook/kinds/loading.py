"""The built-in kinds, and which of them and of a user's own are switched on."""

import functools
import os
from collections.abc import Collection, Iterable, Sequence

from webhook.cluster.interface import Resource
from webhook.kinds.building import build_kinds, resource_of
from webhook.kinds.model import Kind, Kinds, Provenance
from webhook.manifests import reading
from webhook.paths import Json

_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "descriptions")
FOLDERS = {Provenance.ALWAYS_ON: f"{_FOLDER}/always", Provenance.OPTIONAL: f"{_FOLDER}/optional"}


@functools.cache
def builtin_descriptions(provenance: Provenance) -> list[Json]:
    """The `spec` of each. The test suite checks them against the schema, which spares every run from doing so."""
    return [document.value["spec"] for document in reading.read_objects(FOLDERS[provenance])]


@functools.cache
def builtin_kinds() -> Kinds:
    """Those that are always on."""
    return Kinds(build_kinds(builtin_descriptions(Provenance.ALWAYS_ON), Provenance.ALWAYS_ON))


@functools.cache
def optional_kinds() -> list[Kind]:
    return build_kinds(builtin_descriptions(Provenance.OPTIONAL), Provenance.OPTIONAL)


@functools.cache
def optional_resources() -> list[Resource]:
    """These load sooner than the kinds themselves."""
    return [resource_of(description) for description in builtin_descriptions(Provenance.OPTIONAL)]


def resources_by_name(own: Iterable[Kind] = ()) -> dict[str, Resource]:
    """Each kind that is known, under its full name and under its kind. If two share a kind, the built-in one has it."""
    resources = [kind.resource for kind in builtin_kinds()] + optional_resources() + [kind.resource for kind in own]
    by_kind = {resource.kind: resource for resource in reversed(resources)}
    return by_kind | {resource.full_name: resource for resource in resources}


def switched_on(names: Collection[str], own: Sequence[Kind] = ()) -> Kinds:
    """`names` are Config's `workloadKinds`. A user's own kinds are always on, and replace any that are built in."""
    if not names and not own:
        return builtin_kinds()
    by_name, replaced = resources_by_name(own), {kind.resource.identity for kind in own}
    wanted = {by_name[name].identity for name in names}
    optional = [kind for kind in optional_kinds() if kind.resource.identity not in replaced]
    chosen = [kind for kind in optional if kind.resource.identity in wanted]
    others = [kind for kind in optional if kind.resource.identity not in wanted]
    return Kinds([*builtin_kinds(), *chosen, *own], switched_off=others)
