"""Logins that change while traingate runs, and what it does where kubectl cannot be asked."""

import os
import pty
import socket
import subprocess
import tempfile
import time

import pytest
from kubernetes.config import incluster_config

from sandbox.processes import LOOPBACK, wait_for
from sandbox.server import TRAINGATE, Server
from tests.manifests import trainjob
from webhook.cluster.api import Api, Refused, TimedOut
from webhook.cluster.credentials import Credentials
from webhook.cluster.interface import ReadFailed


@pytest.fixture
def call(server):
    """Makes a call, and gives what the server saw of it."""

    def make_call(api, seconds=60):
        api.get("/api", time.monotonic() + seconds)
        return server.calls[-1]

    return make_call


def test_serve_notices_a_rotated_token_file(kubeconfig, server, write, tmp_path):
    token = write("kube/token", "s3cret-1\n")
    with Server(tmp_path, f"--kubeconfig={kubeconfig({'tokenFile': 'token'})}") as webhook:
        assert server.calls[0].authorization == "Bearer s3cret-1"
        write("kube/next", "s3cret-2\n").replace(token)
        wait_for(lambda: server.calls[-1].authorization == "Bearer s3cret-2", "the new token")
        server.rejected.add("Bearer s3cret-2")
        answer = str(webhook.review("/validate", trainjob()))
    log = webhook.process.log.read_text()
    assert "[hidden] is not valid" in log
    assert "s3cret" not in log + answer


def test_the_last_good_token_is_kept_while_its_file_is_being_replaced(kubeconfig, call, write):
    token = write("kube/token", "s3cret-1")
    api = Api(Credentials(str(kubeconfig({"tokenFile": "token"}))))
    token.write_text("")
    assert call(api).authorization == "Bearer s3cret-1"
    token.unlink()
    assert call(api).authorization == "Bearer s3cret-1"
    token.write_text("s3cret-2")
    assert call(api).authorization == "Bearer s3cret-2"


def test_a_rotated_client_certificate_is_noticed(kubeconfig, call, pki, tmp_path):
    (link := tmp_path / "identity").symlink_to(pki / "alice")
    api = Api(Credentials(str(kubeconfig({"client-certificate": f"{link}/tls.crt", "client-key": f"{link}/tls.key"}))))
    first = call(api).certificate
    link.unlink()
    link.symlink_to(pki / "bob")
    assert call(api).certificate not in (first, None)


def test_a_plugin_runs_again_only_once_its_token_has_expired_or_been_rejected(kubeconfig, call, plugin, server):
    plugin.answer(token="s3cret-1", expirationTimestamp="2001-01-01T00:00:00Z")
    api = Api(Credentials(str(kubeconfig(plugin.user()))))
    plugin.answer(token="s3cret-2", expirationTimestamp="2999-01-01T00:00:00+02:00")
    assert call(api).authorization == "Bearer s3cret-2"
    plugin.answer(token="s3cret-3")
    assert call(api).authorization == "Bearer s3cret-2"
    server.rejected.add("Bearer s3cret-2")
    with pytest.raises(Refused, match=r"Bearer \[hidden\] is not valid"):
        call(api)
    assert call(api).authorization == "Bearer s3cret-3"
    assert len(plugin.runs()) == 3


@pytest.mark.parametrize("status", [None, {"token": ""}, {"token": "s3cret", "expirationTimestamp": "s3cret"}])
def test_a_plugin_that_stops_working_fails_the_read(kubeconfig, call, plugin, server, caplog, capsys, status):
    plugin.answer(token="s3cret", expirationTimestamp="2001-01-01T00:00:00Z")
    api = Api(Credentials(str(kubeconfig(plugin.user(args=["s3cret"])))))
    if status is None:
        plugin.program.write_text("#!/bin/sh\nexit 4\n")
    else:
        plugin.answer(**status)
    for _ in range(2):
        with pytest.raises(ReadFailed, match="bin/plugin failed") as failure:
            call(api)
    assert "s3cret" not in str(failure.value) + caplog.text + capsys.readouterr().err
    assert server.calls == []


def test_a_plugin_that_hangs_fails_the_read_and_is_not_started_again(kubeconfig, call, plugin, server):
    plugin.answer(token="s3cret-1", expirationTimestamp="2001-01-01T00:00:00Z")
    api = Api(Credentials(str(kubeconfig(plugin.user()))))
    plugin.answer(token="s3cret-2", expirationTimestamp="2999-01-01T00:00:00Z")
    # The plugin waits as it opens this pipe.
    answer = plugin.program.with_name("answer")
    text = answer.read_text()
    answer.unlink()
    os.mkfifo(answer)
    try:
        for _ in range(2):
            with pytest.raises(ReadFailed, match="not answer in time"):
                call(api, seconds=0.5)
        assert server.calls == []
    finally:
        answer.write_text(text)
    assert call(api).authorization == "Bearer s3cret-2"
    assert len(plugin.runs()) == 2


