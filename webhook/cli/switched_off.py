"""Tells of objects whose kind traingate knows, but has not been told to judge."""

from collections import Counter
from collections.abc import Iterable, Mapping

from webhook.cluster.interface import identity_of
from webhook.kinds.loading import optional_resources
from webhook.kinds.model import Kinds
from webhook.manifests.document import Document
from webhook.text import plural


def counts(documents: Iterable[Document], kinds: Kinds) -> dict[str, int]:
    """How many objects there are of each such kind."""
    others = Counter(identity_of(document.value) for document in documents if kinds.of(document.value) is None)
    known = optional_resources() if others else ()
    return {resource.kind: others[resource.identity] for resource in known if resource.identity in others}


def describe(by_kind: Mapping[str, int]) -> str:
    listed = ", ".join(plural(count, kind) for kind, count in by_kind.items())
    return (
        f"skipped {listed}, as {'that kind is' if len(by_kind) == 1 else 'those kinds are'} switched off; "
        f"to switch on, add `workloadKinds: [{', '.join(by_kind)}]` to the Config that you give with --config"
    )


def advice(documents: Iterable[Document], kinds: Kinds) -> str:
    """It is empty if there are no such objects."""
    return describe(by_kind) if (by_kind := counts(documents, kinds)) else ""
