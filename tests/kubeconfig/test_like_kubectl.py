"""Each kubeconfig is given to `traingate audit` and to the real kubectl, and the server must see the same of both."""

import base64
import json
import os
import time

import pytest

from sandbox.processes import LOOPBACK
from tests.kubeconfig.servers import proxy, serving_tls

# Every token and password in these tests starts so.
SECRET = "s3cret"
NO_ANSWER = "user 'a': exec: bin/plugin failed, or printed no valid ExecCredential"
JOBSETS = "/apis/jobset.x-k8s.io/v1alpha2/namespaces/{}/jobsets"


def encoded(content):
    return base64.b64encode(content).decode()


@pytest.fixture
def both(traingate, kubectl, server):
    """Gives the call that both made. `watching` may name a proxy or a second server, which must see the same too."""

    def compare(context=None, file=None, watching=None, reached=server):
        def flags(context_flag):
            given = {context_flag: context, "--kubeconfig": file}
            return [f"{flag}={value}" for flag, value in given.items() if value]

        def take_calls():
            call = next(call for call in reached.calls if "/jobsets" in call.path)
            others = set(watching.calls) if watching else None
            reached.calls.clear()
            if watching:
                watching.calls.clear()
            return call._replace(path=call.path.partition("?")[0].removeprefix(reached.url)), others

        viewed = kubectl("config", "view", "--minify", "-o=jsonpath={..namespace}", *flags("--context"))
        theirs = kubectl("get", "--raw", JOBSETS.format(viewed.stdout or "default"), *flags("--context"))
        assert theirs.returncode == 0, theirs.stderr
        expected = take_calls()
        ours = traingate("audit", "--no-cluster-config", *flags("--kube-context"))
        assert (ours.status, ours.err) == (0, "")
        assert take_calls() == expected
        return expected if watching else expected[0]

    return compare


@pytest.fixture
def both_refuse(traingate, kubectl, server, caplog):
    def compare(message, context=None):
        ours = traingate("audit", *([f"--kube-context={context}"] if context else []))
        assert ours.status == 2
        assert message in ours.err
        assert SECRET not in ours.out + ours.err + caplog.text
        assert server.calls == []
        assert kubectl("get", "--raw", "/api", *([f"--context={context}"] if context else [])).returncode != 0

    return compare


def listing(monkeypatch, *files):
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))


def test_the_first_current_context_wins(kubeconfig, both, monkeypatch):
    first, second = (kubeconfig(name=name, file=name, namespace=f"team-{name}") for name in "ab")
    listing(monkeypatch, first, second)
    assert both()[:2] == (JOBSETS.format("team-a"), "Bearer s3cret-a")
    assert both(context="b")[:2] == (JOBSETS.format("team-b"), "Bearer s3cret-b")
    assert both(file=second).authorization == "Bearer s3cret-b"


def test_the_first_entry_of_a_name_wins_whole(kubeconfig, both, monkeypatch):
    first = kubeconfig(file="first")
    second = kubeconfig({"token": "s3cret-2", "as": "bob"}, file="second", namespace="other")
    listing(monkeypatch, first, second)
    assert both()[:3] == (JOBSETS.format("default"), "Bearer s3cret-a", {})


def test_files_that_are_empty_or_missing_or_choose_no_context_are_passed_over(kubeconfig, both, monkeypatch, write):
    undecided, last = kubeconfig(file="undecided", current_context=""), kubeconfig(name="b", file="last")
    nulls = write("nulls", "apiVersion: v1\nkind: Config\nclusters: null\nusers: null\n")
    listing(monkeypatch, write("empty", ""), "", f"{last}.absent", write("comment", "# a\n"), nulls, undecided, last)
    assert both().authorization == "Bearer s3cret-b"


def test_a_context_can_be_named_where_none_is_current(kubeconfig, both, both_refuse):
    kubeconfig(current_context=None)
    both_refuse("has no current-context")
    both_refuse("has no context 'b'; use one of: a", context="b")
    assert both(context="a").authorization == "Bearer s3cret-a"


def test_the_file_in_the_home_folder_is_the_default(kubeconfig, both, monkeypatch):
    kubeconfig(file=".kube/config")
    monkeypatch.setenv("KUBECONFIG", "")
    assert both().authorization == "Bearer s3cret-a"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(kubeconfig, both, encoding):
    file = kubeconfig(file="mes clés/config")
    file.write_bytes(file.read_text().replace("\n", "\r\n").encode(encoding))
    assert both().authorization == "Bearer s3cret-a"


