"""What `cluster.get` and `cluster.list` do: a policy gets only the kinds that it declares in `reads`."""

from webhook.cel import EvalError
from webhook.cluster.interface import Resource, Selection
from webhook.cluster.reads import Reads
from webhook.kube.names import dns1123_label
from webhook.paths import Json
from webhook.policy.model import Policy
from webhook.text import private, public, shorten

_MAX_NAME = 253


def declared_resource(policy: Policy, kind: str, namespace: str, reads: Reads) -> Resource:
    """Raises EvalError, also for a kind that is not served: a misspelt one would otherwise never be found."""
    readable = policy.reads.get(kind)
    if readable is None:
        named = private(f"'{shorten(kind, 100)}'", "a kind")
        raise EvalError(public("this policy cannot look up ") + named + public("; add that kind to its reads"))
    if readable.selection.namespace not in ("", namespace):
        raise EvalError(public(f"this policy reads {kind}s in namespace '{readable.selection.namespace}' only"))
    resource = reads.resource_of(readable.api_version, kind)
    if resource is None:
        raise EvalError(public(f"the cluster serves no {kind} in {readable.api_version}; check the policy's reads"))
    return resource


def look_up(
    policy: Policy, reads: Reads, kind: str, namespace: str, name: str, max_bytes: int | None = None
) -> list[Json]:
    resource = declared_resource(policy, kind, namespace, reads)
    # No namespace has any other name, and in a URL it could mean something else.
    if resource.namespaced and namespace and dns1123_label(namespace):
        return []
    return reads.look_up(resource, Selection(namespace, name), max_bytes) if len(name) <= _MAX_NAME else []
