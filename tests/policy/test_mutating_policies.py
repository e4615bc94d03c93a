"""Others' mutating policies. tests/cluster/test_mutating_policies.py compares their results with an API server's."""

import copy

import pytest
import yaml

from tests.cluster.mutating_policies import in_each_container, in_spec, operations
from tests.manifests import (
    POD,
    admission_policy,
    apply_configuration,
    at,
    config,
    edit,
    jobset,
    json_patch,
    kyverno_exception,
    kyverno_mutating_policy,
    mutating_policy,
    runtime,
    trainjob,
)
from tests.more_kinds import NAMES, SAMPLES
from tests.reviewing import review, rules, summary
from webhook import engine
from webhook.cluster.files import FileCluster
from webhook.cluster.interface import JOBSETS
from webhook.engine.disclosure import as_public
from webhook.policy import in_cluster

JOB = "spec.replicatedJobs[0].template"
TEMPLATE = f"{JOB}.spec.template"
ON_JOBSETS, ON_JOBS = ("jobset.x-k8s.io", "jobsets"), ("batch", "jobs")
NON_ROOT = in_spec("securityContext: Object.spec.securityContext{runAsNonRoot: true}")
IS_NON_ROOT = "object.spec.?securityContext.?runAsNonRoot.orValue(false)"
FAILING = in_spec("hostname: object.spec.nodeName")
TOLERATION = {"key": "spot", "operator": "Exists"}
TOLERATE = operations(f"op: 'add', path: '/spec/tolerations/-', value: {TOLERATION}")


def label(value, key="added"):
    return apply_configuration(f"Object{{metadata: Object.metadata{{labels: {{'{key}': {value}}}}}}}")


def of_kyverno(name, *mutations, **spec):
    return [kyverno_mutating_policy(name, *mutations, **spec)]


EACH_FORMAT = pytest.mark.parametrize("written", [mutating_policy, of_kyverno])


def reviewed(documents, manifest=None, settings=None, **given):
    return review(manifest or jobset(), rules(settings, documents, builtin=False), **given)


def spec_after(documents, manifest=None, **given):
    verdict = reviewed(documents, manifest, **given)
    assert not verdict.findings
    return at(verdict.object, POD)


@EACH_FORMAT
def test_only_what_the_policy_changed_is_written_to_the_template(written):
    sidecar = in_spec("containers: [Object.spec.containers{name: 'log', image: 'log:1'}]")
    copied = operations("op: 'replace', path: '/spec/containers', value: object.spec.containers")
    as_default = in_spec("dnsPolicy: 'ClusterFirst'")
    own = at(jobset(), POD)
    assert spec_after(written("a", sidecar, NON_ROOT, TOLERATE, copied, as_default)) == own | {
        "containers": [*own["containers"], {"name": "log", "image": "log:1"}],
        "securityContext": {"runAsNonRoot": True},
        "tolerations": [TOLERATION],
    }


def test_a_default_that_no_longer_follows_from_the_template_is_spelt_out():
    manifest = jobset({f"{POD}.containers[0].image": "a:latest"})
    (container,) = spec_after(mutating_policy("a", in_each_container("image: 'a:1'")), manifest)["containers"]
    assert (container["image"], container["imagePullPolicy"]) == ("a:1", "Always")


@pytest.mark.parametrize("version", ["v1alpha1", "v1beta1", "v1"])
@EACH_FORMAT
def test_each_version_runs(written, version):
    assert at(spec_after(written("a", NON_ROOT, version=version)), "securityContext.runAsNonRoot")


@EACH_FORMAT
def test_a_policy_for_jobs_is_written_to_each_job_template(written):
    limit = in_spec("activeDeadlineSeconds: object.spec.backoffLimit * 10")
    mutated = reviewed(written("a", limit, label("object.metadata.name"), on=ON_JOBS)).object
    expected = {"spec.activeDeadlineSeconds": 60, "metadata.labels.added": "llm-workers-0"}
    assert at(mutated, JOB) == edit(at(jobset(), JOB), expected)


