"""Prepares a kubeconfig for the `kubernetes` client, so that it means what it would mean to kubectl.

The client merges files in another order, prefers other ways to log in, and sends credentials over plain HTTP. So it is
given one cluster and one user, each with only the fields that kubectl would use.

Any value in these files may be a secret, so an error names the field and never quotes what a credential field holds.
"""

import base64
import os
import time
from typing import Any, NamedTuple

import orjson
from urllib3.util import Url, parse_url

from webhook.manifests import reading
from webhook.manifests.document import InputError
from webhook.paths import Json
from webhook.text import suggestion

_TYPE_NAMES = {str: "a string", bool: "true or false", list: "a list", dict: "a map"}
_PLUGIN_EXTENSION = "client.authentication.k8s.io/exec"


class NoCredentials(Exception):
    """There is no usable kubeconfig or service account."""


class Section:
    """A map in a kubeconfig, such as one user. A field that is absent or null is read as empty."""

    def __init__(self, fields: Json, file: str, title: str = "") -> None:
        self.fields = fields
        self.file = file
        self.title = title

    def error(self, problem: str) -> NoCredentials:
        return NoCredentials(": ".join(filter(None, [self.file, self.title, problem])))

    def _typed(self, name: str, value: Any, expected: type) -> Any:
        if value is None:
            return expected()
        if type(value) is not expected:
            raise self.error(f"{name} must be {_TYPE_NAMES[expected]}")
        return value

    def has(self, field: str) -> bool:
        return bool(self.fields.get(field))

    def text(self, field: str) -> str:
        text: str = self._typed(field, self.fields.get(field), str)
        if "\0" in text:
            raise self.error(f"{field} has a NUL character; remove it")
        return text

    def flag(self, field: str) -> bool:
        return bool(self._typed(field, self.fields.get(field), bool))

    def _items(self, field: str, expected: type) -> list[Any]:
        items = self._typed(field, self.fields.get(field), list)
        return [self._typed(f"each item of {field}", item, expected) for item in items]

    def texts(self, field: str) -> list[str]:
        return self._items(field, str)

    def section(self, field: str, title: str = "") -> "Section":
        fields = self._typed(field, self.fields.get(field), dict)
        return Section(fields, self.file, title or f"{self.title}: {field}")

    def sections(self, field: str) -> list["Section"]:
        title = f"{self.title}: {field}" if self.title else field
        return [Section(item, self.file, title) for item in self._items(field, dict)]

    def path(self, field: str) -> str:
        """A relative path starts at the folder of the file that it is written in."""
        written = self.text(field)
        return written and os.path.join(os.path.dirname(os.path.abspath(self.file)), written)

    def file_content(self, field: str) -> bytes:
        try:
            with open(self.path(field), "rb") as file:
                return file.read()
        except OSError as error:
            # The path is left out, because a token or a key is easily pasted into the field for its file.
            raise self.error(f"the file that {field} names cannot be read: {error.strerror}") from None

    def pem(self, field: str) -> bytes:
        """A certificate or a key, from the file that `field` names or from `field`-data. Empty if there is neither."""
        inline = f"{field}-data"
        self.refuse_together(field, inline)
        if self.text(field):
            return self.file_content(field)
        try:
            return base64.b64decode("".join(self.text(inline).split()), validate=True)
        except ValueError:
            raise self.error(f"{inline} is not base64") from None

    def refuse_together(self, first: str, second: str) -> None:
        if self.has(first) and self.has(second):
            raise self.error(f"{first} and {second} exclude each other; remove one")


class Context(NamedTuple):
    cluster: Section
    user: Section
    namespace: str


class Kubeconfig:
    """The merged files. Of several that set the current context, or have an entry of one name, the first wins."""

    def __init__(self, explicit_file: str | None) -> None:
        listed = os.environ.get("KUBECONFIG") or os.path.expanduser(os.path.join("~", ".kube", "config"))
        if explicit_file:
            self._source = os.path.expanduser(explicit_file)
            paths = [self._source]
        else:
            self._source = listed
            paths = [path for path in listed.split(os.pathsep) if _is_there(path)]
        files = [_read(path) for path in paths]
        self._current = next(filter(None, (file.text("current-context") for file in files)), "")
        self._contexts = _merged(files, "context")
        self._clusters = _merged(files, "cluster")
        self._users = _merged(files, "user")

    @property
    def is_empty(self) -> bool:
        return not (self._current or self._contexts or self._clusters or self._users)

    def context(self, name: str | None) -> Context:
        """The context of that name, or the current one."""
        if self.is_empty:
            raise NoCredentials(f"there is no cluster in {self._source}; give a working file with --kubeconfig")
        name = name or self._current
        if not name:
            raise NoCredentials(f"{self._source} has no current-context; set one with `kubectl config use-context`")
        context = self._find(self._contexts, "context", name)
        cluster = self._find(self._clusters, "cluster", context.text("cluster"))
        user = Section({}, context.file)
        user_name = context.text("user")
        # Plain HTTP carries no credentials, so there it does not matter whether the user exists.
        if user_name in self._users or (user_name and uses_tls(cluster)):
            user = self._find(self._users, "user", user_name)
        return Context(cluster, user, context.text("namespace") or "default")

    def _find(self, entries: dict[str, Section], noun: str, name: str) -> Section:
        if name not in entries:
            raise NoCredentials(f"{self._source} has no {noun} '{name}'{suggestion(name, entries)}")
        return entries[name]


def uses_tls(cluster: Section) -> bool:
    return cluster.text("server").lower().startswith("https://")


def _is_there(path: str) -> bool:
    """A file that is missing from the list is passed over. One that cannot be reached may hold the right cluster."""
    try:
        os.stat(path)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return True