def test_a_relative_path_starts_at_the_file_that_has_it(kubeconfig, both, monkeypatch, write, pki):
    write("clusters/ca.crt", (pki / "server/ca.crt").read_bytes())
    for name in ("tls.crt", "tls.key"):
        write(f"users/{name}", (pki / "alice" / name).read_bytes())
    trust = {"certificate-authority-data": None, "certificate-authority": "ca.crt"}
    clusters = kubeconfig(cluster=trust, file="clusters/config", users=[])
    users = kubeconfig({"client-certificate": "tls.crt", "client-key": "tls.key"}, file="users/config")
    listing(monkeypatch, clusters, users)
    assert both().certificate


def test_a_client_certificate_in_the_file_goes_with_a_token(kubeconfig, both, pki):
    chain, key = (encoded((pki / "alice" / name).read_bytes()) for name in ("tls.crt", "tls.key"))
    kubeconfig({"client-certificate-data": chain, "client-key-data": key, "token": "s3cret"})
    call = both()
    assert call.certificate
    assert call.authorization == "Bearer s3cret"


@pytest.mark.parametrize("content", ["s3cret", "s3cret\n", " s3cret\r\n\r\n"])
def test_space_around_the_token_in_a_file_is_dropped(kubeconfig, both, write, content):
    write("kube/token", content.encode())
    kubeconfig({"tokenFile": "token"})
    assert both().authorization == "Bearer s3cret"


def test_a_token_file_comes_before_a_token_while_it_can_be_read(kubeconfig, both, write):
    kubeconfig({"tokenFile": "token", "token": "s3cret-written"})
    assert both().authorization == "Bearer s3cret-written"
    write("kube/token", "s3cret-file")
    assert both().authorization == "Bearer s3cret-file"


def test_a_password(kubeconfig, both):
    kubeconfig({"username": "zoë", "password": "s3cret:é"})
    assert both().authorization == f"Basic {encoded('zoë:s3cret:é'.encode())}"


def test_an_oidc_token_that_has_not_expired(kubeconfig, both, server):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": int(time.time()) + 3600}).encode()).decode().rstrip("=")
    settings = {"id-token": f"e30.{claims}.s3cret", "client-id": "a", "idp-issuer-url": server.url}
    kubeconfig({"auth-provider": {"name": "oidc", "config": settings}})
    assert both().authorization == f"Bearer e30.{claims}.s3cret"


def test_impersonation(kubeconfig, both):
    extra = {"example.com/scopes": ["a", "b"]}
    kubeconfig({"token": "s3cret", "as": "名前", "as-uid": "7", "as-groups": ["ml", "a, b"], "as-user-extra": extra})
    assert both().impersonation == {
        "impersonate-user": ["名前".encode().decode("latin-1")],
        "impersonate-uid": ["7"],
        "impersonate-group": ["ml", "a, b"],
        "impersonate-extra-example.com%2fscopes": ["a", "b"],
    }


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_plain_http_carries_no_credentials(kubeconfig, both, plain_server, scheme):
    kubeconfig({"token": "s3cret", "as": "bob"}, {"server": f"{scheme}{LOOPBACK}:{plain_server.port}"})
    assert both(reached=plain_server)[1:3] == (None, {"impersonate-user": ["bob"]})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "cluster",
    [{"tls-server-name": "api.example"}, {"certificate-authority-data": None, "insecure-skip-tls-verify": True}],
)
def test_other_ways_to_trust_the_server(kubeconfig, both, cluster):
    kubeconfig(cluster=cluster)
    assert both().authorization == "Bearer s3cret-a"


