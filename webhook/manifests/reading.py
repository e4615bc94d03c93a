"""Files to documents: decoding them, and splitting them where kubectl does."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from webhook.manifests import scalars
from webhook.manifests.document import Document, InputError, InputErrors, Remark, Source
from webhook.manifests.files import Listing, find_files, unreadable
from webhook.manifests.recognising import is_manifest, may_hold_manifest
from webhook.manifests.yaml_reader import MAX_DEPTH, TOO_DEEP, YamlReader

_NOT_SPACE = re.compile(r"[^ \t\r\n]")
# This one is slow to compile, and is seldom needed.
_SURROGATE = "[\ud800-\udfff]"


class _Pairs(list[tuple[str, Any]]):
    """An object before its duplicate keys are resolved."""


def read_json(file: str, text: str) -> list[Document]:
    """Raises json.JSONDecodeError if the text is not JSON, and InputError if it is JSON that cannot be used."""
    decoder = json.JSONDecoder(object_pairs_hook=_Pairs)
    documents = []
    position = 0
    line = 1
    while first_character := _NOT_SPACE.search(text, position):
        start = first_character.start()
        line += text.count("\n", position, start)
        duplicates: list[tuple[str | int, ...]] = []
        try:
            raw, position = decoder.raw_decode(text, start)
            value = _convert(raw, (), duplicates)
        except json.JSONDecodeError:
            raise
        except RecursionError:
            raise InputError(TOO_DEEP, file, line) from None
        except (ValueError, OverflowError) as error:
            raise InputError(str(error), file, line) from None
        source = Source(file, text[start:position], line)
        remarks = tuple(
            Remark(source.locate(path).line, f"duplicate key '{path[-1]}': the last value wins; remove the other")
            for path in duplicates
        )
        documents.append(Document(value, source, (), remarks))
        line += source.text.count("\n")
    return documents


def _convert(raw: Any, path: tuple[str | int, ...], duplicates: list[tuple[str | int, ...]]) -> Any:
    """The value as kubectl reads it. The path of each repeated key is added to `duplicates`."""
    if type(raw) is str:
        return raw if raw.isascii() else re.sub(_SURROGATE, "\ufffd", raw)
    if not isinstance(raw, list):
        return scalars.as_json(raw)
    if len(path) >= MAX_DEPTH:
        raise ValueError(TOO_DEEP)
    if type(raw) is list:
        return [_convert(item, (*path, index), duplicates) for index, item in enumerate(raw)]
    mapping = {}
    for raw_key, item in raw:
        key = _convert(raw_key, path, duplicates)
        if key in mapping:
            duplicates.append((*path, key))
        mapping[key] = _convert(item, (*path, key), duplicates)
    return mapping


MAX_FILE_SIZE = 128 * 2**20
# This much of a file that is too large to read shows whether it is a manifest.
HEAD_SIZE = 2**20
STDIN = "<stdin>"

# These are json.detect_encoding's names for UTF-8, and for UTF-8 and UTF-16 with a byte order mark.
_ENCODINGS_OF_KUBECTL = ("utf-8", "utf-8-sig", "utf-16")
_SEPARATOR = re.compile(r"^---(.*)\n", re.MULTILINE)


class FileTooLarge(InputError):
    """A file of more than MAX_FILE_SIZE bytes."""


def display_name(path: str) -> str:
    return STDIN if path == "-" else path


def read_bytes(path: str) -> bytes:
    """The content of a file, or of standard input for `-`."""
    name = display_name(path)
    too_large = FileTooLarge(f"larger than {MAX_FILE_SIZE >> 20} MiB; split it into several files", name)
    content = bytearray()
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            if os.fstat(file.fileno()).st_size > MAX_FILE_SIZE:
                raise too_large
            while chunk := file.read(1 << 16):
                content += chunk
                if len(content) > MAX_FILE_SIZE:
                    raise too_large
    except OSError as error:
        raise unreadable(name, error) from None
    return bytes(content)


def decode(content: bytes) -> str:
    """The text of a file, with LF for CRLF. As in kubectl, a byte that is no text becomes U+FFFD."""
    return content.decode(json.detect_encoding(content), errors="replace").replace("\r\n", "\n")


def read_file(path: str) -> list[Document]:
    return read_documents(display_name(path), read_bytes(path))


def starts_like_manifest(path: str) -> bool:
    """For a file that is too large. A pipe cannot be read again, and is taken to."""
    if path == "-" or not os.path.isfile(path):
        return True
    with open(path, "rb") as file:
        return may_hold_manifest(decode(file.read(HEAD_SIZE)))


def read_listed(file: str, listing: Listing) -> list[Document]:
    """Hidden files are mostly other tools' settings, so only the manifests in them count. Raises InputError."""
    if file not in listing.hidden:
        return read_file(file)
    try:
        content = read_bytes(file)
    except FileTooLarge:
        if starts_like_manifest(file):
            raise
        return []
    try:
        return [document for document in read_documents(file, content) if is_manifest(document.value)]
    except InputError:
        if may_hold_manifest(decode(content)):
            raise
        return []


