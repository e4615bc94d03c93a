"""Named string formats. Each check returns what is wrong with a text, and nothing if it is valid."""

import re
from collections.abc import Callable

from webhook.cel.functions import function, method, succeeds
from webhook.cel.libraries.urls import is_url
from webhook.cel.times import Timestamp
from webhook.cel.values import NOTHING, Maybe, Opaque
from webhook.kube.names import Check, dns1035_label, dns1123_label, dns1123_subdomain, label_value, qualified_name


def _prefix(check: Check) -> Check:
    """A prefix may end in a dash, since a suffix will follow."""
    return lambda text: check(text[:-2] + "a" if len(text) > 1 and text.endswith("-") else text)


def _simple(is_valid: Callable[[str], object], problem: str) -> Check:
    return lambda text: [] if is_valid(text) else [problem]


def _matching(pattern: str, problem: str) -> Check:
    return _simple(lambda text: re.fullmatch(pattern, text), problem)


date_time = _simple(lambda text: succeeds(Timestamp.parse, text.upper()), "invalid datetime")

_CHECKS: dict[str, Check] = {
    "dns1123Label": dns1123_label,
    "dns1123Subdomain": dns1123_subdomain,
    "dns1035Label": dns1035_label,
    "dns1123LabelPrefix": _prefix(dns1123_label),
    "dns1123SubdomainPrefix": _prefix(dns1123_subdomain),
    "dns1035LabelPrefix": _prefix(dns1035_label),
    "qualifiedName": qualified_name,
    "labelValue": label_value,
    "uri": _simple(is_url, "invalid URI"),
    "uuid": _matching(r"(?ai)[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", "does not match the UUID format"),
    "byte": _matching(r"(?=.)([A-Za-z0-9+/]{4})*+([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?", "invalid base64"),
    "date": _simple(lambda text: succeeds(Timestamp.parse, f"{text}T00:00:00Z"), "invalid date"),
    "datetime": date_time,
}


class NamedFormat(Opaque):
    __slots__ = ("name",)
    type_name = "kubernetes.NamedFormat"

    def __init__(self, name: str) -> None:
        self.name = name

    def identity(self) -> str:
        return self.name


@function("format.named")
def named(name: str) -> Maybe:
    return Maybe(NamedFormat(name)) if name in _CHECKS else NOTHING


@method("validate", cost=40)
def validate(named_format: NamedFormat, text: str) -> Maybe:
    problems = _CHECKS[named_format.name](text)
    return Maybe(problems) if problems else NOTHING


def _register(named_format: NamedFormat) -> None:
    @function(f"format.{named_format.name}")
    def constant() -> NamedFormat:
        return named_format


for _name in _CHECKS:
    _register(NamedFormat(_name))
