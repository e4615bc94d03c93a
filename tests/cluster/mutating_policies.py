"""Mutations for Pods, and policies that are put together from them at random."""

import random

from tests.cluster.admission_policies import POD_TEMPLATES
from tests.manifests import apply_configuration, edit, json_patch, mutating_policy

WITH_MUTATING_POLICIES = (
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)
_FIRST = "spec.containers[0]"
_VARIABLES = [{"name": name, "value": name.lower()} for name in "ABC"]
TEMPLATES = POD_TEMPLATES + [
    edit(POD_TEMPLATES[0], changes)
    for changes in (
        {f"{_FIRST}.env": _VARIABLES, f"{_FIRST}.args": ["--fast"], "metadata.annotations.note": "a"},
        {f"{_FIRST}.env": _VARIABLES[::-1], "metadata.finalizers": ["example.com/a"]},
        {"spec.volumes": [{"name": "data"}, {"name": "host", "hostPath": {"path": "/mnt"}}]},
        {"spec.tolerations": [{"key": "gpu", "operator": "Exists"}], "spec.nodeSelector": {"pool": "a"}},
        {"spec.containers": [{"name": name, "image": name} for name in ("train", "log", "proxy")]},
    )
]


def in_spec(fields):
    return apply_configuration(f"Object{{spec: Object.spec{{{fields}}}}}")


def in_each_container(fields):
    return in_spec(f"containers: object.spec.containers.map(c, Object.spec.containers{{name: c.name, {fields}}})")


def operations(*each):
    return json_patch("[" + ", ".join(f"JSONPatch{{{fields}}}" for fields in each) + "]")


def _variables(*names):
    return "env: [" + ", ".join(f"Object.spec.containers.env{{name: '{n}', value: 'new'}}" for n in names) + "]"


