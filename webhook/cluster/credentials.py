"""Where a cluster is, how to trust it and who calls it, from a kubeconfig or from a pod's service account."""

import os
import pathlib
import ssl
import tempfile
from urllib.parse import quote

import urllib3
from urllib3.util import Url, parse_url

from webhook.cluster import proxies
from webhook.cluster.exec_plugin import ExecPlugin
from webhook.cluster.kubeconfig import Context, Kubeconfig, NoCredentials, Section, uses_tls
from webhook.cluster.logins import ClientCertificate, Login, LoginSource, WrittenLogin

# Each of up to about thirty watches holds one, and the rest are for direct reads.
_CONNECTIONS = 50


class Credentials:
    """They are loaded once. Each process makes its own Api from them, since connections do not survive a fork.

    Raises NoCredentials.
    """

    def __init__(self, kubeconfig: str | None, context: str | None = None, in_cluster: bool = False) -> None:
        self._cluster, self._user, self.namespace = _pods_context() if in_cluster else _context(kubeconfig, context)
        server = _server(self._cluster)
        self.server = server.url.rstrip("/")
        self._proxy = proxies.proxy_for(server, self._cluster)
        self._impersonation = _impersonation(self._user)
        if self._proxy and not uses_tls(self._cluster) and len(self._impersonation.items()) > len(self._impersonation):
            # On that route urllib3 joins repeated headers, which would make one group of two.
            raise self._user.error("several as-groups or as-user-extra values through a proxy need an https:// server")
        self._authority = self._cluster.pem("certificate-authority") if uses_tls(self._cluster) else b""
        self.login = _login_source(self._user, self._cluster)
        # This shows a bad certificate now, and not at the first call.
        self.new_pool(self.login.latest.certificate)

    def headers(self, login: Login) -> urllib3.HTTPHeaderDict:
        headers = self._impersonation.copy()
        if login.authorization:
            headers["Authorization"] = login.authorization
        return headers

    def new_pool(self, certificate: ClientCertificate | None) -> urllib3.PoolManager:
        tls = self._tls_context()
        if certificate is not None:
            self._present(certificate, tls)
        settings = {
            "maxsize": _CONNECTIONS,
            "ssl_context": tls,
            "cert_reqs": tls.verify_mode,
            "server_hostname": self._cluster.text("tls-server-name") or None,
        }
        if self._proxy is None:
            return urllib3.PoolManager(**settings)  # type: ignore[arg-type]
        return proxies.pool_through(self._proxy, self._tls_context(), **settings)

    def _tls_context(self) -> ssl.SSLContext:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # kubectl trusts whatever certificate it is given, whether or not that is a root.
        tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if self._cluster.flag("insecure-skip-tls-verify"):
            if self._authority:
                raise self._cluster.error("insecure-skip-tls-verify and certificate-authority exclude each other")
            tls.check_hostname = False
            tls.verify_mode = ssl.CERT_NONE
            # The user has asked for this, and urllib3 would warn of it on standard error.
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        elif self._authority:
            try:
                tls.load_verify_locations(cadata=self._authority.decode("ascii", errors="ignore"))
            except (ssl.SSLError, ValueError):
                raise self._cluster.error("certificate-authority holds no certificate in PEM") from None
        else:
            tls.load_default_certs()
        return tls

    def _present(self, certificate: ClientCertificate, tls: ssl.SSLContext) -> None:
        try:
            # The ssl module reads keys only from files. This one is private, and is gone before the first call.
            with tempfile.TemporaryDirectory() as folder:
                file = pathlib.Path(folder, "client.pem")
                file.write_bytes(certificate.chain + b"\n" + certificate.key)
                # Without a password, OpenSSL would ask for one on the terminal.
                tls.load_cert_chain(file, password="")
        except ssl.SSLError:
            raise self._user.error("the client certificate and its key are not a matching PEM pair") from None
        except OSError as error:
            raise self._user.error(f"a client certificate needs a temporary folder: {error.strerror}") from None


def _context(file: str | None, name: str | None) -> Context:
    kubeconfig = Kubeconfig(file)
    # In a pod that has no kubeconfig, kubectl uses the service account.
    if kubeconfig.is_empty and not (file or name) and os.environ.get("KUBERNETES_SERVICE_HOST"):
        return _pods_context()
    return kubeconfig.context(name)


def _pods_context() -> Context:
    from kubernetes import client, config

    found = client.Configuration()
    try:
        config.load_incluster_config(found)
    except (config.ConfigException, OSError) as error:
        raise NoCredentials(f"{error} Mount the pod's service account token, or give --kubeconfig") from None
    token_file = config.incluster_config.SERVICE_TOKEN_FILENAME
    namespace_file = pathlib.Path(token_file).with_name("namespace")
    namespace = namespace_file.read_text().strip() if namespace_file.exists() else ""
    return Context(
        cluster=Section({"server": found.host, "certificate-authority": found.ssl_ca_cert}, str(found.ssl_ca_cert)),
        user=Section({"tokenFile": token_file}, token_file),
        namespace=os.environ.get("POD_NAMESPACE") or namespace or "default",
    )


def _server(cluster: Section) -> Url:
    written = cluster.text("server")
    try:
        server = parse_url(written if "://" in written else f"http://{written}")
    except ValueError:
        server = Url()
    if not server.host or server.scheme not in ("http", "https"):
        raise cluster.error("server must be a URL such as https://HOST:PORT")
    if server.auth:
        raise cluster.error("a name or password in the server's URL is not supported; move it to the user")
    return server._replace(query=None, fragment=None)


def _login_source(user: Section, cluster: Section) -> LoginSource:
    if not uses_tls(cluster):
        # kubectl sends no credentials over plain HTTP.
        return WrittenLogin(Section({}, user.file))
    user.refuse_together("exec", "auth-provider")
    written = WrittenLogin(user)
    # A login that is written down comes first, and the plugin is then never run.
    if user.fields.get("exec") is not None and written.latest == Login():
        return ExecPlugin(user.section("exec"), cluster)
    return written


def _impersonation(user: Section) -> urllib3.HTTPHeaderDict:
    extras = user.section("as-user-extra")
    values = {"User": [user.text("as")], "Uid": [user.text("as-uid")], "Group": user.texts("as-groups")}
    values |= {f"Extra-{quote(key, safe='')}": extras.texts(key) for key in extras.fields}
    headers = urllib3.HTTPHeaderDict()
    for name, texts in values.items():
        for text in filter(None, texts):
            if not text.isprintable():
                raise user.error("as, as-uid, as-groups and as-user-extra cannot hold control characters")
            # The API server reads UTF-8, and the HTTP library writes Latin-1.
            headers.add(f"Impersonate-{name}", text.encode().decode("latin-1"))
    if headers and not user.text("as"):
        raise user.error("as-uid, as-groups and as-user-extra need as")
    return headers