@EACH_FORMAT
def test_a_policy_for_the_kind_itself_merges_by_its_list_keys(written):
    job = in_spec("replicatedJobs: [Object.spec.replicatedJobs{name: 'workers', replicas: 3}]")
    mutated = reviewed(written("a", job, on=ON_JOBSETS)).object
    assert mutated["spec"] == jobset({"spec.replicatedJobs[0].replicas": 3})["spec"]


@pytest.mark.parametrize("kind", NAMES)
def test_the_pods_of_every_kind_are_mutated(kind):
    settings, manifest = {"workloadKinds": [kind]}, SAMPLES[kind].manifest
    must = admission_policy("must", IS_NON_ROOT, on=("", "pods"))
    assert not reviewed(must, manifest, settings).allowed
    assert not reviewed([*must, *mutating_policy("a", NON_ROOT)], manifest, settings).findings


@EACH_FORMAT
def test_a_trainjob_gets_the_change_where_kueue_sees_it(written):
    verdict = reviewed(written("a", TOLERATE), trainjob(), context=[runtime()])
    assert not verdict.findings
    assert at(verdict.object, f"spec.runtimePatches[0].trainingRuntimeSpec.template.{POD}.tolerations") == [TOLERATION]


def test_a_trainjob_does_not_get_again_what_its_runtime_got():
    documents = mutating_policy("a", TOLERATE)
    mutated = reviewed(documents, runtime()).object
    assert at(mutated, f"spec.template.{POD}.tolerations") == [TOLERATION]
    assert at(reviewed(documents, trainjob(), context=[mutated]).object, "spec.runtimePatches") is None


def test_a_pod_that_is_checked_by_itself_is_mutated():
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": at(jobset(), POD)}
    assert reviewed(mutating_policy("a", NON_ROOT), pod).object == edit(
        pod, {"spec.securityContext.runAsNonRoot": True}
    )


@EACH_FORMAT
def test_a_failure_denies_and_says_where(written):
    (finding,) = reviewed(written("a", NON_ROOT, FAILING)).findings
    assert (finding.action, finding.policy) == ("Deny", "a")
    assert 'pods of replicated job "workers": mutations[1]: no such key: nodeName' in finding.message


def test_an_ignored_failure_costs_kubernetes_one_mutation_and_kyverno_the_whole_policy():
    mutations = NON_ROOT, FAILING, TOLERATE
    kept = spec_after(mutating_policy("a", *mutations, failurePolicy="Ignore"))
    assert {"securityContext", "tolerations"} <= kept.keys()
    assert spec_after(of_kyverno("a", *mutations, failurePolicy="Ignore")) == at(jobset(), POD)


def test_only_kubernetes_fills_in_defaults_and_reads_variables_again_between_mutations():
    sidecar = in_spec("containers: [Object.spec.containers{name: 'log' + variables.count, image: 'log:1'}]")
    seen = label("variables.count + object.spec.containers[1].?imagePullPolicy.orValue('none')")
    variables = [{"name": "count", "expression": "string(size(object.spec.containers))"}]
    results = [reviewed(each("a", sidecar, seen, variables=variables)).object for each in (mutating_policy, of_kyverno)]
    assert [at(each, f"{TEMPLATE}.metadata.labels.added") for each in results] == ["2IfNotPresent", "1none"]


def test_kyvernos_server_side_apply_replaces_an_atomic_field():
    pool, manifest = in_spec("nodeSelector: {'pool': 'b'}"), jobset({f"{POD}.nodeSelector.zone": "a"})
    (finding,) = reviewed(of_kyverno("a", pool), manifest).findings
    assert "spec.nodeSelector: an ApplyConfiguration may not set this, since it is atomic" in finding.message
    allowed = of_kyverno("a", pool, evaluation={"useServerSideApply": True})
    assert spec_after(allowed, manifest)["nodeSelector"] == {"pool": "b"}


def test_an_item_without_its_key_is_a_failure():
    (finding,) = reviewed(mutating_policy("a", in_spec("containers: [Object.spec.containers{image: 'a'}]"))).findings
    assert "spec.containers[0]: it needs name" in finding.message


