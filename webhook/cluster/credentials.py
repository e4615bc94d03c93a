"""Has the `kubernetes` client log in to a cluster and connect to it, and adds what the client lacks.

That is impersonation, files that rotate, kubectl's rules for proxies, and some care around credential plugins.
"""

import contextlib
import copy
import ipaddress
import logging
import os
import pathlib
import ssl
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

import urllib3
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject
from kubernetes.config import ConfigException, incluster_config, load_incluster_config, load_kube_config_from_dict

from webhook.cluster import kubeconfig
from webhook.cluster.kubeconfig import Context, Kubeconfig, NoCredentials, Section
from webhook.paths import Json
from webhook.text import printable

# Each of up to about thirty watches holds one, and the rest are for direct reads.
_CONNECTIONS = 50
# The client keeps the Authorization header under this name, even if that holds a password.
_AUTHORIZATION = "BearerToken"
_STANDARD_INPUT = 0


class Login(NamedTuple):
    """What the client has made of the kubeconfig."""

    configuration: Configuration
    tls: ssl.SSLContext


class Credentials:
    """They are loaded once. Each process makes its own Api from them, since connections do not survive a fork.

    Raises NoCredentials.
    """

    def __init__(self, file: str | None, context: str | None = None, in_cluster: bool = False) -> None:
        self._context = _pods_context() if in_cluster else _chosen_context(file, context)
        self.namespace = self._context.namespace
        self._impersonation = _impersonation(self._context.user)
        self._login_fields = kubeconfig.login_fields(self._context)
        self._plugin = _Plugin(self._context.user.section("exec")) if "exec" in self._login_fields else None
        self._rejected: Login | None = None
        if self._plugin is None:
            self._log_in(self._login_fields)
        else:
            self._plugin.run_at_start(lambda: self._log_in(self._login_fields))
        self.server: str = self._login.configuration.host
        is_proxied = isinstance(self.new_pool(self._login), urllib3.ProxyManager)
        repeats_a_header = len(self._impersonation.items()) > len(self._impersonation)
        if is_proxied and repeats_a_header and not kubeconfig.uses_tls(self._context.cluster):
            # On that route urllib3 joins repeated headers, which would make one group of two.
            problem = "several as-groups or as-user-extra values through a proxy need an https:// server"
            raise self._context.user.error(problem)

    def login(self, deadline: float) -> Login:
        """The login for the next call. Raises NoCredentials."""
        if self._plugin is not None:
            self._plugin.run_by(deadline, self._renew)
            return self._login
        # The client reads a token's file only once. While a file is missing or half written, the last login serves.
        with contextlib.suppress(NoCredentials):
            if (fields := kubeconfig.login_fields(self._context)) != self._login_fields:
                self._log_in(fields)
        return self._login

    def note_rejection(self, login: Login) -> None:
        """The API server has answered 401 to it."""
        self._rejected = login

    def headers(self, login: Login) -> urllib3.HTTPHeaderDict:
        headers = self._impersonation.copy()
        if authorization := login.configuration.api_key.get(_AUTHORIZATION):
            headers["Authorization"] = authorization
        return headers

    def new_pool(self, login: Login) -> urllib3.PoolManager:
        pool: urllib3.PoolManager
        try:
            pool = RESTClientObject(login.configuration).pool_manager
        except ValueError:
            raise _bad_proxy(self._context.cluster) from None
        pool.connection_pool_kw["ssl_context"] = login.tls
        return pool

    def _renew(self) -> None:
        configuration = self._login.configuration
        if self._rejected is self._login:
            self._log_in(self._login_fields)
        elif _AUTHORIZATION in configuration.api_key:
            # The client runs the plugin again here if its token is about to expire. It gets a copy, because it
            # would also undo the settings that were changed after loading.
            renewed = copy.copy(configuration)
            renewed.api_key = {}
            renewed.get_api_key_with_prefix(_AUTHORIZATION)
            self._check_login(renewed)
            configuration.api_key = renewed.api_key

    def _log_in(self, fields: Json) -> None:
        cluster, user, _ = self._context
        configuration = Configuration(connection_pool_maxsize=_CONNECTIONS)
        config = kubeconfig.config_for_client(cluster, fields)
        # The client writes a key to a file, which it would leave behind unless Python exits normally. Here the file
        # lasts only until the key is in the TLS context.
        may_have_key = "client-key-data" in fields or "exec" in fields
        try:
            with tempfile.TemporaryDirectory() if may_have_key else contextlib.nullcontext() as folder:
                load_kube_config_from_dict(config, client_configuration=configuration, temp_file_path=folder)
                self._check_login(configuration)
                tls = _tls_context(configuration, self._context)
        except OSError as error:
            raise user.error(f"a client certificate or a plugin needs a temporary folder: {error.strerror}") from None
        except ConfigException:
            raise user.error("the temporary file for the client certificate has gone; try again") from None
        configuration.ssl_ca_cert = configuration.cert_file = configuration.key_file = None
        _choose_proxy(configuration, cluster)
        configuration.proxy_ssl_context = tls
        self._login, self._login_fields = Login(configuration, tls), fields

    def _check_login(self, configuration: Configuration) -> None:
        user = self._context.user
        token = configuration.api_key.get(_AUTHORIZATION, "").partition(" ")[2]
        # The HTTP library would refuse such a header too, but with the token in its message.
        if not (token.isascii() and token.isprintable()):
            raise user.error("the token has a line break or another character that no token has; remove it")
        if self._plugin is not None and not (token or configuration.cert_file):
            raise self._plugin.failure()


