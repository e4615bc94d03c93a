"""A cluster with stand-ins for upstream's mutating webhooks, in which a test chooses the replica for each call."""

import base64
import contextlib
import itertools
import json
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jsonpatch

from sandbox.cluster import write_certificates
from sandbox.processes import LOOPBACK, wait_for
from sandbox.server import Server
from tests.cluster import standins
from tests.cluster.harness import Namespace
from tests.manifests import admission_policy, config, jobset, policy, resource_rule

# Settings and policies under which no job could be created, for any of several reasons.
NOTHING_ALLOWED = (
    {"preemption": {"providers": ["gke"], "allowedModes": []}},
    [
        policy("never", validations=[{"name": "never", "expression": "false"}]),
        *admission_policy("no-jobsets", "false"),
        *admission_policy("no-trainjobs", "false", on=("trainer.kubeflow.org", "trainjobs")),
        *admission_policy("no-pods", "false", on=("", "pods")),
    ],
)
# The API server calls mutating webhooks in the order of their names, so upstream's come first, as in a real cluster.
_WEBHOOKS = {
    "upstream": ("MutatingWebhookConfiguration", "jobset-kueue-trainer"),
    "mutate": ("MutatingWebhookConfiguration", "traingate"),
    "validate": ("ValidatingWebhookConfiguration", "traingate"),
}
_RESOURCES = [
    ("jobset.x-k8s.io", "*"),
    ("trainer.kubeflow.org", "*"),
    ("kubeflow.org", "*"),
    ("leaderworkerset.x-k8s.io", "*"),
    ("batch", "cronjobs"),
]


def _upstream_response(request):
    manifest = request["object"]
    if manifest["kind"] not in ("JobSet", "TrainJob"):
        return {}
    patch = jsonpatch.make_patch(manifest, standins.after_webhooks(manifest, request.get("oldObject")))
    return {"patchType": "JSONPatch", "patch": base64.b64encode(patch.to_string().encode()).decode()} if patch else {}


class _Handler(BaseHTTPRequestHandler):
    # A new connection or a delayed packet for each call would take most of a test's time.
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = self.server.answer(self.path.partition("?")[0].strip("/"), review)
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Front:
    """Takes the place of traingate's Service. It serves for the length of a `with` block."""

    def __init__(self, cluster):
        self.cluster = cluster
        self._tls = cluster.folder / "front"
        write_certificates(self._tls, LOOPBACK)
        self._called = set()
        self._is_bypassed = False
        self._numbers = itertools.count()
        self._running = contextlib.ExitStack()
        self.send_to(None)

    def send_to(self, replica):
        """With None, each write passes as if traingate were not installed."""
        self.choose_replica = lambda phase: replica

    def split(self, mutating, validating):
        self.choose_replica = {"mutate": mutating, "validate": validating}.get

    @contextlib.contextmanager
    def without_webhooks(self):
        """Objects are stored exactly as they are sent."""
        self._is_bypassed = True
        try:
            yield
        finally:
            self._is_bypassed = False

    def new_namespace(self):
        return Namespace(self.cluster, f"front-{next(self._numbers)}")

    def start_replicas(self, *setups):
        """Starts a traingate for each pair of a command and rules, where the rules are settings and policies."""
        replicas = []
        for command, (settings, policies) in setups:
            (folder := self.cluster.folder / f"replica-{next(self._numbers)}").mkdir()
            (folder / "config.json").write_text(json.dumps(config(settings)))
            flags = [f"--kubeconfig={self.cluster.kubeconfig}", f"--config={folder}/config.json"]
            if policies:
                (folder / "policies.json").write_text("\n".join(map(json.dumps, policies)))
                flags.append(f"--policies={folder}/policies.json")
            replicas.append(Server(folder, *flags, command=command))
        with ThreadPoolExecutor() as pool:
            return list(pool.map(self._running.enter_context, replicas))

    def _answer(self, phase, review):
        self._called.add(phase)
        if phase != "upstream" and not self._is_bypassed and (replica := self.choose_replica(phase)):
            return replica.call("POST", f"/{phase}", review).body
        response = {"uid": review["request"]["uid"], "allowed": True}
        if phase == "upstream" and not self._is_bypassed:
            response |= _upstream_response(review["request"])
        answer = {"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}
        return json.dumps(answer).encode()

    def __enter__(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self._tls / "tls.crt", self._tls / "tls.key")
        server = ThreadingHTTPServer((LOOPBACK, 0), _Handler)
        server.socket, server.answer = context.wrap_socket(server.socket, server_side=True), self._answer
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self._running.callback(server.server_close)
        self._running.callback(server.shutdown)
        self._register(server.server_port)
        return self

    def __exit__(self, *_):
        self._running.close()

    def _register(self, port):
        bundle = base64.b64encode((self._tls / "ca.crt").read_bytes()).decode()
        for phase, (kind, name) in _WEBHOOKS.items():
            rules = [resource_rule(*resource) for resource in _RESOURCES]
            if phase == "validate":
                rules.append(resource_rule("leaderworkerset.x-k8s.io", "leaderworkersets/scale"))
            webhook = {
                "name": f"{phase}.traingate.dev",
                "clientConfig": {"url": f"https://{LOOPBACK}:{port}/{phase}", "caBundle": bundle},
                "rules": rules,
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
            }
            identity = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}}
            self.cluster.kubectl("create", given=identity | {"webhooks": [webhook]})

        def all_are_called():
            self.cluster.call("POST", "/apis/jobset.x-k8s.io/v1alpha2/namespaces/default/jobsets?dryRun=All", jobset())
            return self._called == _WEBHOOKS.keys()

        wait_for(all_are_called, "the API server to call the webhooks")
