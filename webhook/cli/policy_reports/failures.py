"""Why reports could not be kept, and what to do about it."""

import collections
import http

from webhook.cluster.api import Refused
from webhook.cluster.interface import ReadFailed, Resource
from webhook.documents.document import InputError

# One missing permission fails every report in the same way, and must not bury the other errors.
_SHOWN_OF_EACH_SORT = 5


class Failures:
    def __init__(self) -> None:
        self._by_remedy: dict[str, list[str]] = collections.defaultdict(list)

    def add(self, verb: str, resource: Resource, subject: str, error: ReadFailed) -> None:
        self._by_remedy[_remedy(verb, resource, error)].append(f"cannot {verb} {subject}: {error}")

    def add_missing_crd(self, resource: Resource) -> None:
        remedy = f"install the CRD {resource.full_name}, which comes with Kyverno (docs/reports.md)"
        self._by_remedy[remedy].append(f"the cluster does not serve {resource.kind} in {resource.api_version}")

    @property
    def errors(self) -> list[InputError]:
        errors = []
        for remedy, problems in self._by_remedy.items():
            shown = problems[:_SHOWN_OF_EACH_SORT]
            if more := len(problems) - len(shown):
                shown.append(f"{more} more failed like that")
            errors += [InputError(f"{problem}; {remedy}") for problem in shown]
        return errors


def _remedy(verb: str, resource: Resource, error: ReadFailed) -> str:
    if not isinstance(error, Refused) or error.status >= http.HTTPStatus.TOO_MANY_REQUESTS:
        return "run it again when the API server is well"
    if error.status == http.HTTPStatus.UNAUTHORIZED:
        return "check the kubeconfig"
    # A quota or an admission policy answers with the same status as RBAC.
    if error.status == http.HTTPStatus.FORBIDDEN and f"cannot {verb} resource" in error.reason:
        return f"grant this account list, create, update and delete on {resource.full_name}"
    if error.status == http.HTTPStatus.CONFLICT and verb == "create":
        return "unless another audit has just made it, it lacks traingate's labels: delete it, or change --reporter"
    if error.status in (http.HTTPStatus.CONFLICT, http.HTTPStatus.GONE):
        return "the reports changed meanwhile, so run it again"
    return "let the cluster's quotas and admission policies admit this write"
