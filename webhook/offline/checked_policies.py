"""Compiles the policies that lie among the checked manifests, as the cluster will when they are applied.

They are not put in force, or a pull request could choose the rules by which it is judged.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from webhook.cluster.interface import identity_of
from webhook.kinds.model import Kind, Kinds, Provenance
from webhook.manifests.document import Document, InputError, InputErrors
from webhook.paths import with_value
from webhook.policy import kind_names, standard, tenants
from webhook.policy.checking import checked
from webhook.policy.in_cluster import NAMESPACED_POLICIES, POLICIES
from webhook.policy.model import DENY, WARN
from webhook.policy.native import compile_policy
from webhook.policy.own_kinds import compile_kind

_WORKLOAD_KIND = ("traingate.dev", "WorkloadKind")
_KUBERNETES_OWN = [kind.policies.identity for kind in standard.ADMISSION_KINDS.values()]
_COMPILED = (POLICIES.identity, NAMESPACED_POLICIES.identity, _WORKLOAD_KIND, *_KUBERNETES_OWN)


class Problem(NamedTuple):
    action: str
    message: str
    # In the document's source.
    line: int | None


def is_policy(document: Document) -> bool:
    return identity_of(document.value) in _COMPILED


class PolicyCompiler:
    def __init__(self, kinds: Kinds, documents: Sequence[Document]) -> None:
        """A policy may name a kind that one of the `documents` describes."""
        self._own_kinds: list[Kind] = [kind for kind in kinds if kind.provenance is Provenance.USERS_OWN]
        for document in documents:
            if identity_of(document.value) == _WORKLOAD_KIND:
                with contextlib.suppress(InputError, InputErrors):
                    self._own_kinds.append(compile_kind(checked(document, "workload-kind")))

    def problems_of(self, document: Document, namespace: str) -> Iterator[Problem]:
        """`namespace` is the one that it would be applied in."""
        try:
            warnings = self._compile(document, namespace)
        except (InputError, InputErrors) as failure:
            errors = failure.errors if isinstance(failure, InputErrors) else [failure]
            yield from (Problem(DENY, error.message, error.line) for error in errors)
            return
        # Each is worded as an error is, with its place first.
        for warning in warnings:
            line, _, message = warning.removeprefix(f"{document.file}:").partition(": ")
            yield Problem(WARN, message, int(line)) if line.isdecimal() else Problem(WARN, warning, None)

    def _compile(self, document: Document, namespace: str) -> Sequence[str]:
        """Gives its warnings."""
        identity = identity_of(document.value)
        document = document._replace(value={key: each for key, each in document.value.items() if key != "status"})
        if identity == _WORKLOAD_KIND:
            compile_kind(checked(document, "workload-kind"))
            return ()
        if identity in _KUBERNETES_OWN:
            return standard.compile_admission_policy(document, is_api_servers=True).warnings
        document = checked(document, "policy")
        if tenants.is_tenants(document):
            document = document._replace(value=with_value(document.value, ("metadata", "namespace"), namespace))
            tenants.check_size(document)
        if errors := kind_names.policy_errors(document, self._own_kinds):
            raise InputErrors(errors)
        return compile_policy(document).warnings