def test_a_plugins_certificate_is_renewed_once_it_is_rejected(kubeconfig, call, plugin, server, pki):
    def answer_as(name):
        chain, key = ((pki / name / file).read_text() for file in ("tls.crt", "tls.key"))
        plugin.answer(clientCertificateData=chain, clientKeyData=key)

    answer_as("alice")
    api = Api(Credentials(str(kubeconfig(plugin.user()))))
    first = call(api).certificate
    answer_as("bob")
    server.rejected.add(None)
    with pytest.raises(Refused):
        call(api)
    server.rejected.clear()
    assert call(api).certificate not in (first, None)


def test_no_key_stays_on_disk(kubeconfig, call, plugin, pki, tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    chain, key = (pki / "alice" / file for file in ("tls.crt", "tls.key"))
    plugin.answer(clientCertificateData=chain.read_text(), clientKeyData=key.read_text())
    for user in (plugin.user(), {"client-certificate": str(chain), "client-key": str(key)}):
        assert call(Api(Credentials(str(kubeconfig(user))))).certificate
        assert list(folder.iterdir()) == []


def test_a_token_needs_no_temporary_folder(kubeconfig, call, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert call(Api(Credentials(str(kubeconfig())))).authorization == "Bearer s3cret-a"


def test_a_plugin_can_ask_for_a_sign_in_while_input_and_output_are_piped(kubeconfig, plugin):
    kubeconfig(plugin.user())
    plugin.program.write_text('#!/bin/sh\necho "Sign in." >&2\ncat > "$0.input"\ncat "${0%/*}/answer"\n')
    terminal, its_other_end = pty.openpty()
    with open(terminal, "rb", buffering=0) as screen, open(its_other_end, "wb") as errors:
        subprocess.run([*TRAINGATE, "audit"], input=b"manifests", stdout=subprocess.PIPE, stderr=errors, check=True)
        os.write(its_other_end, b"The end.")
        assert b"Sign in." in screen.read(1000)
    assert plugin.program.with_suffix(".input").read_text() == ""


def test_a_refused_connection_is_no_timeout(kubeconfig, call):
    with socket.socket() as not_listening:
        not_listening.bind((LOOPBACK, 0))
        address = f"{LOOPBACK}:{not_listening.getsockname()[1]}"
        for cluster in ({"server": f"https://{address}"}, {"proxy-url": f"http://{address}"}):
            with pytest.raises(ReadFailed, match="did not answer") as failure:
                call(Api(Credentials(str(kubeconfig(cluster=cluster)))))
            assert not isinstance(failure.value, TimedOut)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_silent_proxy_is_a_timeout(kubeconfig, call, scheme):
    with socket.create_server((LOOPBACK, 0)) as deaf:
        file = kubeconfig(cluster={"proxy-url": f"{scheme}://{LOOPBACK}:{deaf.getsockname()[1]}"})
        with pytest.raises(TimedOut):
            call(Api(Credentials(str(file))), seconds=0.3)


def test_in_a_pod_with_no_kubeconfig_the_service_account_is_used(traingate, call, server, pki, write, monkeypatch):
    token = write("account/token", "s3cret-1\n")
    write("account/namespace", "ml")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(pki / "server/ca.crt"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", LOOPBACK)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.port))
    monkeypatch.delenv("POD_NAMESPACE", raising=False)
    assert traingate("audit", "--no-cluster-config").status == 0
    assert "/namespaces/ml/" in server.calls[0].path
    api = Api(Credentials(None, in_cluster=True))
    token.write_text("s3cret-2")
    assert call(api).authorization == "Bearer s3cret-2"


def test_with_no_kubeconfig_no_address_is_guessed(traingate, tmp_path):
    assert "there is no cluster in" in traingate("audit").err
    assert "absent: cannot be read" in traingate("audit", "--kubeconfig", tmp_path / "absent").err


def test_the_servers_url_may_have_a_path_but_no_password(kubeconfig, traingate, server):
    kubeconfig(cluster={"server": f"{server.url}/k8s/clusters/a/"})
    assert traingate("audit").status == 0
    assert server.calls[0].path.startswith("/k8s/clusters/a/apis/")
    kubeconfig(cluster={"server": server.url.replace("//", "//a:s3cret@")})
    ran = traingate("audit")
    assert (ran.status, "URL is not supported" in ran.err, "s3cret" in ran.err) == (2, True, False)
