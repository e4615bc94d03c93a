"""Makes a CA and serving certificates."""

import datetime
import ipaddress
import os
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

# A certificate is valid from a little before now, for clients whose clocks are behind.
_BACKDATING = datetime.timedelta(minutes=10)
# A CA lasts this many times as long as the certificates that it signs.
CA_LIFETIMES = 10


class Pair(NamedTuple):
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @classmethod
    def parse(cls, certificates: bytes, key: bytes) -> "Pair | None":
        """The first certificate and its key, or None if they cannot be read or do not belong together."""
        try:
            certificate = x509.load_pem_x509_certificates(certificates)[0]
            private = serialization.load_pem_private_key(key, None)
        except (ValueError, TypeError):
            return None
        if isinstance(private, ec.EllipticCurvePrivateKey) and private.public_key() == certificate.public_key():
            return cls(certificate, private)
        return None

    @property
    def key_pem(self) -> bytes:
        return self.key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )


def pem(*certificates: x509.Certificate) -> bytes:
    return b"".join(certificate.public_bytes(serialization.Encoding.PEM) for certificate in certificates)


def time_left(certificate: x509.Certificate) -> datetime.timedelta:
    return certificate.not_valid_after_utc - datetime.datetime.now(datetime.UTC)


def _builder(
    name: str, key: ec.EllipticCurvePrivateKey, lifetime: datetime.timedelta, is_ca: bool
) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.UTC)
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=is_ca,
        crl_sign=is_ca,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)]))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _BACKDATING)
        .not_valid_after(now + lifetime)
        .add_extension(x509.BasicConstraints(is_ca, 0 if is_ca else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def new_ca(lifetime: datetime.timedelta) -> Pair:
    # Each has a name of its own, so that a bundle of two leaves no doubt about which one signed.
    name = f"traingate CA {os.urandom(4).hex()}"
    key = ec.generate_private_key(ec.SECP256R1())
    issuer = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    builder = _builder(name, key, lifetime, is_ca=True).issuer_name(issuer)
    return Pair(builder.sign(key, hashes.SHA256()), key)


def subject_names(hosts: Sequence[str]) -> x509.SubjectAlternativeName:
    def name(host: str) -> x509.GeneralName:
        try:
            return x509.IPAddress(ipaddress.ip_address(host))
        except ValueError:
            return x509.DNSName(host)

    return x509.SubjectAlternativeName([name(host) for host in hosts])


def issue(ca: Pair, hosts: Sequence[str], lifetime: datetime.timedelta) -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    builder = (
        _builder("traingate", key, min(lifetime, time_left(ca.certificate)), is_ca=False)
        .issuer_name(ca.certificate.subject)
        .add_extension(subject_names(hosts), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(ca.key.public_key()), critical=False)
    )
    return Pair(builder.sign(ca.key, hashes.SHA256()), key)


def write_file(path: str, content: bytes, mode: int = 0o600) -> None:
    """The file appears whole or not at all, and others cannot read it while it is written."""
    with tempfile.NamedTemporaryFile(dir=os.path.dirname(path) or ".", prefix=".", delete=False) as file:
        file.write(content)
    os.chmod(file.name, mode)
    os.replace(file.name, path)


def write_set(folder: str, hosts: Sequence[str], days: int) -> None:
    """ca.crt, tls.crt and tls.key, from a CA whose key is not kept."""
    ca = new_ca(datetime.timedelta(days=days, minutes=1))
    leaf = issue(ca, hosts, datetime.timedelta(days=days))
    os.makedirs(folder, exist_ok=True)
    write_file(os.path.join(folder, "ca.crt"), pem(ca.certificate), 0o644)
    write_file(os.path.join(folder, "tls.crt"), pem(leaf.certificate), 0o644)
    write_file(os.path.join(folder, "tls.key"), leaf.key_pem)
