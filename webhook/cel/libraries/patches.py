"""Help for writing `JSONPatch{}` paths."""

from webhook.cel.functions import function


@function("jsonpatch.escapeKey")
def escape_key(key: str) -> str:
    return key.replace("~", "~0").replace("/", "~1")
