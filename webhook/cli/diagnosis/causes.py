"""Why an API server most likely cannot reach a webhook, and what to do about it."""

import re

from webhook.cli.diagnosis.installation import Webhook
from webhook.cluster.interface import ReadFailed, Resource
from webhook.cluster.live import LiveCluster
from webhook.deadline import NO_DEADLINE
from webhook.paths import lookup

_ENDPOINT_SLICES = Resource("discovery.k8s.io", ("v1",), "endpointslices", "EndpointSlice", namespaced=True)

_OVERLAY = "On EKS with an overlay CNI, the control plane cannot reach pods' addresses: set hostNetwork=true."
_DROPPED = (
    "Packets are probably dropped on the way. A private GKE control plane may reach only ports 443 and 10250: set "
    "containerPort=10250, or open the pods' port. Elsewhere, look at security groups and networkPolicy.from. "
    f"{_OVERLAY} If the replicas' metrics count these reviews, they are overloaded instead."
)
_UNTRUSTED = (
    "The caBundle does not vouch for the certificate that is served. The replicas write it if tls.mode is "
    "selfManaged, so read their log; in the other modes cert-manager or tls.existingSecret.caBundle provides it."
)
# The first pattern that an error matches gives its cause.
_CAUSES = {
    r"Address is not allowed": _OVERLAY,
    r"certificate is valid for|not valid for any names": (
        "The certificate is not for the Service's name. With containerPort 10250 on Fargate it is the kubelet's: "
        "choose another port. Otherwise, issue one for <service>.<namespace>.svc."
    ),
    r"certificate has expired": "The certificate has expired, or a clock is wrong. Renew it; see certs/README.md.",
    r"x509|unable to load root certificates": _UNTRUSTED,
    r"remote error: tls|asked for the client to provide credentials|client certificate": (
        "The replicas want a client certificate that the API server does not send; see tls.clientAuth."
    ),
    r'service "[^"]*" not found': "Its Service is gone. `helm upgrade` puts it back.",
    r"No agent available": "The control plane's tunnel is down. Look at the konnectivity-agent pods in kube-system.",
}
_TIMEOUT = re.compile(r"deadline exceeded|i/o timeout|Client\.Timeout|handshake timeout|no route to host")


def of_error(cluster: LiveCluster, webhook: Webhook, error: str) -> str:
    """`error` is what the API server said when its call failed."""
    for pattern, known_cause in _CAUSES.items():
        if re.search(pattern, error):
            return known_cause
    if cause := _no_ready_replica(cluster, webhook):
        return cause
    if _TIMEOUT.search(error):
        return _DROPPED
    if "connection refused" in error:
        return "Nothing listens at that address. In an IPv6 cluster, set bindAddress to [::]."
    return "The replicas' log may say more."


def of_silence(cluster: LiveCluster, webhook: Webhook, has_timed_out: bool) -> str:
    """The API server keeps an ignored error to itself, so this goes by what else can be seen."""
    if cause := _no_ready_replica(cluster, webhook):
        return cause
    if has_timed_out:
        return _DROPPED
    if not webhook.spec["clientConfig"].get("caBundle"):
        return _UNTRUSTED
    return (
        "The call failed at once, as it does for a certificate that is not trusted or an address that the control "
        "plane may not use. The API server's log has the error, after 'failing open'; with webhook.failurePolicy=Fail "
        "this command shows it."
    )


def _no_ready_replica(cluster: LiveCluster, webhook: Webhook) -> str | None:
    """None if there is one, or if that cannot be told."""
    if (service := webhook.service) is None:
        return None
    try:
        slices = cluster.find(
            _ENDPOINT_SLICES, service.namespace, NO_DEADLINE.reads_end, {"kubernetes.io/service-name": service.name}
        )
    except ReadFailed:
        return None
    endpoints = [endpoint for one in slices for endpoint in one.get("endpoints") or ()]
    # An endpoint that does not say whether it is ready counts as ready.
    if any(lookup(endpoint, ("conditions", "ready")) is not False for endpoint in endpoints):
        return None
    return f"No replica is ready. See why with `kubectl describe deployments,pods -n {service.namespace}`."
