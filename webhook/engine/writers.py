"""Who is writing: a user, or a controller. It goes by the username, because anyone can write an owner reference."""

from webhook.cluster.interface import CONTROLLERS_RIGHT, Right
from webhook.cluster.reads import Reads
from webhook.engine.request import Request
from webhook.engine.writes import Writer
from webhook.kinds.model import Kind, Kinds
from webhook.policy.config import DEFAULT_ACCOUNTS
from webhook.policy.ruleset import RuleSet
from webhook.scheduling.flavors import KUEUE, MULTIKUEUE
from webhook.workload import relations

_SERVICE_ACCOUNT = "system:serviceaccount:"
# The second is for a kube-controller-manager without --use-service-account-credentials.
_GARBAGE_COLLECTORS = ("system:serviceaccount:kube-system:generic-garbage-collector", "system:kube-controller-manager")
_WRITERS = {"": Writer.USER, KUEUE: Writer.KUEUE, MULTIKUEUE: Writer.MULTIKUEUE}


def role_by_name(request: Request, rules: RuleSet) -> str:
    """The writer's key in Config's `controllers`, or "" for a user."""
    if role := rules.config.roles.get(request.username):
        return role
    usual = _usual_controller(request, rules)
    return usual[0] if usual else ""


def may_be_a_tenants(request: Request, rules: RuleSet, reads: Reads) -> bool:
    """Where a controller is not installed, a tenant may own its usual namespace. Raises ReadFailed."""
    if request.username in DEFAULT_ACCOUNTS:
        return not reads.has_controllers_rights(request.username, CONTROLLERS_RIGHT)
    if request.username.startswith(_SERVICE_ACCOUNT) and (usual := _usual_controller(request, rules)):
        return not reads.has_controllers_rights(request.username, usual[1])
    return False


def _usual_controller(request: Request, rules: RuleSet) -> tuple[str, Right] | None:
    """The controller that runs or makes such objects and usually has this username, and a right that it must have.

    There is none if Config says which usernames that controller has.
    """
    if (written := rules.kinds.find(request.resource)) is None:
        return None
    for kind, verb in (*((owner, "create") for owner in rules.kinds.owners_of(request.resource)), (written, "update")):
        controller = kind.controller
        if controller and request.username in controller.accounts and controller.name not in rules.config.controllers:
            return controller.name, Right(verb, written.resource)
    return None


def writer_of(request: Request, role: str, is_owners_controller: bool) -> Writer:
    if is_owners_controller:
        return Writer.OWNERS_CONTROLLER
    if request.username in _GARBAGE_COLLECTORS and request.old is not None:
        return Writer.GARBAGE_COLLECTOR
    return _WRITERS.get(role, Writer.OPERATOR)


def judged_owner(request: Request, role: str, kinds: Kinds) -> Kind | None:
    """The kind of the job for which its controller writes this object, if that kind is on and so was judged."""
    if not role or request.object is None:
        return None
    for kind in kinds.owners_of(request.resource):
        is_its_controller = kind.controller is not None and kind.controller.name == role
        if (
            is_its_controller
            and kinds.find(kind.resource)
            and relations.controlling_owner(request.object, kind.resource)
        ):
            return kind
    return None