def test_a_variable_that_is_appended_again_replaces_the_first_since_a_jobset_cannot_have_both():
    append = operations("op: 'add', path: '/spec/containers/0/env/-', value: {'name': 'A', 'value': 'new'}")
    manifest = jobset({f"{POD}.containers[0].env": [{"name": "A", "value": "old"}]})
    assert at(spec_after(mutating_policy("a", append), manifest), "containers[0].env") == [
        {"name": "A", "value": "new"}
    ]


def test_what_a_template_cannot_set_is_said():
    (finding,) = reviewed(
        mutating_policy("a", apply_configuration("Object{metadata: Object.metadata{name: 'a'}}"))
    ).findings
    assert finding.action == "Warn"
    assert "not applied to metadata.name, since a template cannot set that" in finding.message


def test_kyvernos_exceptions_and_its_namespaced_kind():
    value = label("exceptions.allowedValues.first().orValue('none')")
    ours = kyverno_exception("e", "a", "object.metadata.namespace == 'ml'", kind="MutatingPolicy", allowedValues=["v"])
    lifted = kyverno_exception("f", "a", "object.metadata.namespace == 'cv'", kind="MutatingPolicy")
    documents = [*of_kyverno("a", value), ours, lifted, *of_kyverno("b", label("'yes'", "own"), namespace="ml")]
    labels = [at(reviewed(documents, namespace=n).object, f"{TEMPLATE}.metadata.labels") for n in ("ml", "cv", "nlp")]
    assert labels == [{"added": "v", "own": "yes"}, None, {"added": "none"}]


def with_two_bindings():
    kind = {"apiVersion": "v1", "kind": "ConfigMap"}
    each = apply_configuration("Object{metadata: Object.metadata{labels: {params.metadata.name: 'yes'}}}")
    policy, binding = mutating_policy("a", each, paramKind=kind)
    documents = [policy]
    for name in ("one", "two"):
        reference = {"name": name, "namespace": "platform", "parameterNotFoundAction": "Deny"}
        documents += [edit(binding, {"metadata.name": name, "spec.paramRef": reference})]
        documents += [kind | {"metadata": {"name": name, "namespace": "platform"}}]
    return documents


def test_a_policy_runs_once_for_each_binding_and_needs_its_params():
    documents = with_two_bindings()
    assert at(reviewed(documents).object, f"{TEMPLATE}.metadata.labels") == {"one": "yes", "two": "yes"}
    (finding,) = reviewed(documents[:-1]).findings
    assert (finding.action, finding.binding, finding.rule) == ("Deny", "two", "params")


def test_config_can_warn_of_a_mutation_or_skip_it_or_keep_it_from_pods():
    documents, own = with_two_bindings(), jobset()["spec"]
    warned = reviewed(documents, settings={"policies": {"a": {"mutations": "Warn"}}})
    assert (summary(warned), warned.object["spec"]) == (["Warn a/mutations"] * 2, own)
    assert all("not applied: it would set" in finding.message for finding in warned.findings)
    exception = {"policy": "a", "namespace": "*", "name": "*", "reason": "agreed", "skipMutations": True}
    for settings in ({"exceptions": [exception]}, {"policies": {"a": {"projectPods": False}}}):
        assert reviewed(documents, settings=settings).object["spec"] == own


def test_a_finding_names_the_policy_whose_mutation_causes_it():
    never = admission_policy("never", f"!{IS_NON_ROOT}", on=("", "pods"))
    (finding,) = reviewed([*never, *of_kyverno("a", NON_ROOT)]).findings
    assert finding.message.startswith("mutation a/mutations causes this")


@EACH_FORMAT
def test_the_commands_show_and_test_it(written, traingate, write):
    folder = write("p/policy.yaml", *written("spot", TOLERATE)).parent
    job = write("job.yaml", jobset())
    assert "+" + " " * 12 + "- key: spot" in traingate("check", job, "-p", folder, "--diff").out
    assert traingate("rehearse", job, "-p", folder, "--strict").status == 0
    assert "Mutate" in traingate("policies", "spot", "-p", folder).out
    for key, status in (("spot", 0), ("other", 1)):
        expected = {f"{POD}.tolerations": [TOLERATION | {"key": key}]}
        write("p/tests.yaml", {"cases": [{"name": "tolerates", "object": jobset(), "result": expected}]})
        assert traingate("test", "--strict", folder).status == status