def _read(path: str) -> Section:
    try:
        content = reading.read_bytes(path)
    except InputError as error:
        raise NoCredentials(str(error)) from None
    try:
        documents = reading.read_documents(path, content)
    except InputError as error:
        # The reader's own message may quote the text.
        raise NoCredentials(str(InputError("this is not valid YAML or JSON", path, error.line))) from None
    fields = documents[0].value if documents else {}
    if type(fields) is not dict or (fields.get("kind") or "Config") != "Config":
        raise NoCredentials(f"{path}: this is not a kubeconfig; give one with --kubeconfig")
    return Section(fields, path)


def _merged(files: list[Section], noun: str) -> dict[str, Section]:
    merged: dict[str, Section] = {}
    for file in files:
        own = {}
        for item in file.sections(f"{noun}s"):
            name = item.text("name")
            if name in own:
                raise item.error(f"two are named '{name}'; remove one")
            own[name] = item.section(noun, f"{noun} '{name}'")
        merged = own | merged
    return merged


def server_url(cluster: Section) -> Url:
    written = cluster.text("server")
    try:
        server = parse_url(written if "://" in written else f"http://{written}")
    except ValueError:
        server = Url()
    if not server.host or server.scheme not in ("http", "https"):
        raise cluster.error("server must be a URL such as https://HOST:PORT")
    if server.auth:
        raise cluster.error("a name or password in the server's URL is not supported; move it to the user")
    return server._replace(query=None, fragment=None)


def config_for_client(cluster: Section, user_fields: Json) -> Json:
    """A kubeconfig with one context. `user_fields` are from `login_fields`."""
    cluster_fields: Json = {
        "server": server_url(cluster).url,
        "tls-server-name": cluster.text("tls-server-name"),
        "insecure-skip-tls-verify": cluster.flag("insecure-skip-tls-verify"),
        "disable-compression": cluster.flag("disable-compression"),
        "proxy-url": cluster.text("proxy-url"),
    }
    if "exec" in user_fields:
        # The client passes these on to a plugin that has provideClusterInfo.
        extensions = {item.text("name"): item.fields.get("extension") for item in cluster.sections("extensions")}
        cluster_fields["config"] = extensions.get(_PLUGIN_EXTENSION)
        cluster_fields["certificate-authority-data"] = _as_data(cluster.pem("certificate-authority"))
    return {
        "current-context": "chosen",
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
        "clusters": [{"name": "chosen", "cluster": {key: value for key, value in cluster_fields.items() if value}}],
        "users": [{"name": "chosen", "user": user_fields}],
    }


def as_header(text: str) -> str:
    """The API server reads headers as UTF-8, and the client writes them as Latin-1."""
    return text.encode().decode("latin-1")


def _as_data(content: bytes) -> str:
    return base64.b64encode(content).decode()


def login_fields(context: Context) -> Json:
    """The user's fields that kubectl would log in with. In place of a file's name they have its present content."""
    if not uses_tls(context.cluster):
        return {}
    user = context.user
    for first, second in (("exec", "auth-provider"), ("token", "username"), ("tokenFile", "username")):
        user.refuse_together(first, second)
    fields: Json = {}
    if user.has("client-certificate") or user.has("client-certificate-data"):
        fields = {f"{field}-data": _as_data(user.pem(field)) for field in ("client-certificate", "client-key")}
        if not all(fields.values()):
            raise user.error(
                "a client certificate needs both client-certificate and client-key, and neither may be empty"
            )
    if user.has("token") or user.has("tokenFile"):
        fields["token"] = _token(user)
    elif user.has("username"):
        fields |= {field: as_header(user.text(field)) for field in ("username", "password")}
    elif user.has("auth-provider"):
        fields["token"] = _id_token(user.section("auth-provider"))
    # A login that is written down comes first, and the plugin is then never run.
    elif not fields and user.fields.get("exec") is not None:
        fields["exec"] = _plugin_fields(user.section("exec"))
    return fields


def _token(user: Section) -> str:
    """The file comes first while it can be read. The client would send the line break at its end too."""
    if not user.has("tokenFile"):
        return user.text("token")
    try:
        if token := reading.decode(user.file_content("tokenFile")).strip():
            return token
        raise user.error("the file that tokenFile names is empty")
    except NoCredentials:
        if not user.has("token"):
            raise
        return user.text("token")


def _id_token(provider: Section) -> str:
    """The client must not renew it: that can use up the refresh token, which kubectl would then be left without."""
    if (name := provider.text("name")) != "oidc":
        raise provider.error(f"'{name}' is not supported, as in kubectl since 1.26; use your cloud's exec plugin")
    token = provider.section("config").text("id-token")
    try:
        _, claims, _ = token.split(".")
        is_valid = orjson.loads(base64.urlsafe_b64decode(claims + "=="))["exp"] > time.time()
    except (ValueError, KeyError, TypeError):
        is_valid = False
    if not is_valid:
        raise provider.error("the oidc id-token is missing or has expired; run any kubectl command to renew it")
    return token


def _plugin_fields(plugin: Section) -> Json:
    for field in ("command", "apiVersion"):
        if not plugin.text(field):
            raise plugin.error(f"{field} is not set")
    command = plugin.text("command")
    return {
        "apiVersion": plugin.text("apiVersion"),
        # A bare name is looked for on the PATH.
        "command": plugin.path("command") if os.path.dirname(command) else command,
        "args": plugin.texts("args"),
        "env": [{"name": item.text("name"), "value": item.text("value")} for item in plugin.sections("env")],
        "provideClusterInfo": plugin.flag("provideClusterInfo"),
    }
