"""Whether the API server reaches a webhook, as a dry run shows it."""

import time
from http import HTTPStatus

from webhook.cli.diagnosis import causes
from webhook.cli.diagnosis.installation import Webhook
from webhook.cli.diagnosis.model import Check, Status
from webhook.cluster.api import Refused, path_of
from webhook.cluster.interface import JOBSETS, NAMESPACES, TRAINING_KINDS, NamespacedName
from webhook.cluster.live import LiveCluster
from webhook.deadline import NO_DEADLINE
from webhook.documents.document import InputError
from webhook.paths import Json, with_value
from webhook.policy.matching import labels_of, selects
from webhook.server import ping

# The API server, JobSet and Kueue must all take it, or it would not get as far as the validating webhook.
_POD = {"restartPolicy": "Never", "containers": [{"name": "none", "image": "none:0"}]}
SAMPLE: Json = {
    "apiVersion": JOBSETS.api_version,
    "kind": JOBSETS.kind,
    "metadata": {"name": "traingate-doctor"},
    "spec": {"suspend": True, "replicatedJobs": [{"name": "none", "template": {"spec": {"template": {"spec": _POD}}}}]},
}


def choose_namespace(cluster: LiveCluster, webhook: Webhook, asked: str | None, preferred: str) -> str:
    """One that the webhook is called for, since a dry run elsewhere would show nothing. Raises InputError."""

    def is_judged(namespace: Json) -> bool:
        is_active = "deletionTimestamp" not in namespace["metadata"]
        return is_active and selects(webhook.spec.get("namespaceSelector") or {}, labels_of(namespace))

    first_choice = cluster.get(NAMESPACES, "", asked or preferred, NO_DEADLINE.reads_end)
    if first_choice is not None and is_judged(first_choice):
        return asked or preferred
    if asked:
        problem = "is not one that traingate judges" if first_choice else "does not exist"
        raise InputError(f"namespace '{asked}' {problem}; choose another, or leave out -n")
    for namespace in filter(is_judged, cluster.each(NAMESPACES, "", NO_DEADLINE.reads_end)):
        return NamespacedName.of(namespace).name
    raise InputError(f"the namespaceSelector of {webhook.name} matches no namespace; see webhook.excludeNamespaces")


def check_reach(cluster: LiveCluster, webhook: Webhook, namespace: str, manifest: Json) -> Check:
    if webhook.version.startswith("0.1."):
        return Check(webhook.name, Status.UNKNOWN, f"traingate {webhook.version} does not answer pings", "Upgrade it.")
    resource = TRAINING_KINDS[manifest["kind"]]
    path = f"{path_of(resource, resource.versions[0], namespace)}?dryRun=All"
    sent = with_value(with_value(manifest, ping.ANNOTATION, webhook.phase), ("metadata", "namespace"), None)
    started = time.monotonic()
    try:
        cluster.api.call("POST", path, NO_DEADLINE.reads_end, sent)
    except Refused as refusal:
        # The name is found to be taken only after admission has passed.
        if refusal.status != HTTPStatus.CONFLICT:
            return _from_refusal(cluster, webhook, refusal, resource.kind)
    return _from_silence(cluster, webhook, seconds=time.monotonic() - started)


def _from_refusal(cluster: LiveCluster, webhook: Webhook, refusal: Refused, kind: str) -> Check:
    reason = refusal.reason
    if f'"{webhook.name}" denied' in reason and ping.REPLY.label in reason:
        return Check(webhook.name, Status.OK, "the API server reaches it")
    if f'failed calling webhook "{webhook.name}"' in reason:
        return Check(webhook.name, Status.FAILED, reason, causes.of_error(cluster, webhook, reason))
    if refusal.status == HTTPStatus.NOT_FOUND:
        advice = f"Install the CRD of {kind}, and run this again."
        return Check(webhook.name, Status.UNKNOWN, f"the cluster has no kind {kind} to make a dry run with", advice)
    if "failed calling webhook" in reason:
        advice = "That other webhook has to work first."
    elif "cannot create resource" in reason:
        advice = f"Run this as a user who may create a {kind}, or choose a namespace with -n. Nothing is stored."
    else:
        advice = "With -f, give a manifest that the cluster admits, or choose another namespace with -n."
    return Check(webhook.name, Status.UNKNOWN, f"the dry run was refused for another reason: {reason}", advice)


def _from_silence(cluster: LiveCluster, webhook: Webhook, seconds: float) -> Check:
    """The ping was admitted, which a replica that saw it would not have done."""
    if webhook.spec["failurePolicy"] == "Ignore":
        message = "it did not answer, and failurePolicy is Ignore, so writes are admitted unchecked"
        has_timed_out = seconds >= webhook.spec["timeoutSeconds"]
        return Check(webhook.name, Status.FAILED, message, causes.of_silence(cluster, webhook, has_timed_out))
    advice = (
        "Either its rules, objectSelector or matchConditions were edited, which `helm upgrade` puts right, or a "
        "replica is older than this command."
    )
    return Check(webhook.name, Status.FAILED, "the dry run was admitted without its reply", advice)
