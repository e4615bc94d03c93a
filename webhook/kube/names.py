"""The syntax of names and labels, and the groups that follow from a username.

Each check gives what is wrong with a text, and nothing if it is valid.
"""

import re
from collections.abc import Callable

Check = Callable[[str], list[str]]

AUTHENTICATED = "system:authenticated"

_LABEL = r"[a-z0-9][-a-z0-9]*+(?<!-)"
_NAME = r"[A-Za-z0-9][-A-Za-z0-9_.]*+(?<![-_.])"
_ENDS = "and start and end with a letter or digit"


def _syntax(pattern: str, limit: int, rule: str) -> Check:
    matches = re.compile(pattern).fullmatch

    def check(text: str) -> list[str]:
        problems = [] if len(text) <= limit else [f"must be no more than {limit} characters"]
        return problems if matches(text) else [*problems, rule]

    return check


dns1123_subdomain = _syntax(
    rf"{_LABEL}(?:\.{_LABEL})*+", 253, f"must be lower-case letters, digits, '-' and '.', {_ENDS}"
)
dns1035_label = _syntax(
    f"(?=[a-z]){_LABEL}", 63, "must be lower-case letters, digits and '-', start with a letter, and not end with '-'"
)
label_value = _syntax(f"(?:{_NAME})?", 63, f"must be letters, digits, '-', '_' and '.', {_ENDS}")
_label = _syntax(_LABEL, 63, f"must be lower-case letters, digits and '-', {_ENDS}")


def dns1123_label(text: str) -> list[str]:
    problems = _label(text)
    return [*problems[:-1], "must not contain dots"] if "." in text and not dns1123_subdomain(text) else problems


def qualified_name(text: str) -> list[str]:
    prefix, slash, name = text.rpartition("/")
    problems = [f"prefix part {problem}" for problem in dns1123_subdomain(prefix)] if slash else []
    return problems + [f"name part {problem}" for problem in (label_value(name) if name else ["must be non-empty"])]


def service_account_groups(username: str) -> list[str]:
    """The groups that a ServiceAccount is in, and none for any other user. All are in AUTHENTICATED besides."""
    match username.split(":"):
        case ["system", "serviceaccount", namespace, _]:
            return ["system:serviceaccounts", f"system:serviceaccounts:{namespace}"]
    return []