def in_the_cluster(documents, settings=None, files=()):
    objects = {resource: [] for resource in in_cluster.RESOURCES}
    for number, document in enumerate(documents):
        (resource,) = (each for each in objects if each.kind == document["kind"])
        objects[resource].append(edit(document, {"metadata.uid": str(number)}))
    return in_cluster.with_cluster_policies(rules(settings, files), objects)


MUST = admission_policy("must", IS_NON_ROOT, on=("", "pods"))


@pytest.mark.parametrize("manifest", [jobset(), trainjob(), runtime()], ids=lambda each: each["kind"])
@EACH_FORMAT
def test_what_the_cluster_repairs_is_admitted_and_not_patched(written, manifest):
    assert summary(review(manifest, in_the_cluster(MUST), context=[runtime()])) == ["Deny must/validations[0]"]
    for rule_set in (
        in_the_cluster([*MUST, *written("a", NON_ROOT)]),
        in_the_cluster(written("a", NON_ROOT), files=MUST),
    ):
        verdict = review(manifest, rule_set, context=[runtime()])
        assert (verdict.findings, verdict.object["spec"]) == ([], manifest["spec"])


def test_a_policy_for_jobs_sees_what_is_done_to_jobs_and_not_what_is_done_to_pods():
    on_job = in_spec("template: Object.spec.template{spec: Object.spec.template.spec{hostIPC: true}}")
    must = admission_policy("must", "object.spec.template.spec.?hostIPC.orValue(false)", on=ON_JOBS)
    of_pods = admission_policy("pods", "object.spec.?hostIPC.orValue(false)", on=("", "pods"))
    assert not review(jobset(), in_the_cluster([*must, *of_pods, *mutating_policy("a", on_job, on=ON_JOBS)])).findings
    late = in_the_cluster([*must, *of_pods, *mutating_policy("a", in_spec("hostIPC: true"))])
    assert summary(review(jobset(), late)) == ["Deny must/validations[0]"]


def test_preflight_sees_the_pods_that_the_cluster_will_make():
    labels = {"pod-security.kubernetes.io/enforce": "baseline"}
    context = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "namespace": "", "labels": labels}}
    ]
    on_the_host = jobset({f"{POD}.hostPID": True})
    assert review(on_the_host, in_the_cluster([]), context=context).findings
    assert not review(
        on_the_host, in_the_cluster(mutating_policy("a", in_spec("hostPID: false"))), context=context
    ).findings
    agent = "{'name': dyn('agent'), 'image': dyn('a:1'), 'securityContext': dyn({'privileged': true})}"
    breaking = mutating_policy("a", operations(f"op: 'add', path: '/spec/containers/0', value: {agent}"))
    (finding,) = review(jobset(), in_the_cluster(breaking), context=context).findings
    assert (finding.policy, finding.field) == ("pod-admission", f"{POD}.containers")
    assert finding.message.endswith("a mutating policy of the cluster changes this field")


def test_a_job_that_the_api_server_would_refuse_is_not_repaired_by_a_policy_for_its_pods():
    manifest = jobset({f"{POD}.containers[0].volumeMounts": [{"name": "ca", "mountPath": "/ca"}]})
    rule_set = in_the_cluster(mutating_policy("a", in_spec("volumes: [Object.spec.volumes{name: 'ca'}]")))
    assert [finding.policy for finding in review(manifest, rule_set).findings] == ["pod-structure"]


def test_the_queue_sees_a_written_mutation_and_not_a_predicted_one():
    covered = {
        "coveredResources": ["cpu"],
        "flavors": [{"name": "f", "resources": [{"name": "cpu", "nominalQuota": 8}]}],
    }
    specs = {"LocalQueue": {"clusterQueue": "f"}, "ResourceFlavor": {}}
    specs["ClusterQueue"] = {"namespaceSelector": {}, "resourceGroups": [covered]}
    context = [
        {
            "apiVersion": "kueue.x-k8s.io/v1beta2",
            "kind": kind,
            "metadata": {"name": "f", "namespace": "default" if kind == "LocalQueue" else ""},
            "spec": spec,
        }
        for kind, spec in specs.items()
    ]
    manifest = jobset({"metadata.labels": {"kueue.x-k8s.io/queue-name": "f"}})
    large = mutating_policy(
        "a", in_each_container("resources: Object.spec.containers.resources{requests: {'cpu': '9'}}")
    )
    assert summary(review(manifest, in_the_cluster([], files=large), context=context)) == ["Warn queue/quota"]
    assert summary(review(manifest, in_the_cluster(large), context=context)) == []


