"""Finds and merges kubeconfig files as kubectl does. The `kubernetes` client merges them in another order.

Any value in these files may be a secret, so an error names the field and never quotes what a credential field holds.
"""

import base64
import os
from typing import Any, NamedTuple

from webhook.manifests import reading
from webhook.manifests.document import InputError
from webhook.paths import Json
from webhook.text import suggestion

_TYPE_NAMES = {str: "a string", bool: "true or false", list: "a list", dict: "a map"}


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
        raise NoCredentials(f"{path}: this is not a kubeconfig")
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