class _Plugin:
    """Goes around the client wherever that may run a credential plugin.

    If the plugin fails, the client logs the error, which may quote a secret, and goes on without credentials. It also
    waits for the plugin for ever.
    """

    def __init__(self, settings: Section) -> None:
        self._settings = settings
        # With its arguments, which may be secret, a command is sometimes written as one string by mistake.
        self._name = settings.text("command").partition(" -")[0]
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def run_at_start(self, log_in: Callable[[], None]) -> None:
        """There is no time limit, since the plugin may wait for someone to sign in."""
        with _streams_for_plugin():
            self._raising_failure(log_in)

    def run_by(self, deadline: float, renew: Callable[[], None]) -> None:
        """A plugin that hangs cannot be ended from here, so no other is started until it has ended by itself."""
        too_late = self._settings.error(f"{self._name} did not answer in time")
        outcome: Future[None] = Future()

        def run() -> None:
            try:
                self._raising_failure(renew)
                outcome.set_result(None)
            except Exception as error:
                outcome.set_exception(error)

        def has_ended(thread: threading.Thread) -> bool:
            thread.join(max(deadline - time.monotonic(), 0))
            return not thread.is_alive()

        if not self._lock.acquire(timeout=max(deadline - time.monotonic(), 0)):
            raise too_late
        try:
            if self._thread is not None and not has_ended(self._thread):
                raise too_late
            with _streams_for_plugin():
                self._thread = threading.Thread(target=run, name="plugin", daemon=True)
                self._thread.start()
                if not has_ended(self._thread):
                    raise too_late
        finally:
            self._lock.release()
        outcome.result()

    def failure(self, cause: BaseException | None = None) -> NoCredentials:
        if isinstance(cause, OSError):
            remedy = " ".join(self._settings.text("installHint").split()) or "install it, or correct the command"
            return self._settings.error(f"{self._name} cannot be run: {cause.strerror}; {remedy}")
        version = self._settings.text("apiVersion")
        return self._settings.error(
            f"{self._name} failed, or printed no valid ExecCredential of {version}; sign in again"
        )

    def _raising_failure(self, use_client: Callable[[], None]) -> None:
        causes: list[BaseException | None] = []
        thread = threading.get_ident()

        def take_error(record: logging.LogRecord) -> bool:
            if record.thread != thread:
                return True
            causes.append(sys.exception())
            return False

        logging.root.addFilter(take_error)
        try:
            use_client()
        except NoCredentials:
            # What the client logged says better why there is no login.
            if not causes:
                raise
        finally:
            logging.root.removeFilter(take_error)
        if causes:
            if isinstance(causes[0], ConfigException):
                # This has the plugin's standard error, which kubectl shows too, and none of its credentials.
                print(*map(printable, str(causes[0]).splitlines()), sep="\n", file=sys.stderr)
            raise self.failure(causes[0])


@contextlib.contextmanager
def _streams_for_plugin() -> Iterator[None]:
    """Lets a plugin ask for a sign-in while the report is redirected, and keeps it from reading piped manifests.

    The client always passes standard input on. It passes standard error on only if `sys.stdout` is a terminal.
    """
    own_input = os.dup(_STANDARD_INPUT)
    try:
        if not os.isatty(_STANDARD_INPUT):
            with open(os.devnull, "rb") as nothing:
                os.dup2(nothing.fileno(), _STANDARD_INPUT)
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(own_input, _STANDARD_INPUT)
        os.close(own_input)


def _chosen_context(file: str | None, name: str | None) -> Context:
    merged = Kubeconfig(file)
    # In a pod that has no kubeconfig, kubectl uses the service account.
    if merged.is_empty and not (file or name) and os.environ.get("KUBERNETES_SERVICE_HOST"):
        return _pods_context()
    return merged.context(name)


