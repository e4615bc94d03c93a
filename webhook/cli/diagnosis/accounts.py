"""Whether the controllers' accounts in the installed configuration exist."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import orjson

from webhook.cli.diagnosis.installation import DEPLOYMENTS, Webhook
from webhook.cli.diagnosis.model import Check, Status
from webhook.cluster.interface import (
    CONTROLLERS_RIGHT,
    JOBSETS,
    TRAINJOBS,
    WORKLOADS,
    NamespacedName,
    ReadFailed,
    Resource,
    Unknown,
)
from webhook.cluster.inventory import CONFIG_MAPS, SERVICE_ACCOUNTS
from webhook.cluster.live import LiveCluster
from webhook.deadline import NO_DEADLINE
from webhook.documents.document import InputError, InputErrors
from webhook.documents.reading import read_documents
from webhook.paths import lookup
from webhook.policy.checking import checked
from webhook.policy.config import Config

_CRDS = Resource("apiextensions.k8s.io", ("v1",), "customresourcedefinitions", "CustomResourceDefinition", False)
_OUTAGE_ACCOUNTS = ("metadata", "annotations", "traingate.dev/outage-accounts")
_SERVICE_ACCOUNT = re.compile(r"system:serviceaccount:(?P<namespace>[^:]+):(?P<name>[^:]+)")
_POD = ("spec", "template", "spec")


class Controller(NamedTuple):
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
        Controller("JobSet", "webhook.outageUsers", in_outages.outage_users, JOBSETS),
        Controller("Trainer", "config.controllers.trainer", configured["trainer"], TRAINJOBS),
        Controller("Kueue", "config.controllers.kueue", configured["kueue"], WORKLOADS),
        Controller("MultiKueue", "config.controllers.multikueue", configured["multikueue"], None),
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
        raise Unknown("the webhook configurations do not list them; upgrade the release with this chart") from None


def _read_config(cluster: LiveCluster, webhook: Webhook) -> Config:
    """The Config that the replicas mount, with nothing but its controllers."""
    service = webhook.service
    deployment = cluster.get(DEPLOYMENTS, service.namespace, service.name, NO_DEADLINE.reads_end) if service else None
    if service is None or deployment is None:
        raise Unknown("traingate's Deployment was not found, so its Config is not known")
    volumes = lookup(deployment, (*_POD, "volumes")) or ()
    config_maps = {volume["name"]: lookup(volume, ("configMap", "name")) for volume in volumes}
    # The chart mounts an existingConfigMap as `config`, and its own as `rules`.
    name = config_maps.get("config") or config_maps.get("rules") or ""
    config_map = cluster.get(CONFIG_MAPS, service.namespace, name, NO_DEADLINE.reads_end)
    text = lookup(config_map, ("data", "config.yaml")) or ""
    place = f"config.yaml in ConfigMap {service.namespace}/{name}"
    if not (documents := read_documents(place, text.encode())):
        raise Unknown(f"there is no {place}")
    return Config({"controllers": checked(documents[0], "config").value.get("controllers", {})})


def _check_controller(cluster: LiveCluster, controller: Controller, defaults: frozenset[str]) -> Iterator[Check]:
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
            message = f"{account} does not count, because it may not patch JobSets in every namespace"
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


def _advice_on_unknown(cluster: LiveCluster, controller: Controller) -> str:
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
            account = lookup(deployment, (*_POD, "serviceAccountName")) or "default"
            yield f"system:serviceaccount:{namespace}:{account}"
