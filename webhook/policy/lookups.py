"""A policy's `reads`, and whether its expressions keep to them."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from webhook.cel import CompileError
from webhook.cluster.interface import Readable, Selection
from webhook.paths import Json
from webhook.text import nearest, shorten

if TYPE_CHECKING:
    from webhook.cel.syntax import Node


def declared_reads(spec: Json) -> dict[str, Readable]:
    entries = spec.get("reads", ())
    return {
        own["kind"]: Readable(own["apiVersion"], own["kind"], Selection(own.get("namespace", ""))) for own in entries
    }


def check_lookups(tree: "Node", declared: Collection[str]) -> None:
    """Raises CompileError for a kind that is written out and not declared. Any other is checked when it is read."""
    for node in tree.walk():
        if node.kind != "method" or node.value not in ("get", "list") or len(node.children) < 2:
            continue
        receiver, kind = node.children[:2]
        is_lookup = (receiver.kind, receiver.value, kind.kind) == ("name", "cluster", "literal")
        if is_lookup and kind.value not in declared:
            name = shorten(str(kind.value), 100)
            close = nearest(name, declared)
            remedy = f"did you mean '{close}'?" if close else f"add {{apiVersion: ..., kind: {name}}} to spec.reads"
            raise CompileError(f"'{name}' is not among the kinds that this policy reads; {remedy}", kind.offset)