def test_the_servers_own_certificate_can_be_the_authority(kubeconfig, both, pki):
    kubeconfig(cluster={"certificate-authority-data": encoded((pki / "server/tls.crt").read_bytes())})
    assert both().authorization == "Bearer s3cret-a"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"user": {"token": "s3cret\n"}}, "the token has a line break"),
        ({"user": {"token": ["s3cret"]}}, "user 'a': token must be a string"),
        ({"user": {"tokenFile": "s3cret"}}, "the file that tokenFile names cannot be read"),
        ({"user": {"tokenFile": os.devnull}}, "the file that tokenFile names is empty"),
        ({"user": {"tokenFile": "config"}}, "the token has a line break"),
        ({"user": {"token": "s3cret", "username": "a", "password": "s3cret"}}, "token and username exclude"),
        ({"user": {"token": "s3cret", "as-groups": ["ml"]}}, "need as"),
        ({"user": {"token": "s3cret", "as": "a\nb"}}, "cannot hold control characters"),
        ({"user": {"client-certificate-data": "s3cret!", "client-key-data": "s3cret!"}}, "is not base64"),
        ({"user": {"client-certificate-data": "s3cret00", "client-key-data": "s3cret00"}}, "not a matching PEM pair"),
        ({"user": {"client-certificate-data": "s3cret00"}}, "needs both"),
        ({"user": {"auth-provider": {"name": "gcp", "config": {"access-token": "s3cret"}}}}, "'gcp' is not supported"),
        ({"user": {"auth-provider": {"name": "oidc", "config": {"id-token": "s3cret"}}}}, "missing or has expired"),
        ({"users": []}, "has no user 'a'"),
        ({"users": [{"name": "a", "user": {"token": "s3cret"}}] * 2}, "users: two are named 'a'"),
        ({"users": {"token": "s3cret"}}, "users must be a list"),
        ({"users": [{"name": "a", "user": "s3cret"}]}, "user must be a map"),
        ({"clusters": []}, "has no cluster 'a'"),
        ({"kind": "Secret"}, "this is not a kubeconfig"),
        ({"cluster": {"server": None}}, "server must be a URL"),
        ({"cluster": {"insecure-skip-tls-verify": True}}, "exclude each other"),
        ({"cluster": {"certificate-authority": "config"}}, "exclude each other"),
        ({"cluster": {"certificate-authority-data": "s3cret00"}}, "holds no certificate"),
        ({"cluster": {"certificate-authority-data": None}}, "certificate verify failed"),
        ({"cluster": {"tls-server-name": "other.example"}}, "certificate verify failed"),
        ({"cluster": {"tls-server-name": "realtime-prod"}}, "certificate verify failed"),
        ({"cluster": {"tls-server-name": "timed out"}}, "certificate verify failed"),
        ({"cluster": {"proxy-url": f"ftp://a:s3cret@{LOOPBACK}"}}, "proxy-url must be a URL"),
        ({"cluster": {"proxy-url": f"http://a:s3cret@{LOOPBACK}:port"}}, "proxy-url must be a URL"),
    ],
)
def test_what_kubectl_refuses_is_refused_by_name(kubeconfig, both_refuse, settings, message):
    kubeconfig(**settings)
    both_refuse(message)


@pytest.mark.parametrize("line", ["token: s3cret: a", "token: *s3cret", 'token: "s3cret', "token: !!int s3cret"])
def test_a_broken_file_in_the_list_is_an_error_that_quotes_nothing(kubeconfig, both_refuse, write, monkeypatch, line):
    listing(monkeypatch, kubeconfig(), write("broken", f"users:\n- user:\n    {line}\n"))
    both_refuse("this is not valid YAML or JSON")


def test_a_plugin_is_given_what_kubectl_gives_it(kubeconfig, both, plugin):
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
    user = plugin.user(args=["a b", "$c"], env=[{"name": "TEAM", "value": "ml"}], provideClusterInfo=True)
    kubeconfig(user, {"extensions": extensions, "tls-server-name": "api.example"})
    assert both().authorization == "Bearer s3cret-plugin"
    *_, theirs, ours = plugin.runs()
    assert ours == theirs
    assert (ours["args"], ours["variable"]) == (["a b", "$c"], "ml")


def test_a_plugin_on_the_path_may_give_a_certificate(kubeconfig, both, plugin, pki, monkeypatch):
    monkeypatch.setenv("PATH", str(plugin.program.parent), prepend=os.pathsep)
    chain, key = ((pki / "bob" / name).read_text() for name in ("tls.crt", "tls.key"))
    plugin.answer(clientCertificateData=chain, clientKeyData=key, expirationTimestamp="2999-01-01T00:00:00Z")
    kubeconfig(plugin.user(command="plugin"))
    assert both().certificate


def test_a_token_comes_before_a_plugin(kubeconfig, both, plugin):
    kubeconfig(plugin.user() | {"token": "s3cret"})
    assert both().authorization == "Bearer s3cret"
    assert plugin.runs() == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": [{"name": "STATUS", "value": "3"}], "args": ["s3cret"]}, "process returned 3"),
        ({"command": "bin/absent", "installHint": "Ask\nthe team."}, "No such file or directory; Ask the team."),
        ({"command": "bin/plugin --token s3cret"}, "bin/plugin cannot be run"),
        ({"command": None}, "command is not set"),
        (
            {"apiVersion": "client.authentication.k8s.io/v1alpha1"},
            "does not match client.authentication.k8s.io/v1alpha1",
        ),
        ({"apiVersion": "client.authentication.k8s.io/v1beta1"}, NO_ANSWER),
    ],
)
def test_nothing_is_sent_after_a_plugin_fails(kubeconfig, both_refuse, plugin, settings, message):
    kubeconfig(plugin.user(**settings))
    both_refuse(message)