def test_a_clusters_policy_that_misses_a_field_only_warns_since_the_real_pod_may_have_it():
    verdict = review(jobset(), in_the_cluster([*MUST, *mutating_policy("a", FAILING, NON_ROOT)]))
    assert summary(verdict) == ["Warn a/mutations"]
    assert "must" in verdict.unchecked[0]


def test_a_clusters_policy_that_must_fail_denies_a_new_job_and_traps_no_old_one():
    rule_set = in_the_cluster(mutating_policy("a", in_spec("nodeSelector: {'a': 'b'}")))
    assert summary(review(jobset(), rule_set)) == ["Deny a/mutations"]
    running = review(jobset(), in_the_cluster([])).object
    stopped = edit(copy.deepcopy(running), {"spec.suspend": True})
    for new, old in ((stopped, running), (running, stopped), (edit(running, {"metadata.labels.a": "b"}), running)):
        assert review(new, rule_set, old=old).allowed


def test_what_cannot_be_predicted_leaves_the_clusters_policies_unchecked_and_ours_in_force():
    unknown = of_kyverno("a", in_spec("hostname: resource.Get('v1', 'pods', 'a', 'b').spec.hostname"))
    verdict = review(jobset(), in_the_cluster([*MUST, *unknown]))
    assert not verdict.findings
    assert "traingate cannot run MutatingPolicy a" in verdict.unchecked[0]
    assert summary(review(jobset(), in_the_cluster(unknown, files=MUST))) == ["Deny must/validations[0]"]


def test_a_policy_that_cannot_run_is_still_ruled_out_by_its_conditions():
    elsewhere = [{"name": "other", "expression": "request.namespace == 'other'"}]
    rule_set = in_the_cluster([*MUST, *of_kyverno("a", label("image('a').registry()"), matchConditions=elsewhere)])
    assert [review(jobset(), rule_set, namespace=each).allowed for each in ("default", "other")] == [False, True]


def selecting(key, operator):
    return {"objectSelector": {"matchExpressions": [{"key": key, "operator": operator}]}}


@pytest.mark.parametrize("key", ["jobset.sigs.k8s.io/jobset-name", "batch.kubernetes.io/job-name", "job-name"])
def test_a_pod_has_the_labels_that_its_controllers_are_known_to_give_it(key):
    for operator, is_mutated in (("Exists", True), ("DoesNotExist", False)):
        documents = mutating_policy("a", NON_ROOT, match=selecting(key, operator))
        assert review(jobset(), in_the_cluster([*MUST, *documents])).allowed == is_mutated
        assert ("securityContext" in spec_after(documents)) == is_mutated
    copied = reviewed(mutating_policy("a", label(f"object.metadata.labels['{key}']"))).object
    assert at(copied, f"{TEMPLATE}.metadata.labels") == {"added": "llm" if "jobset" in key else "llm-workers-0"}


def test_a_policy_that_needs_another_of_the_controllers_labels_is_unchecked():
    key = "jobset.sigs.k8s.io/job-index"
    reading = mutating_policy("a", label(f"object.metadata.labels['{key}']"))
    for documents in (reading, mutating_policy("a", NON_ROOT, match=selecting(key, "Exists"))):
        verdict = reviewed(documents)
        assert (verdict.findings, verdict.object["spec"]) == ([], jobset()["spec"])
        assert verdict.unchecked[0].startswith(f"{key} is not known until a controller sets it")