def _pods_context() -> Context:
    found = Configuration()
    try:
        load_incluster_config(found)
    except (ConfigException, OSError) as error:
        raise NoCredentials(f"{error} Mount the pod's service account token, or give --kubeconfig") from None
    token_file = incluster_config.SERVICE_TOKEN_FILENAME
    namespace_file = pathlib.Path(token_file).with_name("namespace")
    namespace = namespace_file.read_text().strip() if namespace_file.exists() else ""
    return Context(
        cluster=Section({"server": found.host, "certificate-authority": found.ssl_ca_cert}, str(found.ssl_ca_cert)),
        user=Section({"tokenFile": token_file}, token_file),
        namespace=os.environ.get("POD_NAMESPACE") or namespace or "default",
    )


def _tls_context(configuration: Configuration, context: Context) -> ssl.SSLContext:
    """Without it, the client's pool would read the key's file again for each connection."""
    cluster = context.cluster
    authority = cluster.pem("certificate-authority") if kubeconfig.uses_tls(cluster) else b""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # kubectl trusts whatever certificate it is given, whether or not that is a root.
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not configuration.verify_ssl:
        if authority:
            raise cluster.error("insecure-skip-tls-verify and certificate-authority exclude each other")
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
        # The user has asked for this, and urllib3 would warn of it on standard error.
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    elif authority:
        try:
            tls.load_verify_locations(cadata=authority.decode("ascii", errors="ignore"))
        except (ssl.SSLError, ValueError):
            raise cluster.error("certificate-authority holds no certificate in PEM") from None
    else:
        tls.load_default_certs()
    if configuration.cert_file:
        try:
            # Without a password, OpenSSL would ask for one on the terminal.
            tls.load_cert_chain(configuration.cert_file, configuration.key_file, password="")
        except ssl.SSLError:
            raise context.user.error("the client certificate and its key are not a matching PEM pair") from None
    return tls


def _choose_proxy(configuration: Configuration, cluster: Section) -> None:
    """Corrects the client's choice where kubectl's differs."""
    server = kubeconfig.server_url(cluster)
    if cluster.has("proxy-url"):
        configuration.no_proxy = None
    elif _is_loopback(str(server.host)) or server.scheme not in urllib.request.getproxies_environment():
        # The client would use ALL_PROXY or the system's settings too.
        configuration.proxy = None
        return
    else:
        # For kubectl `*.example.com` means the same as `.example.com`, and the client knows only the second.
        configuration.no_proxy = (configuration.no_proxy or "").replace("*.", ".")
    address = str(configuration.proxy)
    try:
        proxy = urlsplit(address if "://" in address else f"http://{address}")
    except ValueError:
        raise _bad_proxy(cluster) from None
    if proxy.scheme == "socks5":
        # kubectl leaves it to the proxy to look up the server's name, which urllib3 calls socks5h.
        proxy = proxy._replace(scheme="socks5h")
    elif proxy.scheme in ("http", "https") and proxy.username:
        # urllib3 ignores a login in the URL. The header is encoded as Latin-1, so decoding so keeps each byte.
        login = unquote(f"{proxy.username}:{proxy.password or ''}", encoding="latin-1")
        configuration.proxy_headers = urllib3.make_headers(proxy_basic_auth=login)
        proxy = proxy._replace(netloc=proxy.netloc.rpartition("@")[2])
    configuration.proxy = proxy.geturl()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _bad_proxy(cluster: Section) -> NoCredentials:
    """It does not quote the URL, which may hold a password."""
    setting = "proxy-url" if cluster.has("proxy-url") else f"{kubeconfig.server_url(cluster).scheme}_PROXY".upper()
    return cluster.error(f"{setting} must be a URL that starts with http://, https:// or socks5://")


def _impersonation(user: Section) -> urllib3.HTTPHeaderDict:
    extras = user.section("as-user-extra")
    values = {"User": [user.text("as")], "Uid": [user.text("as-uid")], "Group": user.texts("as-groups")}
    values |= {f"Extra-{quote(key, safe='')}": extras.texts(key) for key in extras.fields}
    headers = urllib3.HTTPHeaderDict()
    for name, texts in values.items():
        for text in filter(None, texts):
            if not text.isprintable():
                raise user.error("as, as-uid, as-groups and as-user-extra cannot hold control characters")
            headers.add(f"Impersonate-{name}", kubeconfig.as_header(text))
    if headers and not user.text("as"):
        raise user.error("as-uid, as-groups and as-user-extra need as")
    return headers
