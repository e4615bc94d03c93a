"""The checks of `traingate doctor`: what is installed, the controllers' accounts, the way to the webhook, its rules."""

import enum
import re
import time
from collections.abc import Iterator
from http import HTTPStatus
from typing import NamedTuple

import orjson

from webhook.cli.installation import CHARTS_LABEL, CONFIGURATIONS, Installation, read_installation
from webhook.cluster.api import Refused, path_of
from webhook.cluster.interface import (
    CONTROLLERS_RIGHT,
    JOBSETS,
    NAMESPACES,
    PODS,
    TRAINING_KINDS,
    TRAINJOBS,
    WORKLOADS,
    Frozen,
    NamespacedName,
    ReadFailed,
    Resource,
    Unknown,
)
from webhook.cluster.inventory import CONFIG_MAPS, SERVICE_ACCOUNTS
from webhook.cluster.live import LiveCluster
from webhook.deadline import NO_DEADLINE
from webhook.manifests.document import InputError, InputErrors
from webhook.manifests.reading import read_documents
from webhook.paths import Json, lookup, text_at, with_value
from webhook.policy.checking import checked
from webhook.policy.config import Config
from webhook.policy.loading import load
from webhook.policy.matching import labels_of, selects
from webhook.server import ping
from webhook.workload.progress import true_conditions