@pytest.mark.parametrize(
    ("value", "changes"),
    [
        ("object.metadata.ownerReferences[0].uid", {}),
        ("object.metadata.ownerReferences[0].name", {"spec.replicatedJobs[0].replicas": 3}),
        ("object.metadata.generateName + 'a'", {f"{JOB}.spec.parallelism": 2}),
        ("object.metadata.labels['job-name']", {"metadata.name": None, "metadata.generateName": "g-"}),
    ],
)
def test_a_value_that_only_stands_in_for_the_real_one_is_not_written(value, changes):
    verdict = reviewed(mutating_policy("a", label(value)), jobset(changes))
    assert (summary(verdict), verdict.object["spec"]) == (["Warn a/mutations"], jobset(changes)["spec"])


def test_a_runtimes_name_is_not_taken_for_that_of_its_trainjobs():
    documents = mutating_policy("a", label("object.metadata.labels['jobset.sigs.k8s.io/jobset-name']"))
    stored = reviewed(documents, runtime())
    assert (stored.findings, stored.object["spec"]) == ([], runtime()["spec"])
    mutated = reviewed(documents, trainjob(), context=[stored.object]).object
    assert (
        at(mutated, f"spec.runtimePatches[0].trainingRuntimeSpec.template.{TEMPLATE}.metadata.labels.added") == "tune"
    )


def test_a_copy_of_the_tokens_mount_is_left_to_the_api_server():
    sidecar = "Object.spec.containers{name: 'log', image: 'a:1', volumeMounts: object.spec.containers[0].volumeMounts}"
    documents = mutating_policy("a", in_spec(f"containers: [{sidecar}]"))
    assert not at(spec_after(documents), "containers[1].volumeMounts")
    assert not review(jobset(), in_the_cluster(documents)).findings


