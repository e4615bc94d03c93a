"""The format of a snapshot: a cluster's objects, after a first document that says which kinds were listed."""

from collections.abc import Iterable, Mapping, Sequence

from webhook.cluster.interface import Resource
from webhook.paths import Json, Path, list_at, lookup, text_at, with_value

IDENTITY = ("traingate.dev", "Snapshot")
# An object with this annotation lacks fields, so it must not be shown to a policy that looks it up.
_TRIMMED: Path = ("metadata", "annotations", "traingate.dev/trimmed")
EVERY_NAMESPACE = ""

# By group and kind, the namespaces in which it was listed.
Listed = dict[tuple[str, str], set[str]]


def header(listed: Mapping[Resource, Sequence[str]]) -> Json:
    """Without it, a kind of which the cluster has no object would look like one that could not be listed."""
    entries = [
        {"group": resource.group, "kind": resource.kind}
        | ({} if EVERY_NAMESPACE in namespaces else {"namespaces": list(namespaces)})
        for resource, namespaces in listed.items()
    ]
    group, kind = IDENTITY
    return {"apiVersion": f"{group}/v1alpha1", "kind": kind, "metadata": {"name": "cluster"}, "listed": entries}


def listed_in(headers: Iterable[Json]) -> Listed:
    listed: Listed = {}
    for entry in (entry for each in headers for entry in list_at(each, "listed")):
        namespaces = lookup(entry, ("namespaces",))
        own = map(str, namespaces) if type(namespaces) is list else [EVERY_NAMESPACE]
        listed.setdefault((text_at(entry, "group"), text_at(entry, "kind")), set()).update(own)
    return listed


def marked_as_trimmed(item: Json) -> Json:
    return dict(with_value(item, _TRIMMED, "true"))


def is_trimmed(item: Json) -> bool:
    return lookup(item, _TRIMMED) is not None
