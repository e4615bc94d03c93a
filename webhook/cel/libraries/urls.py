"""URLs, as Go reads them: an absolute URL or an absolute path."""

import re
from urllib.parse import quote, unquote, unquote_plus, unquote_to_bytes

from webhook.cel.errors import EvalError
from webhook.cel.functions import function, method, succeeds
from webhook.cel.values import Meter, Opaque

_BAD_ESCAPE = r"%(?![0-9a-fA-F]{2})"
_USER = r"[A-Za-z0-9\-._:~!$&'()*+,;=%@]*"
_HOST_CHARACTER = r"""[A-Za-z0-9\-._~!$&'()*+,;=:\[\]<>"\x80-\U0010ffff]|%25|%[89a-fA-F][0-9a-fA-F]"""
_ESCAPED_PATH = r"[A-Za-z0-9\-._~!$&'()*+,;=:@\[\]%/]*"


class URL(Opaque):
    __slots__ = ("host", "path", "query", "scheme", "text")
    type_name = "kubernetes.URL"

    def __init__(self, text: str) -> None:
        self.text = text
        scheme = re.match(r"[A-Za-z][A-Za-z0-9+.-]*+:", text)
        self.scheme = scheme[0][:-1].lower() if scheme else ""
        rest, _, self.query = text[scheme.end() if scheme else 0 :].partition("#")[0].partition("?")
        if re.search(r"[\x00-\x1f\x7f]", text) or not (scheme or rest.startswith("/")):
            raise self._invalid("it must be an absolute URL or an absolute path")
        self.host = ""
        if rest.startswith("//") and (scheme or not rest.startswith("///")):
            authority, slash, path = rest[2:].partition("/")
            self.host, rest = self._host(authority), slash + path
        # mailto:a@b has a scheme and nothing else.
        self.path = rest if rest.startswith("/") else ""
        if re.search(_BAD_ESCAPE, self.path + " " + text.partition("#")[2]):
            raise self._invalid("a % must be followed by two hexadecimal digits")

    def _host(self, authority: str) -> str:
        user, _, host = authority.rpartition("@")
        after_name = (
            host.rpartition("]")[2] if host.startswith("[") else "".join(host.rpartition(":")[1:] * (":" in host))
        )
        if not re.fullmatch(r"(:[0-9]*)?", after_name):
            raise self._invalid("its port is not a number")
        if not re.fullmatch(f"(?:{_HOST_CHARACTER})*+", host):
            raise self._invalid("its host has a character that no host may have")
        if not re.fullmatch(_USER, user) or re.search(_BAD_ESCAPE, user):
            raise self._invalid("its user or password must be escaped")
        # Few policies read URLs, and every start would pay for this import.
        return unquote(host)

    def _invalid(self, reason: str) -> EvalError:
        # The text is left out: it may hold a password.
        return EvalError(f"not a URL: {reason}")

    def host_and_port(self) -> tuple[str, str]:
        name, colon, port = self.host.rpartition(":")
        if not colon or "]" in port:
            name, port = self.host, ""
        return name[1:-1] if name.startswith("[") and name.endswith("]") else name, port

    def identity(self) -> str:
        return self.scheme + self.text[len(self.scheme) :]

    def __str__(self) -> str:
        return self.text


@function("url", cost=100)
def url(text: str) -> URL:
    return URL(text)


@function("isURL", cost=100)
def is_url(text: str) -> bool:
    return succeeds(URL, text)


@method("getScheme")
def scheme_of(address: URL) -> str:
    return address.scheme


@method("getHost")
def host_of(address: URL) -> str:
    return address.host


@method("getHostname")
def hostname_of(address: URL) -> str:
    return address.host_and_port()[0]


@method("getPort")
def port_of(address: URL) -> str:
    return address.host_and_port()[1]


@method("getEscapedPath")
def escaped_path_of(meter: Meter, address: URL) -> str:
    meter.charge(len(address.path))
    if re.fullmatch(_ESCAPED_PATH, address.path):
        return address.path
    return quote(unquote_to_bytes(address.path), safe="$&+,/:;=@")


@method("getQuery")
def query_of(meter: Meter, address: URL) -> dict[str, list[str]]:
    meter.charge(10 * len(address.query))
    query: dict[str, list[str]] = {}
    for pair in address.query.split("&"):
        if pair and ";" not in pair and not re.search(_BAD_ESCAPE, pair):
            key, _, value = pair.partition("=")
            query.setdefault(unquote_plus(key), []).append(unquote_plus(value))
    return query
