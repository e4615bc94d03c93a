"""References to container images, taken apart as a container runtime would."""

from typing import NamedTuple

_DEFAULT_REGISTRY = "docker.io"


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
