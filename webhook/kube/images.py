"""References to container images, taken apart as a container runtime would."""

import re
from typing import NamedTuple

_DEFAULT_REGISTRY = "docker.io"
_HOST = re.compile(r"(?:[a-z0-9]+(?:(?:\.|-+)[a-z0-9]+)*|\[[a-f0-9:]+\])(?::[0-9]+)?")
_REPOSITORY = re.compile(r"[a-z0-9]+(?:(?:[./]|__?|-+)[a-z0-9]+)*")
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_DIGEST = re.compile(r"sha256:[a-f0-9]{64}|sha384:[a-f0-9]{96}|sha512:[a-f0-9]{128}")
_IMAGE_ID = re.compile(r"[a-f0-9]{64}")
_MAX_REPOSITORY = 255


class ImageReference(NamedTuple):
    registry: str
    repository: str
    # Each of these two is empty if the reference has none.
    tag: str
    digest: str

    @property
    def version(self) -> str:
        """What follows the repository, as in `:1.2` or `@sha256:...`."""
        return (f":{self.tag}" if self.tag else "") + (f"@{self.digest}" if self.digest else "")

    @property
    def is_latest(self) -> bool:
        return self.tag == "latest" or not self.version


def parse_image(reference: str) -> ImageReference:
    named, _, digest = reference.partition("@")
    registry, slash, repository = named.partition("/")
    # The first part is a host only if no repository could be named so.
    is_host = "." in registry or ":" in registry or registry == "localhost" or registry != registry.lower()
    if not slash or not is_host:
        registry, repository = _DEFAULT_REGISTRY, named
    registry = registry.lower()
    if registry == f"index.{_DEFAULT_REGISTRY}":
        registry = _DEFAULT_REGISTRY
    if registry == _DEFAULT_REGISTRY and "/" not in repository:
        repository = f"library/{repository}"
    repository, _, tag = repository.partition(":")
    return ImageReference(registry, repository, tag, digest)


def why_unparsable(reference: str) -> str | None:
    """Why the kubelet could not parse the reference, with the remedy."""
    image = parse_image(reference)
    if "://" in reference:
        return "starts like a URL; leave out the scheme"
    if "$" in reference or "{{" in reference or "<" in reference:
        return "has a placeholder, which nothing fills in there; write out its value"
    if _IMAGE_ID.fullmatch(reference):
        return "is the ID of an image; give its name, followed by @sha256: and its digest"
    if image.repository != image.repository.lower():
        return "has upper case in its repository; write that in lower case"
    if len(image.repository) > _MAX_REPOSITORY:
        return f"has a repository of more than {_MAX_REPOSITORY} characters; use a shorter one"
    # What cannot be a host may still be the first part of a repository.
    is_host_sound = _HOST.fullmatch(image.registry) or _REPOSITORY.fullmatch(image.registry)
    if not is_host_sound or not _REPOSITORY.fullmatch(image.repository):
        return "is not a valid name; use letters and digits, with a single '/', '.', '_' or '-' between them"
    has_tag = image.tag or reference.partition("@")[0].endswith(":")
    if has_tag and not _TAG.fullmatch(image.tag):
        return "has no valid tag; use up to 128 letters, digits, '_', '.' and '-', with a letter or a digit first"
    if "@" in reference and not _DIGEST.fullmatch(image.digest):
        return "has no valid digest; write @sha256: and 64 lower-case hexadecimal digits"
    return None