class Status(enum.StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"
    # The check could not be made.
    UNKNOWN = "unknown"


class Check(NamedTuple):
    subject: str
    status: Status
    # What was seen.
    message: str
    # What that most likely means, and what to do.
    advice: str = ""


DEPLOYMENTS = Resource("apps", ("v1",), "deployments", "Deployment", namespaced=True)


class Webhook(NamedTuple):
    """The webhook that takes users' writes in one phase. The one for outages has the same clientConfig."""

    phase: str
    configuration: Json
    # Its item in the configuration's `webhooks`.
    spec: Json

    @property
    def name(self) -> str:
        return str(self.spec["name"])

    @property
    def service(self) -> NamespacedName | None:
        """None if it is called by URL."""
        service = self.spec["clientConfig"].get("service")
        return NamespacedName(service["namespace"], service["name"]) if service else None


def webhook_name(phase: str) -> str:
    return f"{phase}.traingate.dev"


def find_name(cluster: LiveCluster) -> str:
    """The name of the only release's webhook configurations, or the usual name if there are none. Raises InputError."""
    names = {
        NamespacedName.of(configuration).name
        for resource in CONFIGURATIONS.values()
        for configuration in cluster.each(resource, "", NO_DEADLINE.reads_end, CHARTS_LABEL)
    }
    if len(names) > 1:
        raise InputError(f"traingate is installed more than once; choose with --name: {', '.join(sorted(names))}")
    return min(names, default="traingate")


def read_webhook(cluster: LiveCluster, name: str, phase: str) -> Webhook | None:
    configuration = cluster.get(CONFIGURATIONS[phase], "", name, NO_DEADLINE.reads_end) or {}
    for spec in lookup(configuration, ("webhooks",)) or ():
        if spec["name"] == webhook_name(phase):
            return Webhook(phase, configuration, spec)
    return None


_CRDS = Resource("apiextensions.k8s.io", ("v1",), "customresourcedefinitions", "CustomResourceDefinition", False)
_OUTAGE_ACCOUNTS = ("metadata", "annotations", "traingate.dev/outage-accounts")
_SERVICE_ACCOUNT = re.compile(r"system:serviceaccount:(?P<namespace>[^:]+):(?P<name>[^:]+)")
_POD_SPEC = ("spec", "template", "spec")


class ControllerAccount(NamedTuple):
    name: str
    # The chart's value that lists its accounts.
    value: str
    accounts: list[str]
    # The kind whose CRD shows that it is installed. MultiKueue's manager runs in another cluster, and has none.
    resource: Resource | None


class OutageAccounts(NamedTuple):
    """Whom the webhook configurations let through while no replica answers."""

    controllers: dict[str, list[str]]
    outage_users: list[str]
    # Those of the chart's own choosing, which count only if they may patch JobSets in every namespace.
    defaults: frozenset[str]


def check_accounts(cluster: LiveCluster, webhook: Webhook) -> Iterator[Check]:
    try:
        in_outages = _read_outage_accounts(webhook)
        configured = _read_config(cluster, webhook).controllers
    except (Unknown, ReadFailed, InputError, InputErrors) as error:
        yield Check("accounts", Status.UNKNOWN, str(error))
        return
    for role, accounts in configured.items():
        if differing := set(accounts) ^ set(in_outages.controllers.get(role, ())):
            message = f"the Config and the webhook configurations disagree on {', '.join(sorted(differing))}"
            advice = f"Make config.controllers.{role} equal to the list in the Config that the replicas read."
            yield Check("accounts", Status.WARNING, message, advice)
    for controller in (
        ControllerAccount("JobSet", "webhook.outageUsers", in_outages.outage_users, JOBSETS),
        ControllerAccount("Trainer", "config.controllers.trainer", configured["trainer"], TRAINJOBS),
        ControllerAccount("Kueue", "config.controllers.kueue", configured["kueue"], WORKLOADS),
        ControllerAccount("MultiKueue", "config.controllers.multikueue", configured["multikueue"], None),
    ):
        try:
            yield from _check_controller(cluster, controller, in_outages.defaults)
        except ReadFailed as error:
            yield Check(controller.name, Status.UNKNOWN, str(error))


def _read_outage_accounts(webhook: Webhook) -> OutageAccounts:
    try:
        stored = orjson.loads(lookup(webhook.configuration, _OUTAGE_ACCOUNTS) or "")
        return OutageAccounts(dict(stored["controllers"]), list(stored["outageUsers"]), frozenset(stored["defaults"]))
    except (ValueError, TypeError, KeyError):
        raise Unknown(
            "the webhook configurations do not list the controllers' accounts; upgrade the release with this chart"
        ) from None


def _read_config(cluster: LiveCluster, webhook: Webhook) -> Config:
    """The Config that the replicas mount, with nothing but its controllers."""
    service = webhook.service
    deployment = cluster.get(DEPLOYMENTS, service.namespace, service.name, NO_DEADLINE.reads_end) if service else None
    if service is None or deployment is None:
        raise Unknown("traingate's Deployment was not found, so its Config is not known")
    volumes = lookup(deployment, (*_POD_SPEC, "volumes")) or ()
    config_maps = {volume["name"]: lookup(volume, ("configMap", "name")) for volume in volumes}
    # The chart mounts an existingConfigMap as `config`, and its own as `rules`.
    name = config_maps.get("config") or config_maps.get("rules") or ""
    config_map = cluster.get(CONFIG_MAPS, service.namespace, name, NO_DEADLINE.reads_end)
    text = lookup(config_map, ("data", "config.yaml")) or ""
    place = f"config.yaml in ConfigMap {service.namespace}/{name}"
    if not (documents := read_documents(place, text.encode())):
        raise Unknown(f"there is no {place}")
    return Config({"controllers": checked(documents[0], "config").value.get("controllers", {})})


def _check_controller(cluster: LiveCluster, controller: ControllerAccount, defaults: frozenset[str]) -> Iterator[Check]:
    """The defaults are alternatives for different installs, so it is no fault that some of them do not exist."""
    usable = []
    for account in controller.accounts:
        if (match := _SERVICE_ACCOUNT.fullmatch(account)) is None:
            usable.append(f"{account} (a user, whom Kubernetes cannot look up)")
        elif cluster.get(SERVICE_ACCOUNTS, match["namespace"], match["name"], NO_DEADLINE.reads_end) is None:
            if account not in defaults:
                advice = f"Correct it in {controller.value}. Whoever creates it would be trusted as a controller."
                yield Check(controller.name, Status.WARNING, f"{account} does not exist", advice)
        elif account in defaults and not cluster.has_controllers_rights(
            account, CONTROLLERS_RIGHT, NO_DEADLINE.reads_end
        ):
            message = f"{account} is not trusted as a controller, because it may not patch JobSets in every namespace"
            yield Check(controller.name, Status.WARNING, message, "If it is the controller's, repair its RBAC.")
        else:
            usable.append(account)
    if usable:
        yield Check(controller.name, Status.OK, f"known as {', '.join(usable)}")
    elif resource := controller.resource:
        if cluster.get(_CRDS, "", f"{resource.plural}.{resource.group}", NO_DEADLINE.reads_end) is None:
            yield Check(controller.name, Status.OK, "not installed")
        else:
            message = f"its CRD is installed, but {controller.value} has no account that it could be running as"
            yield Check(controller.name, Status.FAILED, message, _advice_on_unknown(cluster, controller))


def _advice_on_unknown(cluster: LiveCluster, controller: ControllerAccount) -> str:
    advice = "Its writes are judged as a user's, and are blocked in an outage. Add its account to that value."
    try:
        candidates = sorted(set(_accounts_of_deployments(cluster, controller.name.lower())))
    except ReadFailed:
        return advice
    return f"{advice} Deployments with a name like its own run as {', '.join(candidates)}." if candidates else advice


def _accounts_of_deployments(cluster: LiveCluster, word: str) -> Iterator[str]:
    for deployment in cluster.each(DEPLOYMENTS, "", NO_DEADLINE.reads_end):
        namespace, name = NamespacedName.of(deployment)
        if word in name:
            account = lookup(deployment, (*_POD_SPEC, "serviceAccountName")) or "default"
            yield f"system:serviceaccount:{namespace}:{account}"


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
        problem = "is not covered by the webhook" if first_choice else "does not exist"
        raise InputError(f"namespace '{asked}' {problem}; choose another, or leave out -n")
    for namespace in filter(is_judged, cluster.each(NAMESPACES, "", NO_DEADLINE.reads_end)):
        return NamespacedName.of(namespace).name
    raise InputError(f"the namespaceSelector of {webhook.name} matches no namespace; see webhook.excludeNamespaces")


def check_reach(cluster: LiveCluster, webhook: Webhook, namespace: str, manifest: Json) -> tuple[Check, str]:
    """Also gives the digest of the rules of the replica that answered, or "" if none did."""
    resource = TRAINING_KINDS[manifest["kind"]]
    path = f"{path_of(resource, resource.versions[0], namespace)}?dryRun=All"
    sent = with_value(with_value(manifest, ping.ANNOTATION, webhook.phase), ("metadata", "namespace"), None)
    started = time.monotonic()
    try:
        cluster.api.call("POST", path, NO_DEADLINE.reads_end, sent)
    except Refused as refusal:
        # The name is found to be taken only after admission has passed.
        if refusal.status != HTTPStatus.CONFLICT:
            return _from_refusal(cluster, webhook, refusal, resource.kind), ping.digest_in(refusal.reason)
    return _from_silence(cluster, webhook, seconds=time.monotonic() - started), ""


def _from_refusal(cluster: LiveCluster, webhook: Webhook, refusal: Refused, kind: str) -> Check:
    reason = refusal.reason
    if f'"{webhook.name}" denied' in reason and ping.REPLY.label in reason:
        return Check(webhook.name, Status.OK, "the API server reaches it")
    if f'failed calling webhook "{webhook.name}"' in reason:
        return Check(webhook.name, Status.FAILED, reason, of_error(cluster, webhook, reason))
    if refusal.status == HTTPStatus.NOT_FOUND:
        advice = f"Install the CRD of {kind}, and run this again."
        return Check(webhook.name, Status.UNKNOWN, f"the cluster has no kind {kind} to make a dry run with", advice)
    if "failed calling webhook" in reason:
        advice = "The API server calls that webhook before this one. Mend it, and run this again."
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
        return Check(webhook.name, Status.FAILED, message, of_silence(cluster, webhook, has_timed_out))
    advice = (
        "Either its rules, objectSelector or matchConditions were edited, which `helm upgrade` puts right, or a "
        "replica is older than this command."
    )
    return Check(webhook.name, Status.FAILED, "the dry run was admitted without an answer from this webhook", advice)


_RULES = "Config"
_PROXY_SECONDS = 5


def check_rules(cluster: LiveCluster, webhook: Webhook, answered: set[str]) -> Iterator[Check]:
    """`answered` has the digests that came with the dry runs. Those reach one replica, so each pod is asked too."""
    try:
        installation = read_installation(cluster, webhook.configuration)
    except (Unknown, ReadFailed) as error:
        yield Check(_RULES, Status.UNKNOWN, f"the release's Config and policies cannot be read: {error}")
        return
    by_pod, not_ready, problem = _digests_of_pods(cluster, installation)
    for name in not_ready:
        advice = f"If that lasts, see why with `kubectl describe pod {name} -n {installation.namespace}` and its log."
        yield Check("Replicas", Status.WARNING, f"pod {name} is not ready", advice)
    behind = [f"pod {name}" for name, digest in by_pod.items() if digest != installation.digest]
    if not behind and answered - {installation.digest}:
        behind = ["the replica that answered"]
    if behind:
        message = f"the latest Config and policies have not been loaded by {', '.join(behind)}"
        yield Check(_RULES, Status.FAILED, message, _why_behind(installation))
    elif problem:
        advice = "This needs `get` on pods/proxy, and the API server must be able to reach the pods' port."
        yield Check(
            _RULES, Status.WARNING, f"not every replica could be asked which Config it has loaded: {problem}", advice
        )
    elif by_pod or answered:
        who = f"each of {len(by_pod)} replicas" if len(by_pod) > 1 else "the replica that answered"
        yield Check(_RULES, Status.OK, f"{who} serves the latest one")


def _digests_of_pods(cluster: LiveCluster, installation: Installation) -> tuple[dict[str, str], list[str], str]:
    """Those of the pods that get reviews, by name; the pods that are not ready; and why a digest is missing."""
    digests: dict[str, str] = {}
    not_ready = []
    try:
        for pod in cluster.each(PODS, installation.namespace, NO_DEADLINE.reads_end, installation.selector):
            if "deletionTimestamp" in pod["metadata"]:
                continue
            if "Ready" not in true_conditions(pod):
                not_ready.append(pod["metadata"]["name"])
            else:
                name, port = (
                    pod["metadata"]["name"],
                    lookup(pod, ("spec", "containers", 0, "ports", 0, "containerPort")),
                )
                path = f"{path_of(PODS, 'v1', installation.namespace)}/https:{name}:{port}/proxy{ping.DIGEST_PATH}"
                # A replica of an older release has no such path.
                digests[name] = text_at(cluster.api.get(path, time.monotonic() + _PROXY_SECONDS), "digest")
    except (ReadFailed, Frozen) as error:
        return digests, not_ready, str(error)
    return digests, not_ready, ""


def _why_behind(installation: Installation) -> str:
    try:
        load(installation.sources)
    except InputErrors as errors:
        return f"They do not load, so the last good version stays in force, and no new pod will start: {errors}"
    return "A kubelet takes up to two minutes to update a ConfigMap's files. If this lasts, read the replica's log."
