"""A container's variables, and `$(NAME)` as the kubelet expands it."""

import re
from typing import NamedTuple

from webhook.launch.pods import INDEX_VARIABLE, Pods
from webhook.launch.values import NOT_KNOWN, UNKNOWN, Allowance, Value
from webhook.paths import Json, Path, text_at

_REFERENCE = re.compile(r"\$\$|\$\(([^()$]{1,253})\)")
# The kubelet adds these for Services, and the webhooks of GKE for TPUs.
_ADDED_ELSEWHERE = re.compile(r".*_SERVICE_(HOST|PORT.*)|.*_PORT_[0-9]+_.*|KUBERNETES_PORT|(TPU|MEGASCALE)_.*")


class Variables(NamedTuple):
    values: dict[str, Value]
    # Whether others may come from `envFrom`, a controller that is not known, or a file that a script has read.
    # The image may always have others, so no finding is certain that rests on a variable's absence.
    may_have_others: bool

    def get(self, name: str) -> Value | None:
        return self.values.get(name) or (NOT_KNOWN if self.may_have_others else None)


class EarlyReference(NamedTuple):
    """A `$(NAME)` in a variable's value that stays as it is, because NAME comes later."""

    name: str
    within: Value


class Kubelet:
    """It works out one container's variables, each from those before it."""

    def __init__(self, pods: Pods, container: Json, path: Path, allowance: Allowance) -> None:
        self._allowance = allowance
        self._unresolved: list[str] = []
        self._has_env_from = bool(container.get("envFrom"))
        self.variables = Variables({}, self._has_env_from or not pods.owner.is_well_known)
        # By variable, the field of the downward API that gives nothing.
        self.empty_fields: dict[str, str] = {}
        found = self.variables.values
        references = []
        for index, variable in enumerate(container.get("env") or ()):
            name = variable.get("name") or ""
            if variable.get("valueFrom"):
                field = text_at(variable, "valueFrom", "fieldRef", "fieldPath")
                found[name] = Value(pods.field(field), (*path, "env", index, "valueFrom"), 0, name)
                if not found[name].text:
                    self.empty_fields[name] = field
            else:
                written = variable.get("value") or ""
                text = self.expand(written) if type(written) is str else UNKNOWN
                found[name] = Value(text, (*path, "env", index, "value"), 0, name)
                if self._unresolved and type(written) is str:
                    references += [EarlyReference(each, found[name]) for each in dict.fromkeys(self._unresolved)]
        for name, text in pods.added_variables.items():
            # The Job controller leaves a container's own index alone. Of two other variables, the later one wins.
            if name != INDEX_VARIABLE or name not in found:
                found[name] = Value(text, name=name)
        self.early_references = [
            each
            for each in references
            if each.name in found and each.name != each.within.name and not self._has_env_from
        ]

    def expand(self, text: str) -> str:
        self._unresolved = []
        return _REFERENCE.sub(self._replacement, text) if "$" in text else text

    def _replacement(self, reference: re.Match[str]) -> str:
        if (name := reference[1]) is None:
            return "$"
        if (value := self.variables.values.get(name)) is not None:
            return self._allowance.take(value.text)
        self._unresolved.append(name)
        may_be_set = self.variables.may_have_others or _ADDED_ELSEWHERE.fullmatch(name)
        return UNKNOWN if may_be_set and name.isidentifier() else reference[0]
