"""The serving certificate, and the optional check of the client's."""

import ssl
from typing import Any, NamedTuple

from cryptography import x509

from webhook.documents.document import InputError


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


def why_untrusted(connection: Any, names: tuple[str, ...]) -> str | None:
    certificate = connection.getpeercert()
    if not certificate:
        return "a client certificate is required; give the API server one in its admission configuration"
    common_names = [value for part in certificate.get("subject", ()) for key, value in part if key == "commonName"]
    if names and set(names).isdisjoint(common_names):
        return "the client certificate's name is not accepted"
    return None
