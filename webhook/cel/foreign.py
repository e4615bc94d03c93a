"""The libraries that Kyverno adds to Kubernetes' CEL. None is here, and an error about one says whose it is."""

# Their functions are called on these names, as in `resource.Get(...)`.
RECEIVERS = frozenset(
    {"resource", "http", "globalContext", "image", "user", "hash", "math", "json", "yaml", "x509", "transform", "gzip"}
    | {"time", "random", "cel", "base64", "regex", "proto"}
)
# The library of each function that is called by its bare name.
FUNCTIONS = {
    **dict.fromkeys(("image", "isImage", "parseImageReference"), "image"),
    **dict.fromkeys(("md5", "sha1", "sha256"), "hash"),
    "parseServiceAccount": "user",
    "listObjToMap": "transform",
    "random": "random",
}
_INSTEAD = {
    "resource": "a traingate Policy can look objects up with `reads`",
    "image": "a traingate Policy has each image's parts in workload.images",
    "cel": "use `variables`",
}


def refusal(unknown: str, library: str) -> str:
    remedy = _INSTEAD.get(library, "do without it, or leave this policy to Kyverno")
    return f"unknown {unknown}: Kyverno's {library} library is not part of Kubernetes' CEL; {remedy}"
