"""What the mutating webhooks of JobSet, Trainer and Kueue do to an object before the API server checks its schema.

| Kind         | On create                    | On update                             |
|--------------|------------------------------|---------------------------------------|
| JobSet       | JobSet's defaults; Kueue     | Nothing                               |
| TrainJob     | Trainer's timestamps; Kueue  | Trainer's timestamps on its patches   |
| The runtimes | Nothing                      | Nothing                               |

A webhook that changes anything also writes all other values back from its Go types. One that changes nothing sends no
patch, and the values stay as they were written.
"""

from webhook.crds.catalog import Schema
from webhook.crds.reencoding import reencoded
from webhook.kinds.defaults import with_defaults
from webhook.kinds.loading import builtin_kinds
from webhook.kinds.model import Kind
from webhook.kube.shape import Malformed
from webhook.paths import Json, Named, Path, lookup, with_values

_QUEUE_LABEL = ("metadata", "labels", "kueue.x-k8s.io/queue-name")
_GROUPS = {"JobSet": "jobset.x-k8s.io", "TrainJob": "trainer.kubeflow.org"}
# The entries of these managers are added after Trainer's webhook has run, so they are stored without a time.
_LATE_MANAGERS = ("kueue.x-k8s.io/", "traingate.dev/")

# JobSet fills these in only if they are absent. One that is present but empty stays so, and the schema refuses it.
_FILLED_WHOLE: tuple[Path, ...] = (("spec", "successPolicy"), ("spec", "startupPolicy"))


def with_webhook_defaults(manifest: Json, schema: Schema) -> Json:
    """A new object with what its own project's webhook fills in. It is the same object if that is nothing."""
    kind = builtin_kinds().find(schema.resource)
    if kind is None or not _has_sound_types(manifest, kind):
        return manifest
    present = [(path, value) for path in _FILLED_WHOLE if (value := lookup(manifest, path)) is not None]
    defaulted: Json = with_values(with_defaults(manifest, kind.webhook_defaults), present)
    return manifest if defaulted == manifest else defaulted


def _has_sound_types(manifest: Json, kind: Kind) -> bool:
    """Values of the wrong type are left for the schema to report."""
    try:
        kind.check(manifest)
    except Malformed:
        return False
    return True


def as_left_by_webhooks(manifest: Json, stored: Json | None, schema: Schema) -> tuple[Json, Json | None]:
    """The object of a write as the webhooks pass it on, and the stored object with the defaults that it once got."""
    if not _has_webhooks(schema):
        return manifest, stored
    if stored is None:
        return with_webhook_defaults(with_stored_values(manifest, schema), schema), None
    if manifest["kind"] == "TrainJob" and _trainer_sets_a_time(manifest, stored):
        manifest = reencoded(manifest, schema.root)
    return manifest, with_webhook_defaults(stored, schema)


def _has_webhooks(schema: Schema) -> bool:
    return _GROUPS.get(schema.resource.kind) == schema.resource.group


def with_stored_values(manifest: Json, schema: Schema) -> Json:
    """A new object with its values as the webhooks write them back, but without their defaults."""
    if not _has_webhooks(schema) or not _is_patched_on_create(manifest, schema):
        return manifest
    rewritten: Json = reencoded(manifest, schema.root)
    return rewritten


def _is_patched_on_create(manifest: Json, schema: Schema) -> bool:
    if manifest["kind"] == "TrainJob":
        # Kueue adds an entry to the runtimePatches of every TrainJob, queued or not.
        return True
    kueue_suspends_it = lookup(manifest, _QUEUE_LABEL) and not lookup(manifest, ("spec", "suspend"))
    kind = builtin_kinds().find(schema.resource)
    # An object that no webhook could decode is refused anyway, and is not blamed for values that would be rewritten.
    if kueue_suspends_it or kind is None or not _has_sound_types(manifest, kind):
        return True
    return with_webhook_defaults(manifest, schema) is not manifest


def _trainer_sets_a_time(trainjob: Json, stored: Json) -> bool:
    """Trainer dates each runtime patch that is new or edited, and gives any other its stored time."""
    patches = lookup(trainjob, ("spec", "runtimePatches"))
    for patch in patches if type(patches) is list else []:
        manager = lookup(patch, ("manager",))
        stored_patch = lookup(stored, ("spec", "runtimePatches", Named(manager)))
        has_time = lookup(patch, ("time",)) is not None
        if stored_patch is None and has_time:
            continue
        if patch != stored_patch:
            return True
        # A stored object that comes from a file lacks the time that Trainer gave its author's patches.
        if not has_time and not str(manager).startswith(_LATE_MANAGERS):
            return True
    return False
