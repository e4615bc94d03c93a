"""Self-managed certificates: replicas share them through one Secret, and publish the CA in the webhook configurations.

The Secret is stored in users' clusters, so every later release must read it: `ca.crt` (the CA that signs, then older
ones that are still trusted), `ca.key`, `tls.crt` and `tls.key`.

There is no leader. Every write names the version that it read, so of two replicas one wins and the other reads again.
"""

import base64
import datetime
import logging
import time
from typing import NamedTuple

from cryptography import x509

from webhook.cluster.api import Api, Refused
from webhook.cluster.interface import ReadFailed
from webhook.paths import Json
from webhook.server import certificates
from webhook.server.certificates import CA_LIFETIMES, Pair, pem, time_left

log = logging.getLogger("traingate")

_CALL_SECONDS = 3
_MANAGER = "fieldManager=traingate"
_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/{}webhookconfigurations/{}"


class CertificatePlan(NamedTuple):
    namespace: str
    secret: str
    hosts: tuple[str, ...]
    # The name of the mutating and of the validating webhook configuration.
    webhooks: str | None
    lifetime: datetime.timedelta


class CertificateRotator:
    def __init__(self, api: Api, plan: CertificatePlan, file: str) -> None:
        """The certificate and its key go into `file` together, so that no worker can read half of a renewal."""
        self._api = api
        self._plan = plan
        self._file = file
        self._path = f"/api/v1/namespaces/{plan.namespace}/secrets/{plan.secret}"
        # How long API servers get to pick up a new CA before anything signed by it is served.
        self._settling = min(60.0, plan.lifetime.total_seconds() / 6)
        self.interval = min(5.0, self._settling)
        self._published_since: dict[x509.Name, float] = {}
        self._known: list[x509.Certificate] = []
        self._serving: x509.Certificate | None = None

    def _call(self, method: str, path: str, body: object, content_type: str = "application/json") -> Json:
        return self._api.call(method, f"{path}?{_MANAGER}", time.monotonic() + _CALL_SECONDS, body, content_type)

    def _get(self, path: str) -> Json | None:
        return self._api.get(path, time.monotonic() + _CALL_SECONDS)

    def reconcile(self) -> None:
        """Renews and publishes what is due, and starts again if another replica wrote first. Raises ReadFailed."""
        for _ in range(5):
            try:
                return self._round()
            except Refused as error:
                if error.status != 409:
                    raise
        raise ReadFailed("the certificate Secret or the webhook configurations keep changing")

    def _round(self) -> None:
        # The configurations are read before the Secret. If another replica publishes a newer bundle in between, our
        # patch meets a conflict and cannot overwrite it.
        paths = [_CONFIGURATIONS.format(kind, self._plan.webhooks) for kind in ("mutating", "validating")]
        configurations = {path: self._get(path) for path in paths} if self._plan.webhooks else {}
        secret = self._get(self._path) or self._create_empty()
        stored = {key: base64.b64decode(value) for key, value in (secret.get("data") or {}).items()}
        bundle, ca, leaf = self._renewed(stored)
        wanted = {
            "ca.crt": pem(*bundle),
            "ca.key": ca.key_pem,
            "tls.crt": pem(leaf.certificate),
            "tls.key": leaf.key_pem,
        }
        if stored | wanted != stored:
            data = {key: base64.b64encode(value).decode() for key, value in (stored | wanted).items()}
            self._call("PUT", self._path, secret | {"data": data})
            log.info("wrote certificates to Secret %s/%s", self._plan.namespace, self._plan.secret)
        self._known = bundle
        for path, configuration in configurations.items():
            if configuration is not None:
                self._publish(path, configuration, base64.b64encode(wanted["ca.crt"]).decode())
        now = time.monotonic()
        self._published_since = {ca.subject: self._published_since.get(ca.subject, now) for ca in bundle}
        if leaf.certificate != self._serving and (
            self._must_switch(bundle) or self._is_settled(leaf.certificate.issuer)
        ):
            certificates.write_file(self._file, wanted["tls.crt"] + wanted["tls.key"])
            self._serving = leaf.certificate

    def _create_empty(self) -> Json:
        """This uses server-side apply, because RBAC can limit that to one name, which it cannot do for a POST."""
        metadata = {"name": self._plan.secret, "namespace": self._plan.namespace}
        return self._call(
            "PATCH",
            self._path,
            {"apiVersion": "v1", "kind": "Secret", "metadata": metadata},
            "application/apply-patch+yaml",
        )

    def _is_settled(self, issuer: x509.Name) -> bool:
        return issuer in self._published_since and time.monotonic() - self._published_since[issuer] >= self._settling

    def _must_switch(self, bundle: list[x509.Certificate]) -> bool:
        return self._serving is None or not self._is_usable(self._serving, bundle)

    def _is_usable(self, leaf: x509.Certificate, bundle: list[x509.Certificate]) -> bool:
        names = [extension.value for extension in leaf.extensions]
        trusted = any(ca.subject == leaf.issuer for ca in bundle)
        return trusted and time_left(leaf).total_seconds() > 0 and certificates.subject_names(self._plan.hosts) in names

    def _renewed(self, stored: dict[str, bytes]) -> tuple[list[x509.Certificate], Pair, Pair]:
        """What the Secret should hold. A new CA is first only trusted; it signs once it has settled."""
        lifetime = self._plan.lifetime
        ca = Pair.parse(stored.get("ca.crt", b""), stored.get("ca.key", b""))
        leaf = Pair.parse(stored.get("tls.crt", b""), stored.get("tls.key", b""))
        try:
            bundle = x509.load_pem_x509_certificates(stored.get("ca.crt", b""))
        except ValueError:
            # The Secret was emptied, and other replicas still serve what the last CA signed.
            bundle = self._known
        if ca is None or time_left(ca.certificate) < 2 * lifetime:
            ca = certificates.new_ca(CA_LIFETIMES * lifetime)
            bundle = [ca.certificate, *bundle]
        bundle = [certificate for certificate in bundle if time_left(certificate).total_seconds() > 0]
        signer = ca.certificate.subject
        if leaf is not None and self._is_usable(leaf.certificate, bundle):
            if leaf.certificate.issuer == signer:
                is_due = time_left(leaf.certificate) < lifetime / 3
            else:
                is_due = self._is_settled(signer)
            if not is_due:
                return bundle, ca, leaf
        return bundle, ca, certificates.issue(ca, self._plan.hosts, lifetime)

    def _publish(self, path: str, configuration: Json, bundle: str) -> None:
        operations = [
            {"op": "add", "path": f"/webhooks/{index}/clientConfig/caBundle", "value": bundle}
            for index, webhook in enumerate(configuration.get("webhooks") or ())
            if webhook["clientConfig"].get("caBundle") != bundle
        ]
        if operations:
            guard = {
                "op": "replace",
                "path": "/metadata/resourceVersion",
                "value": configuration["metadata"]["resourceVersion"],
            }
            self._call("PATCH", path, [guard, *operations], "application/json-patch+json")
