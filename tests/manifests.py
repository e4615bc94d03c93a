"""Small objects for tests to build on."""

from webhook.paths import lookup, parse_path, with_value

KUEUE = "system:serviceaccount:kueue-system:kueue-controller-manager"
TRAINER = "system:serviceaccount:kubeflow-system:kubeflow-trainer-controller-manager"

POD = "spec.replicatedJobs[0].template.spec.template.spec"
RUNTIME_POD = f"spec.template.{POD}"
TERMS = "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
MODE = 'metadata.annotations["traingate.dev/preemption"]'
APPLIED = 'metadata.annotations["traingate.dev/applied"]'
OWNER = 'metadata.annotations["traingate.dev/owner"]'
TTL = "spec.ttlSecondsAfterFinished"

SPOT = "cloud.google.com/gke-spot"
SPOT_TOLERATION = {"key": SPOT, "operator": "Equal", "value": "true", "effect": "NoSchedule"}
GPU = {"key": "gpu", "operator": "Exists"}
GKE = {"preemption": {"providers": ["gke"]}}
# For tests whose pods are only as complete as the test needs.
ANY_PODS = {"policies": {"pod-structure": {"enabled": False}}}
# For tests that play Kueue's part by hand, so that the queue which a job names does not exist.
ANY_QUEUE = {"policies": {"queue": {"enabled": False}}}
FORBIDDEN = [{"name": "mlrun-auth-secrets.x"}]


def at(manifest, path):
    return lookup(manifest, parse_path(path))


def edit(manifest, changes):
    """With values set by path. None removes."""
    for path, value in (changes or {}).items():
        manifest = with_value(manifest, parse_path(path), value)
    return manifest


def requirement(key, operator, *values):
    return {"key": key, "operator": operator} | ({"values": list(values)} if values else {})


def term(*requirements):
    return {"matchExpressions": list(requirements)}


def replicated_job(name, container="train"):
    pod = {"containers": [{"name": container, "image": "trainer:1"}]}
    return {"name": name, "template": {"spec": {"parallelism": 2, "completions": 2, "template": {"spec": pod}}}}


def _manifest(api_version, kind, name, spec, changes):
    return edit({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}, changes)


def jobset(changes=None, name="llm"):
    spec = {"replicatedJobs": [replicated_job("workers")]}
    return _manifest("jobset.x-k8s.io/v1alpha2", "JobSet", name, spec, changes)


def runtime(changes=None, name="torch", kind="TrainingRuntime"):
    step = {"template.metadata.labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}}
    template = {"spec": {"replicatedJobs": [edit(replicated_job("node", "node"), step)]}}
    spec = {"mlPolicy": {"numNodes": 1, "torch": {}}, "template": template}
    return _manifest("trainer.kubeflow.org/v1alpha1", kind, name, spec, changes)


def trainjob(changes=None, name="tune"):
    spec = {"runtimeRef": {"name": "torch", "kind": "TrainingRuntime"}}
    return _manifest("trainer.kubeflow.org/v1alpha1", "TrainJob", name, spec, changes)


def pod_patch(pod, manager="example.com/me", job="node"):
    jobs = [{"name": job, "template": {"spec": {"template": {"spec": pod}}}}]
    return {"manager": manager, "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}}}


def flavor(name, labels, tolerations=()):
    spec = {"nodeLabels": labels} | ({"tolerations": list(tolerations)} if tolerations else {})
    return _manifest("kueue.x-k8s.io/v1beta2", "ResourceFlavor", name, spec, None)


def config(settings=None):
    return {"apiVersion": "traingate.dev/v1alpha1", "kind": "Config"} | (settings or {})


def policy(name="mine", **spec):
    return _manifest("traingate.dev/v1alpha1", "Policy", name, spec, None)


def namespaced_policy(name="mine", namespace="default", **spec):
    return edit(policy(name, **spec), {"kind": "NamespacedPolicy", "metadata.namespace": namespace})


def resource_rule(group, plural, **more):
    return {
        "apiGroups": [group],
        "apiVersions": ["*"],
        "operations": ["CREATE", "UPDATE"],
        "resources": [plural],
    } | more


def kyverno_policy(name, *expressions, on=("", "pods"), match=None, version="v1", namespace=None, **spec):
    validations = [{"expression": e} if isinstance(e, str) else e for e in expressions]
    constraints = {"resourceRules": [resource_rule(*on, **({} if on[0] else {"apiVersions": ["v1"]}))]} | (match or {})
    kind = "NamespacedValidatingPolicy" if namespace else "ValidatingPolicy"
    spec = {"matchConstraints": constraints, "validations": validations} | spec
    return _manifest(f"policies.kyverno.io/{version}", kind, name, spec, {"metadata.namespace": namespace})


def kyverno_exception(name, policy_name, *conditions, kind="ValidatingPolicy", **spec):
    listed = [{"name": f"c{index}", "expression": expression} for index, expression in enumerate(conditions)]
    spec = {"policyRefs": [{"name": policy_name, "kind": kind}], "matchConditions": listed} | spec
    return _manifest("policies.kyverno.io/v1", "PolicyException", name, spec, {"metadata.namespace": "exceptions"})


def apply_configuration(expression):
    return {"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}}


def json_patch(expression):
    return {"patchType": "JSONPatch", "jsonPatch": {"expression": expression}}


def mutating_policy(name, *mutations, on=("", "pods"), match=None, binding=None, version="v1beta1", **spec):
    """A MutatingAdmissionPolicy and its binding."""
    constraints = {"resourceRules": [resource_rule(*on, operations=["CREATE", "UPDATE"])]} | (match or {})
    own = {"matchConstraints": constraints, "mutations": list(mutations), "reinvocationPolicy": "Never"} | spec
    specs = {"MutatingAdmissionPolicy": own, "MutatingAdmissionPolicyBinding": {"policyName": name} | (binding or {})}
    return [_manifest(f"admissionregistration.k8s.io/{version}", kind, name, its, None) for kind, its in specs.items()]


def kyverno_mutating_policy(name, *mutations, on=("", "pods"), version="v1", namespace=None, **spec):
    constraints = {"resourceRules": [resource_rule(*on, operations=["CREATE", "UPDATE"])]}
    kind = "NamespacedMutatingPolicy" if namespace else "MutatingPolicy"
    spec = {"matchConstraints": constraints, "mutations": list(mutations)} | spec
    return _manifest(f"policies.kyverno.io/{version}", kind, name, spec, {"metadata.namespace": namespace})


def admission_policy(name, *expressions, on=("jobset.x-k8s.io", "jobsets"), match=None, binding=None, **spec):
    """A ValidatingAdmissionPolicy and its binding."""
    validations = [{"expression": e} if isinstance(e, str) else e for e in expressions]
    constraints = {"resourceRules": [resource_rule(*on)]} | (match or {})
    specs = {
        "ValidatingAdmissionPolicy": {"matchConstraints": constraints, "validations": validations} | spec,
        "ValidatingAdmissionPolicyBinding": {"policyName": name, "validationActions": ["Deny"]} | (binding or {}),
    }
    return [_manifest("admissionregistration.k8s.io/v1", kind, name, own, None) for kind, own in specs.items()]