def test_a_policy_sees_a_limit_ranges_defaults_which_are_not_written():
    limits = {"limits": [{"type": "Container", "defaultRequest": {"cpu": "2"}}]}
    context = [{"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "a"}, "spec": limits}]
    documents = mutating_policy("a", label("object.spec.containers[0].resources.requests.cpu"))
    expected = jobset({f"{TEMPLATE}.metadata.labels.added": "2"})
    assert reviewed(documents, context=context).object["spec"] == expected["spec"]


def test_a_double_is_written_as_the_api_server_reads_it():
    limit = in_each_container("resources: Object.spec.containers.resources{limits: {'cpu': 0.5}}")
    spec = spec_after(mutating_policy("a", limit, in_spec("activeDeadlineSeconds: 5.0")))
    assert (at(spec, "containers[0].resources.limits.cpu"), repr(spec["activeDeadlineSeconds"])) == ("500m", "5")


@pytest.mark.parametrize(
    "mutation",
    [
        in_each_container("image: params.data.s"),
        operations("op: 'add', path: '/metadata/labels', value: {params.data.s + ' ': 'a'}"),
    ],
)
@pytest.mark.parametrize("test", ["false", "{'a': true}[object.spec.containers[0].image]"])
def test_an_unknown_caller_is_not_told_what_a_predicted_mutation_takes_from_the_cluster(mutation, test):
    kind = {"apiVersion": "v1", "kind": "ConfigMap"}
    reference = {"paramRef": {"name": "a", "parameterNotFoundAction": "Deny"}}
    quoting = {"expression": test, "messageExpression": "object.spec.containers[0].image"}
    documents = mutating_policy("a", mutation, paramKind=kind, binding=reference)
    rule_set = in_the_cluster([*documents, *admission_policy("quotes", quoting, on=("", "pods"))])
    cluster = FileCluster([kind | {"metadata": {"name": "a", "namespace": "default"}, "data": {"s": "hidden"}}])
    request = engine.Request("CREATE", JOBSETS, "default", "llm", {}, jobset(), is_authenticated=False)
    verdict = engine.validate(request, rule_set, cluster)
    assert "hidden" in "".join(each.message for each in verdict.findings)
    assert "hidden" not in "".join(f"{each.field} {each.message}" for each in as_public(verdict).findings)


MALFORMED = [
    (apply_configuration("{'spec': {}}"), "must give Object{...}"),
    (apply_configuration("object.spec"), "must give Object{...}"),
    (apply_configuration("[JSONPatch{op: 'remove', path: '/a'}]"), "must give Object{...}"),
    (apply_configuration("Object.spec{}"), "must give Object{...}"),
    (apply_configuration("Object{spec: Object.metadata{}}"), "write Object.spec{...}"),
    (in_spec("containers: object.spec.containers.map(c, Object.containers{})"), "write Object.spec.containers{...}"),
    (in_spec("hostNetwrok: true"), "Object.spec has no field 'hostNetwrok'; did you mean 'hostNetwork'?"),
    (in_spec("hostNetwork: true ? true : 'yes'"), "Object.spec.hostNetwork must be true or false, not a string"),
    (in_spec("containers: Object.spec.containers{name: 'a'}"), "Object.spec.containers must be a list, not a map"),
    (label("1"), "Object.metadata.labels.added must be a string"),
    (apply_configuration("Object{spec: "), "spec.mutations[0].applyConfiguration.expression"),
    (json_patch("Object{}"), "must give a list such as"),
    (json_patch("[{'op': 'remove', 'path': '/a'}]"), "must give a list such as"),
    (operations("op: 'ad', path: '/a'"), "did you mean 'add'?"),
    (operations("op: 'add', path: 1"), "must be a string"),
    (operations("op: 'add', path: 'spec/a'"), "must start with '/'"),
    (operations("op: 'add', path: '/a', value: params.a"), "unknown variable 'params'"),
]


@pytest.mark.parametrize(("mutation", "problem"), MALFORMED)
@EACH_FORMAT
def test_an_ill_typed_expression_is_refused_at_its_line(written, mutation, problem, traingate, write):
    file = write("policy.yaml", yaml.safe_dump_all(written("a", mutation)))
    line = next(n for n, text in enumerate(file.read_text().splitlines(), 1) if "expression:" in text)
    result = traingate("check", write("job.yaml", jobset()), "-p", file)
    assert result.status == 2
    assert problem in result.err
    # A long expression is folded onto a second line.
    assert any(f"policy.yaml:{each}:" in result.err for each in (line, line + 1))


@pytest.mark.parametrize(
    ("documents", "key", "problem"),
    [
        (mutating_policy("a", NON_ROOT, reinvocationPolicy="Always"), "reinvocationPolicy:", "cannot be 'Always'"),
        (mutating_policy("a", NON_ROOT, reinvocationPolicy=None), "spec:", "needs 'reinvocationPolicy'"),
        (mutating_policy("a", NON_ROOT, version="v2"), "apiVersion:", "cannot be"),
        (mutating_policy("a"), "mutations:", "cannot be empty"),
        (mutating_policy("a", NON_ROOT | {"patchType": "JSONPatch"}), "applyConfiguration:", "give it jsonPatch alone"),
        (mutating_policy("a", NON_ROOT, binding={"validationActions": ["Deny"]}), "validationActions:", "unknown key"),
        (
            of_kyverno("a", NON_ROOT, evaluation={"mutateExisting": {"enabled": True}}),
            "enabled:",
            "mutateExisting is for",
        ),
        (of_kyverno("a", NON_ROOT, targetMatchConstraints={"a": 1}), "targetMatchConstraints:", "exist already"),
        (of_kyverno("a", NON_ROOT, evaluation={"mode": "JSON"}), "mode:", "leave this policy to Kyverno"),
        (of_kyverno("a", label("image('a').registry()")), "expression:", "Kyverno's image library"),
    ],
)
def test_a_malformed_policy_is_refused_at_its_line(documents, key, problem, traingate, write):
    file = write("policy.yaml", yaml.safe_dump_all(documents))
    line = next(n for n, text in enumerate(file.read_text().splitlines(), 1) if key in text)
    result = traingate("check", write("job.yaml", jobset()), "-p", file, "-c", write("c.yaml", config({})))
    assert result.status == 2
    assert problem in result.err
    assert f"policy.yaml:{line}:" in result.err


def test_a_policy_that_can_do_nothing_here_or_must_fail_gets_a_notice():
    notices = rules(
        policies=[*of_kyverno("a", label("'a'"), on=("", "namespaces")), *of_kyverno("b", in_spec("nodeSelector: {}"))]
    ).notices
    assert any(
        "'a' does nothing: it matches no CREATE of a Pod, a Job or a kind that is on" in each for each in notices
    )
    assert any("Object.spec.nodeSelector: an ApplyConfiguration may not set this" in each for each in notices)