_SIDECAR = "{'name': 'sidecar', 'image': 'sidecar'}"
MUTATIONS = [
    apply_configuration("Object{metadata: Object.metadata{labels: {'team': 'new', 'a/b': 'c'}}}"),
    apply_configuration("Object{metadata: Object.metadata{annotations: {'n': string(size(object.spec.containers))}}}"),
    apply_configuration("Object{metadata: Object.metadata{finalizers: ['example.com/b']}}"),
    apply_configuration("Object{metadata: Object.metadata{labels: {'count': variables.count}}}"),
    apply_configuration("Object{metadata: Object.metadata{labels: {'dns': object.spec.dnsPolicy}}}"),
    apply_configuration("Object{metadata: Object.metadata{labels: {'ns': namespaceObject.metadata.name}}}"),
    apply_configuration("Object{metadata: Object.metadata{labels: {'was': object.metadata.labels.team}}}"),
    apply_configuration("Object{}"),
    in_spec("securityContext: Object.spec.securityContext{runAsUser: 1000, runAsNonRoot: true}"),
    in_spec("dnsPolicy: 'ClusterFirst', terminationGracePeriodSeconds: 0, automountServiceAccountToken: false"),
    in_spec("serviceAccountName: 'other', schedulerName: 'gang'"),
    in_spec("hostNetwork: false, ?hostname: optional.none(), ?activeDeadlineSeconds: optional.of(60)"),
    in_spec("containers: [Object.spec.containers{name: 'sidecar', image: 'sidecar'}]"),
    in_spec(
        "containers: [Object.spec.containers{name: 'sidecar', image: 'sidecar'},"
        " Object.spec.containers{name: object.spec.containers[0].name}]"
    ),
    in_spec(
        "containers: (object.spec.containers.filter(c, c.name == 'proxy')"
        " + object.spec.containers.filter(c, c.name != 'proxy')).map(c, Object.spec.containers{name: c.name})"
    ),
    in_spec("initContainers: [Object.spec.initContainers{name: 'mesh', image: 'mesh:1', restartPolicy: 'Always'}]"),
    in_spec("initContainers: []"),
    in_spec("volumes: [Object.spec.volumes{name: 'ca', configMap: Object.spec.volumes.configMap{name: 'ca'}}]"),
    in_spec("volumes: [Object.spec.volumes{name: 'data', emptyDir: Object.spec.volumes.emptyDir{sizeLimit: '1Gi'}}]"),
    in_spec("hostAliases: [Object.spec.hostAliases{ip: '10.0.0.1'}]"),
    in_spec("schedulingGates: [Object.spec.schedulingGates{name: 'example.com/wait'}]"),
    in_each_container("imagePullPolicy: 'Always'"),
    in_each_container("image: 'mirror.example.com/' + c.image.split('/').last().value()"),
    in_each_container("image: 'pinned:1'"),
    in_each_container("resources: Object.spec.containers.resources{limits: {'cpu': '4', 'memory': '8192Mi'}}"),
    in_each_container("resources: Object.spec.containers.resources{requests: {'cpu': '0.1'}}"),
    in_each_container("ports: [Object.spec.containers.ports{containerPort: 80, name: 'http'}]"),
    in_each_container("securityContext: Object.spec.containers.securityContext{allowPrivilegeEscalation: true}"),
    in_each_container(_variables("NEW")),
    in_each_container(_variables("NEW", "B")),
    in_each_container(_variables("C", "NEW", "A")),
    in_each_container(_variables("A", "C", "NEW")),
    # Each of these touches an atomic field, repeats a key, or has the wrong type.
    in_each_container("args: ['--more']"),
    in_each_container("envFrom: []"),
    in_each_container(
        "env: [Object.spec.containers.env{name: 'N', valueFrom: Object.spec.containers.env.valueFrom{"
        "fieldRef: Object.spec.containers.env.valueFrom.fieldRef{fieldPath: 'spec.nodeName'}}}]"
    ),
    in_each_container(_variables("A", "A")),
    in_spec("nodeSelector: {'pool': 'b'}"),
    in_spec("tolerations: [Object.spec.tolerations{key: 'spot', operator: 'Exists'}]"),
    in_spec("imagePullSecrets: [Object.spec.imagePullSecrets{name: 'pull'}]"),
    in_spec("hostname: dyn(size(object.spec.containers))"),
    operations("op: 'add', path: '/spec/tolerations/-', value: {'key': 'spot', 'operator': 'Exists'}"),
    operations("op: 'add', path: '/spec/tolerations/0', value: {'key': 'gpu', 'operator': 'Exists'}"),
    operations("op: 'add', path: '/spec/tolerations', value: [{'key': 'only', 'operator': 'Exists'}]"),
    operations("op: 'add', path: '/spec/nodeSelector', value: {'pool': 'b'}"),
    operations("op: 'add', path: '/spec/nodeSelector/' + jsonpatch.escapeKey('a/b'), value: 'c'"),
    operations("op: 'add', path: '/spec/nodeSelector', value: {}"),
    operations("op: 'add', path: '/metadata/labels/added', value: 'yes'"),
    operations("op: 'add', path: '/metadata/annotations/added', value: 'yes'"),
    operations("op: 'add', path: '/spec/containers/0/env/-', value: {'name': 'A', 'value': 'a'}"),
    operations("op: 'add', path: '/spec/containers/0/args/-', value: '--fast'"),
    operations(f"op: 'add', path: '/spec/containers/0', value: {_SIDECAR}"),
    operations("op: 'add', path: '/spec/containers/7/args', value: ['a']"),
    operations("op: 'add', path: '/spec/affinity', value: Object.spec.affinity{}"),
    operations("op: 'replace', path: '/spec/containers/0/image', value: 'other:2'"),
    operations("op: 'replace', path: '/spec/containers/-1/image', value: 'last:2'"),
    operations("op: 'add', path: '/spec/containers/0/args/-1', value: '--last'"),
    operations("op: 'replace', path: '/spec/containers/0/name', value: 'renamed'"),
    operations("op: 'replace', path: '/spec/hostIPC', value: true"),
    operations("op: 'replace', path: '/spec/containers', value: object.spec.containers.filter(c, c.name != 'log')"),
    operations("op: 'remove', path: '/spec/nodeSelector'"),
    operations("op: 'remove', path: '/spec/dnsPolicy'"),
    operations("op: 'remove', path: '/spec/containers/0/resources/limits'"),
    operations("op: 'remove', path: '/spec/containers/0/env/1'"),
    operations("op: 'copy', from: '/spec/containers/0/name', path: '/metadata/labels/first'"),
    operations("op: 'move', from: '/spec/containers/0/args', path: '/spec/containers/0/command'"),
    operations("op: 'test', path: '/spec/hostNetwork', value: true", "op: 'add', path: '/spec/hostPID', value: true"),
    operations("op: 'add', path: '/spec/hostIPC', value: true", "op: 'test', path: '/spec/dnsPolicy', value: 'None'"),
    operations("op: 'test', path: '/spec/nodeSelector/pool', value: 'a'", "op: 'remove', path: '/spec/nodeSelector'"),
    operations("op: 'add', path: '/spec/noSuchField', value: 1"),
    operations("op: 'add', path: '/spec/hostIPC', value: 'yes'"),
]
_CONDITIONS = (
    "has(object.spec.volumes)",
    "!object.spec.containers.exists(c, c.name == 'sidecar')",
    "object.metadata.labels.team == 'ml'",
    "request.operation == 'CREATE' && request.userInfo.username.endsWith('job-controller')",
)
_COUNT = [{"name": "count", "expression": "string(size(object.spec.containers))"}]


def generated(count, seed):
    """One policy for each mutation, and `count` that have several, conditions, a failure policy or reinvocation."""
    chance = random.Random(seed)
    policies = [mutating_policy(f"one-{n}", each, variables=_COUNT)[0] for n, each in enumerate(MUTATIONS)]
    for number in range(count):
        spec = {
            "variables": _COUNT,
            "failurePolicy": chance.choice(["Fail", "Ignore", "Ignore"]),
            "reinvocationPolicy": chance.choice(["Never", "Never", "IfNeeded"]),
        }
        if chance.random() < 0.3:
            spec["matchConditions"] = [{"name": "when", "expression": chance.choice(_CONDITIONS)}]
        policies.append(mutating_policy(f"some-{number}", *chance.sample(MUTATIONS, chance.randint(2, 4)), **spec)[0])
    return policies