@pytest.mark.parametrize(
    ("status", "message"),
    [
        ({}, NO_ANSWER),
        ({"token": ""}, NO_ANSWER),
        ({"clientCertificateData": "", "clientKeyData": ""}, NO_ANSWER),
        ({"clientKeyData": "s3cret"}, NO_ANSWER),
        ({"token": "s3cret\n"}, "the token has a line break"),
        ({"token": "s3cret", "expirationTimestamp": "s3cret"}, NO_ANSWER),
        (None, NO_ANSWER),
    ],
)
def test_nothing_is_sent_after_a_plugin_answers_badly(kubeconfig, both_refuse, plugin, write, status, message):
    if status is None:
        write("kube/bin/answer", "s3cret")
    else:
        plugin.answer(**status)
    kubeconfig(plugin.user())
    both_refuse(message)


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
@pytest.mark.parametrize(("written", "login"), [("", ""), ("zo%C3%AB:s3cret%40%3A@", "zoë:s3cret@:")])
def test_a_proxy_in_the_file_is_always_used(kubeconfig, both, server, pki, monkeypatch, scheme, written, login):
    monkeypatch.setenv("NO_PROXY", "*")
    address = f"localhost:{server.port}"
    with proxy(scheme, serving_tls(pki / "server")) as between:
        url = f"{scheme}://{written}{LOOPBACK}:{between.port}"
        kubeconfig(cluster={"server": f"https://{address}", "proxy-url": url})
        call, proxied = both(watching=between)
    assert (call.authorization, proxied) == ("Bearer s3cret-a", {(address, login)})


def test_plain_http_through_a_proxy(kubeconfig, both, plain_server, traingate):
    with proxy("http", None) as between:
        cluster = {"server": plain_server.url, "proxy-url": f"http://a:s3cret@{LOOPBACK}:{between.port}"}
        kubeconfig({"as": "bob", "as-groups": ["a", "b"]}, cluster)
        assert "need an https:// server" in traingate("audit").err
        kubeconfig({"as": "bob", "as-groups": ["a"]}, cluster)
        call, proxied = both(watching=between, reached=plain_server)
    assert call.impersonation["impersonate-group"] == ["a"]
    assert proxied == {(f"{LOOPBACK}:{plain_server.port}", "a:s3cret")}


def test_a_proxy_that_refuses_the_password(kubeconfig, both_refuse):
    with proxy("http", None) as between:
        kubeconfig(cluster={"proxy-url": f"http://stranger:s3cret@{LOOPBACK}:{between.port}"})
        both_refuse("407 Proxy Authentication Required")


# A connection to 0.0.0.0 reaches the server on loopback, but that address is not exempt from proxies as loopback is.
@pytest.mark.parametrize(
    ("host", "variables", "is_proxied"),
    [
        ("0.0.0.0", {"HTTPS_PROXY": "http://{}"}, True),
        ("0.0.0.0", {"https_proxy": "{}"}, True),
        ("0.0.0.0", {"HTTPS_PROXY": "{}", "NO_PROXY": "a.example,10.0.0.0/8"}, True),
        ("0.0.0.0", {"HTTPS_PROXY": "{}", "no_proxy": "a.example, 0.0.0.0/8"}, False),
        ("0.0.0.0", {"HTTP_PROXY": "http://{}", "ALL_PROXY": "http://{}"}, False),
        (LOOPBACK, {"HTTPS_PROXY": "http://{}"}, False),
        ("localhost", {"HTTPS_PROXY": "http://{}"}, False),
    ],
)
def test_a_proxy_in_the_environment(kubeconfig, both, server, monkeypatch, host, variables, is_proxied):
    kubeconfig(cluster={"server": f"https://{host}:{server.port}", "tls-server-name": "api.example"})
    with proxy("http", None) as between:
        for name, value in variables.items():
            monkeypatch.setenv(name, value.format(f"a:s3cret@{LOOPBACK}:{between.port}"))
        _, proxied = both(watching=between)
    assert proxied == ({(f"{host}:{server.port}", "a:s3cret")} if is_proxied else set())
