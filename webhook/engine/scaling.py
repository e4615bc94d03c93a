"""A write to the `scale` subresource, which changes how many pods run without showing the object to a webhook."""

from webhook.apiserver import shape
from webhook.cluster.interface import Cluster
from webhook.cluster.reads import Reads
from webhook.deadline import Deadline
from webhook.engine.request import UPDATE, Request
from webhook.kinds.model import Kinds
from webhook.paths import lookup, with_value

SCALE = "scale"
_REPLICAS = ("spec", "replicas")


def as_update_of_object(request: Request, kinds: Kinds, cluster: Cluster) -> Request | None:
    """The update that it amounts to, or None if there is nothing to judge. Raises Malformed, Unknown or ReadFailed."""
    kind = kinds.served_as(request.resource)
    if kind is None or kind.scale is None or request.object is None:
        return None
    shape.check(request.object, {"spec": {"replicas": int}})
    # A Scale leaves the field out when it is 0.
    replicas = lookup(request.object, _REPLICAS) or 0
    # That is a stop, which needs no judging and must not wait for a read.
    if replicas == 0:
        return None
    reads = Reads(cluster, (request.deadline or Deadline(request.timeout)).reads_end)
    stored = reads.get(kind.resource, request.namespace, request.name)
    if stored is None:
        return None
    kind.check(stored)
    scaled = with_value(stored, kind.scale, replicas)
    return Request(UPDATE, kind.resource, request.namespace, request.name, request.user, scaled, stored)._replace(
        timeout=request.timeout, deadline=request.deadline
    )
