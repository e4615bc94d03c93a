"""Values that follow their files and keep the last good version, such as the serving certificate."""

import os
import ssl
from collections.abc import Callable, Iterable
from typing import Any, Generic, NamedTuple, TypeVar

from cryptography import x509

from webhook.manifests.document import InputError

T = TypeVar("T")


class Reloading(Generic[T]):
    """The first load raises, so that a broken start is a refusal to start."""

    def __init__(self, name: str, files: Callable[[], Iterable[str]], load: Callable[[], T]) -> None:
        self.name = name
        self._files = files
        self._load = load
        self._seen = self._stamp()
        self.value = load()
        # Why the files as they are now cannot be loaded.
        self.problem: str | None = None

    def _stamp(self) -> object:
        """Files are polled, because the kubelet swaps a link to their folder and no event on a file reports that."""
        try:
            statuses = [(file, os.stat(file)) for file in self._files()]
        except (OSError, InputError) as error:
            return str(error)
        return [
            (file, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for file, status in statuses
        ]

    def refresh(self) -> bool | None:
        """Whether a new version loaded; None if there was none."""
        if (stamp := self._stamp()) == self._seen:
            return None
        try:
            value = self._load()
            problem = None
        # No mistake in a file may end a server that has a good version.
        except Exception as error:
            value = self.value
            problem = str(error) or type(error).__name__
        # Files that changed while they were read may be of two versions. The next poll takes them.
        if self._stamp() != stamp:
            return None
        self._seen = stamp
        self.value = value
        self.problem = problem
        return problem is None


class Tls(NamedTuple):
    context: ssl.SSLContext
    expires_at: float


def load_tls(cert: str, key: str, client_ca: str | None) -> Tls:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    # An API server resumes no session, so tickets would only make each handshake dearer.
    context.num_tickets = 0
    context.set_alpn_protocols(["http/1.1"])
    try:
        # The password keeps OpenSSL from prompting for one.
        context.load_cert_chain(cert, key, password="")
        with open(cert, "rb") as file:
            leaf = x509.load_pem_x509_certificates(file.read())[0]
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, FileNotFoundError | PermissionError) else "not a matching PEM pair"
        raise InputError(f"cannot be used with the key {key}: {reason}; `traingate certs` makes a pair", cert) from None
    if client_ca:
        try:
            context.load_verify_locations(client_ca)
        except OSError:
            raise InputError("cannot be read as PEM certificates; --client-ca takes a CA bundle", client_ca) from None
        # Optional, because the kubelet's probes and Prometheus have no certificate. The review routes insist on one.
        context.verify_mode = ssl.CERT_OPTIONAL
    return Tls(context, leaf.not_valid_after_utc.timestamp())


def why_untrusted(certificate: dict[str, Any] | None, names: tuple[str, ...]) -> str | None:
    if not certificate:
        return "a client certificate is required; give the API server one in its admission configuration"
    common_names = [value for part in certificate.get("subject", ()) for key, value in part if key == "commonName"]
    if names and set(names).isdisjoint(common_names):
        return "the client certificate's name is not accepted"
    return None