def read_documents(file: str, content: bytes) -> list[Document]:
    """The documents that are not empty. Raises InputError."""
    if (encoding := json.detect_encoding(content)) not in _ENCODINGS_OF_KUBECTL:
        raise InputError(
            f"this looks like {encoding.upper()} that kubectl cannot read; save the file as UTF-8", file, 1
        )
    text = decode(content)
    if "\r---\r" in text.rstrip("\r-"):
        raise InputError("lines end in a bare CR, so kubectl would read only one document; save with LF", file, 1)
    parsed = _parse(file, text if text.endswith("\n") else f"{text}\n")
    documents = [document for document in parsed if document.value is not None]
    # A file may also hold the replacement character itself.
    if documents and "\ufffd" in text and text.count("\ufffd") > content.count("\ufffd".encode()):
        line = text.count("\n", 0, text.index("\ufffd")) + 1
        remark = Remark(line, "this is not UTF-8, and kubectl will replace the odd bytes; save the file as UTF-8")
        documents[0] = documents[0]._replace(remarks=(remark, *documents[0].remarks))
    return documents


def _parse(file: str, text: str) -> list[Document]:
    if re.match(r"\s*\{", text):
        try:
            return read_json(file, text)
        except json.JSONDecodeError as error:
            # kubectl gives YAML a try, which takes trailing commas and unquoted keys.
            try:
                return _parse_yaml(file, text)
            except InputError:
                if not re.match(r'\s*\{\s*"', text):
                    raise
                line = min(error.lineno, text.count("\n"))
                raise InputError(f"not valid JSON: {error.msg}", file, line) from None
    return _parse_yaml(file, text)


def _parse_yaml(file: str, text: str) -> list[Document]:
    reader = YamlReader()
    documents = []
    line = 1
    # The pieces alternate between a document and the rest of the `---` line that ends it.
    pieces = _SEPARATOR.split(text) if "---" in text else [text]
    for chunk, after_dashes in zip(pieces[::2], [*pieces[1::2], ""], strict=True):
        if directive := re.match(r"(?:[ \t]*(?:#.*)?\n)*+(?=%)", chunk):
            problem = "kubectl does not read % directives; remove this line"
            raise InputError(problem, file, line + directive[0].count("\n"))
        documents.append(reader.read(Source(file, chunk, line)))
        line += chunk.count("\n") + 1
        if after_dashes.strip()[:1] not in ("", "#"):
            raise InputError("kubectl allows only a comment after ---; move the rest to the next line", file, line - 1)
    return documents


def unwrap(document: Document) -> Iterator[Document]:
    """The Kubernetes objects in a document: itself, or the items of a List. Raises InputError."""
    value = document.value
    if type(value) is not dict:
        raise document.error((), "this is not a Kubernetes object; expected a map with apiVersion and kind")
    kind = value.get("kind")
    if type(kind) is str and kind.endswith("List") and ("items" in value or kind == "List"):
        if type(items := value.get("items") or []) is not list:
            raise document.error(("items",), "items must be a list of objects")
        for index, item in enumerate(items):
            # The API server leaves these two out of a typed list's items.
            if type(item) is dict and kind != "List" and "kind" not in item:
                item = {"apiVersion": value.get("apiVersion"), "kind": kind.removesuffix("List")} | item
            remarks = document.remarks if index == 0 else ()
            yield from unwrap(Document(item, document.source, (*document.root, "items", index), remarks))
        return
    for field in ("apiVersion", "kind"):
        if not value.get(field) or type(value[field]) is not str:
            raise document.error((field,), f"this is not a Kubernetes object: {field} is not set")
    yield document


def read_objects(path: str) -> list[Document]:
    """All objects in a file or folder. Raises InputError at the first problem."""
    listing = find_files(path)
    documents = (document for file in listing.require_whole() for document in read_listed(file, listing))
    return [item for document in documents for item in unwrap(document)]


def read_all(paths: Iterable[str]) -> list[Document]:
    """All objects, or InputErrors. With a part of --context or --old missing, every verdict would be doubtful."""
    documents = []
    errors = []
    for path in paths:
        try:
            documents += read_objects(path)
        except InputError as error:
            errors.append(error)
    if errors:
        raise InputErrors(errors)
    return documents
