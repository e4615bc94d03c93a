import pytest

from tests.manifests import MODE, POD, RUNTIME_POD, at, edit, runtime, trainjob
from tests.queues import (
    GPUS,
    PODSET,
    cluster_queue,
    cohort,
    in_namespace,
    kueue_object,
    pod_set,
    queue_findings,
    queued,
)
from tests.reviewing import review, rules, workload_of
from webhook.cluster.files import FileCluster
from webhook.cluster.reads import Reads
from webhook.kube.resources import UNIT
from webhook.manifests.document import InputErrors
from webhook.paths import with_value
from webhook.preflight.environment import Environment
from webhook.preflight.queue import objects
from webhook.preflight.queue.finder import FINDER, assess_queue, find_obstacles
from webhook.preflight.settings import read_settings
from webhook.scheduling.modes import Preemption

TEAM = kueue_object("LocalQueue", "team", clusterQueue="research")
EIGHT_GPUS = cluster_queue({"a100": {GPUS: 8}})
MULTIKUEUE = "kueue.x-k8s.io/multikueue"
CAPACITY = "karpenter.sh/capacity-type"


def flavor(name, **spec):
    return kueue_object("ResourceFlavor", name, **spec)


def gpus(count, each=1, name="workers", annotations=None, **pod):
    return pod_set(name, count, {"limits": {GPUS: each}}, annotations, **pod)


def limit_range(name, **item):
    spec = {"limits": [{"type": "Container"} | item]}
    return {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": name}, "spec": spec}


def said(job, *context, settings=None, old=None):
    rule_set = None if settings is None else rules({"cannotStart": "Deny"} | settings)
    return [f"{found.action} {found.rule}" for found in queue_findings(job, [TEAM, *context], rule_set, old=old)]


def assessed(job, cluster):
    return assess_queue(workload_of(job), Environment(Reads(cluster, 0), "ml", Preemption(), ""))


def cluster_of(*context):
    return FileCluster(in_namespace([TEAM, *context], "ml"))


def test_the_assessment_has_each_flavor_with_its_objection_and_ceiling():
    toleration = {"key": "gpu", "operator": "Exists"}
    cluster = cluster_of(
        cluster_queue({"a100": {GPUS: {"nominalQuota": 8, "borrowingLimit": 4}}, "h100": {GPUS: 2}}, cohortName="all"),
        cluster_queue({"a100": {GPUS: {"nominalQuota": 16, "lendingLimit": 6}}}, name="other", cohortName="all"),
        flavor("a100", nodeLabels={"model": "a100"}, tolerations=[toleration]),
        flavor("h100", nodeLabels={"model": "h100"}),
    )
    assessment = assessed(queued(gpus(3, 2, nodeSelector={"model": "a100"})), cluster)
    (workers,) = assessment.pod_sets
    a100, h100 = workers.groups[0].flavors
    assert (assessment.local_queue, assessment.cluster_queue, assessment.runs_elsewhere) == ("team", "research", False)
    assert (workers.pod_count, workers.pod_requests, workers.requests) == (3, {GPUS: 2 * UNIT}, {GPUS: 6 * UNIT})
    assert (a100.is_usable, a100.node_labels, a100.tolerations) == (True, {"model": "a100"}, (toleration,))
    assert (a100.ceilings[GPUS].own, a100.ceilings[GPUS].borrowed) == (8 * UNIT, 4 * UNIT)
    assert h100.objection == "has model=h100, but the pods select a100"
    assert assessed(edit(queued(gpus(1)), {"metadata.labels": None}), cluster) is None
    assert assessed(queued(gpus(1)), FileCluster()) is None


def test_queues_and_cohorts_are_read_once_however_many_reviews_follow(monkeypatch):
    queues = [cluster_queue({"a100": {GPUS: 1}}, name=f"q{n}", cohortName=f"c{n}") for n in range(50)]
    cohorts = [cohort(f"c{n}", parentName="all") for n in range(50)]
    cluster = cluster_of(edit(EIGHT_GPUS, {"spec.cohortName": "c0"}), *queues, *cohorts)
    first = assessed(queued(gpus(1)), cluster)
    assert first.pod_sets[0].groups[0].flavors[0].ceilings[GPUS].total == 58 * UNIT
    monkeypatch.delattr(objects, "_read_quotas")
    monkeypatch.delattr("webhook.preflight.queue.cohorts._lent")
    assert assessed(queued(gpus(1)), cluster) == first


def test_without_kueues_settings_quota_is_certain_and_coverage_is_not():
    job = queued(pod_set("workers", 9, {"limits": {GPUS: 1, "cpu": 1}}))
    assert said(job, EIGHT_GPUS, settings={}) == ["Warn coverage", "Deny quota"]
    assert said(job, EIGHT_GPUS, settings={"kueue": {"resources": {}}}) == ["Deny coverage", "Deny quota"]


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        ({"excludeResourcePrefixes": ["example.com/"]}, []),
        ({"quotaCheckStrategy": "IgnoreUndeclared"}, []),
        ({"deviceClassMappings": [{"name": "slices", "deviceClassNames": ["slice.example.com"]}]}, []),
        ({"transformations": [{"input": "example.com/slice", "strategy": "Replace", "outputs": {GPUS: 2}}]}, []),
        ({"transformations": [{"input": "example.com/slice", "strategy": "Replace", "outputs": {GPUS: 3}}]}, ["quota"]),
        ({"transformations": [{"input": "example.com/slice", "outputs": {GPUS: 2}}]}, ["coverage"]),
    ],
)
def test_kueues_settings_decide_what_is_charged(resources, expected):
    job = queued(pod_set("workers", 2, {"limits": {"example.com/slice": 2}}))
    assert said(job, EIGHT_GPUS, settings={"kueue": {"resources": resources}}) == [f"Deny {rule}" for rule in expected]


def test_outputs_are_multiplied_and_a_negative_one_lowers_only_other_outputs():
    transformations = [
        {"input": "vram", "strategy": "Replace", "multiplyBy": "cards", "outputs": {"credits": "500m"}},
        {"input": "cards", "outputs": {"credits": -1, "cpu": -5}},
    ]
    charged = read_settings({"transformations": transformations}).charged
    assert charged({"vram": 10 * UNIT, "cards": 2 * UNIT, "cpu": UNIT}) == {
        "cards": 2 * UNIT,
        "cpu": UNIT,
        "credits": 8 * UNIT,
    }


@pytest.mark.parametrize(
    ("resources", "error"),
    [
        ({"excludeResourcePrefix": []}, "did you mean 'excludeResourcePrefixes'"),
        ({"transformations": [{"input": "a", "outputs": {"b": "lots"}}]}, "'lots' is not a quantity"),
        ({"transformations": [{"input": "a"}, {"input": "a"}]}, "'a' has a transformation already"),
        ({"quotaCheckStrategy": "IgnoreUndeclared", "excludeResourcePrefixes": ["a"]}, "remove one"),
    ],
)
def test_bad_settings_are_located_errors(resources, error):
    with pytest.raises(InputErrors, match=rf"config\.json:1.*{error}"):
        rules({"kueue": {"resources": resources}})


def test_a_ceiling_is_certain_only_if_no_unseen_cohort_could_raise_it():
    job, in_cohort = queued(gpus(9)), edit(EIGHT_GPUS, {"spec.cohortName": "all"})
    capped = cluster_queue({"a100": {GPUS: {"nominalQuota": 8, "borrowingLimit": 0}}}, cohortName="all")
    assert said(job, in_cohort) == ["Warn quota"]
    assert said(job, in_cohort, cohort("other")) == said(job, capped) == ["Deny quota"]
    assert said(job, in_cohort, cohort("all", {"a100": {GPUS: 1}})) == []


def test_v1beta1_names_the_cohort_and_the_checks_otherwise():
    old = edit(EIGHT_GPUS, {"apiVersion": "kueue.x-k8s.io/v1beta1", "spec.cohort": "all"})
    lender = cohort("all", {"a100": {GPUS: 1}})
    assert said(queued(gpus(9)), old, lender) == []
    checked = edit(old, {"spec.admissionChecks": ["gone"]})
    assert said(queued(gpus(9)), checked, lender, kueue_object("AdmissionCheck", "other")) == ["Warn cluster-queue"]


def test_pod_sets_must_fit_together_and_are_not_split():
    queue = cluster_queue({"a100": {GPUS: 9}, "h100": {GPUS: 9}})
    assert said(queued(*(gpus(size, name=f"j{size}") for size in (3, 4, 5, 6))), queue) == []
    (finding,) = queue_findings(queued(*(gpus(5, name=name) for name in "abc")), [TEAM, queue])
    assert finding.message == (
        'replicated jobs "a", "b" and "c" together ask for 15 GPUs, and none can be split between flavors; '
        "flavor a100 can give at most 9; flavor h100 can give at most 9"
    )


def test_a_search_that_would_take_long_says_nothing():
    """No flavor holds two of the pod sets, and there is one flavor too few, which only a long search would show."""
    queue = cluster_queue({f"f{n}": {GPUS: 199} for n in range(17)})
    assert said(queued(*(gpus(100 + n, name=f"j{n}") for n in range(18))), queue) == []


def test_a_pod_set_group_needs_one_flavor_that_suits_both_members():
    pair = {f"{PODSET}required-topology": "rack", f"{PODSET}group-name": "pair"}
    queue = cluster_queue({"a100": {GPUS: 8}, "h100": {GPUS: 8}})
    assert said(queued(gpus(1, 4, "leader", pair), gpus(5, 1, "workers", pair)), queue) == ["Deny quota"]
    tainted = flavor("a100", topologyName="racks", nodeTaints=[{"key": "gpu", "effect": "NoSchedule"}])
    workers = gpus(2, annotations=pair, tolerations=[{"operator": "Exists"}])
    assert said(queued(pod_set("leader", 1, {}, pair), workers), EIGHT_GPUS, tainted) == ["Deny flavor"]


def test_a_mistyped_topology_level_gets_the_right_name():
    topology = kueue_object("Topology", "racks", levels=[{"nodeLabel": "example.com/rack"}])
    job = queued(gpus(2, annotations={f"{PODSET}required-topology": "example.com/racks"}))
    (finding,) = queue_findings(job, [TEAM, EIGHT_GPUS, flavor("a100", topologyName="racks"), topology])
    assert finding.message.endswith("has no topology level 'example.com/racks' (did you mean 'example.com/rack'?)")


def test_limit_ranges_that_disagree_on_a_default_bring_a_finding_only_if_each_would():
    job, queue = queued(pod_set("workers", 4, {})), cluster_queue({"plain": {"cpu": 8}})
    large = limit_range("a", defaultRequest={"cpu": 4})
    assert said(job, queue, large, limit_range("b", defaultRequest={"cpu": 1})) == []
    assert said(job, queue, large, limit_range("b", defaultRequest={"cpu": 3})) == ["Deny quota"]


def test_a_limit_that_comes_from_a_limit_range_is_traced_to_it():
    job = queued(pod_set("workers", 1, {"requests": {"cpu": 4}}))
    (finding,) = queue_findings(job, [TEAM, limit_range("small", default={"cpu": 2})])
    assert finding.message.endswith("requests 4 cpu, above its limit of 2, the default of LimitRange 'small'")


@pytest.mark.parametrize(
    ("mode", "providers", "spot_gpus", "other_gpus", "expected"),
    [
        ("constrain", ["karpenter"], 8, 0, []),
        ("constrain", ["karpenter"], 1, 8, ["Deny quota"]),
        # The term for the second marker refuses the first one's on-demand values, so Kueue still skips that flavor.
        ("constrain", ["karpenter", "eks"], 1, 8, ["Deny quota"]),
        ("prevent", ["karpenter"], 8, 1, ["Deny quota"]),
        ("prevent", ["karpenter"], 0, 8, []),
        ("allow", ["karpenter"], 0, 8, []),
    ],
)
def test_a_mode_leaves_only_the_flavors_that_meet_it(mode, providers, spot_gpus, other_gpus, expected):
    queue = cluster_queue({"spot": {GPUS: spot_gpus}, "on-demand": {GPUS: other_gpus}})
    flavors = [flavor(name, nodeLabels={CAPACITY: name}) for name in ("spot", "on-demand")]
    job = edit(queued(gpus(2)), {MODE: mode})
    assert said(job, queue, *flavors, settings={"preemption": {"providers": providers}}) == expected


def test_kueue_overlooks_a_mode_on_a_flavor_whose_value_is_not_known_to_be_on_demand():
    queue = cluster_queue({"spot": {GPUS: 1}, "block": {GPUS: 8}})
    flavors = [flavor(name, nodeLabels={CAPACITY: name}) for name in ("spot", "block")]
    job, settings = edit(queued(gpus(2)), {MODE: "constrain"}), {"preemption": {"providers": ["karpenter", "eks"]}}
    assert said(job, queue, *flavors, settings=settings) == ["Warn spot-mode"]


def test_multikueue_runs_a_job_elsewhere_but_only_from_a_queue_with_its_check():
    check = kueue_object("AdmissionCheck", "workers", controllerName=MULTIKUEUE)
    dispatching = edit(EIGHT_GPUS, {"spec.admissionChecksStrategy.admissionChecks": [{"name": "workers"}]})
    managed = edit(queued(gpus(1)), {"spec.managedBy": MULTIKUEUE})
    assert assessed(queued(gpus(1)), cluster_of(dispatching, check)).runs_elsewhere
    assert said(managed, dispatching, check) == []
    assert said(managed, dispatching, edit(check, {"metadata.name": "other"})) == ["Warn cluster-queue"]
    assert said(managed, dispatching) == []
    assert said(managed, EIGHT_GPUS) == ["Deny cluster-queue"]
    assert said(queued(gpus(9)), dispatching, check) == ["Deny quota"]


def test_the_label_names_the_priority_class_or_else_the_first_pod_set_does():
    label = 'metadata.labels["kueue.x-k8s.io/priority-class"]'
    for_pods = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "low"}}
    classes = [kueue_object("WorkloadPriorityClass", "high"), for_pods]
    job = queued(gpus(1, priorityClassName="high"))
    assert said(edit(job, {label: "low"}), *classes) == ["Warn workload"]
    assert said(edit(job, {label: "high"}), *classes) == said(job) == []
    assert said(edit(job, {f"{POD}.priorityClassName": "system-node-critical"}), *classes) == []


@pytest.mark.parametrize(("manager", "rule"), [(None, "priority-class"), (MULTIKUEUE, "workload")])
def test_a_missing_priority_class_is_reported_once(manager, rule):
    low = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "low"}}
    job = edit(queued(gpus(1, priorityClassName="high")), {"spec.managedBy": manager})
    findings = review(job, rules(), context=in_namespace([TEAM, low], "ml"), namespace="ml").findings
    assert [finding.rule for finding in findings] == [rule]


def test_kueues_own_reason_for_an_inactive_queue_is_quoted():
    condition = {"type": "Active", "status": "False", "message": "Can't admit new workloads: a new reason."}
    (finding,) = queue_findings(queued(gpus(1)), [TEAM, edit(EIGHT_GPUS, {"status.conditions": [condition]})])
    assert (finding.action, finding.message.endswith(condition["message"])) == ("Warn", True)


def test_nothing_is_said_of_a_job_that_kueue_does_not_judge_or_of_what_cannot_be_seen():
    large = queued(gpus(9))
    assert said(large) == said(edit(large, {"metadata.labels": None, "spec.suspend": True}), EIGHT_GPUS) == []
    assert said(edit(large, {'metadata.labels["kueue.x-k8s.io/prebuilt-workload-name"]': "w"}), EIGHT_GPUS) == []
    assert queue_findings(large, [TEAM, EIGHT_GPUS], namespace="kube-system") == []
    assert said(queued(gpus(1)), edit(EIGHT_GPUS, {"spec.namespaceSelector.matchLabels.team": "ml"})) == []


def test_an_edit_is_told_only_of_what_it_brings():
    old = edit(queued(gpus(9)), {"spec.suspend": True})
    assert said(edit(old, {"metadata.labels.team": "ml"}), EIGHT_GPUS, old=old) == []
    moved = edit(queued(gpus(9), queue="taem"), {"spec.suspend": True})
    assert said(moved, EIGHT_GPUS, old=old) == ["Warn local-queue"]


ACTIVE = {"status": {"conditions": [{"type": "Active", "status": "False", "message": "why"}]}}
TAINT = {"key": "gpu", "value": "1", "effect": "NoSchedule"}
EVERYTHING = [
    TEAM,
    cluster_queue(
        {"a100": {GPUS: {"nominalQuota": 1, "borrowingLimit": 2, "lendingLimit": 1}}},
        cohortName="all",
        namespaceSelector={
            "matchLabels": {"a": "b"},
            "matchExpressions": [{"key": "c", "operator": "In", "values": ["d"]}],
        },
        admissionChecksStrategy={"admissionChecks": [{"name": "check", "onFlavors": ["a100"]}]},
    )
    | ACTIVE,
    cohort("all", {"a100": {GPUS: 1}}, parentName="root"),
    flavor("a100", nodeLabels={"m": "a"}, nodeTaints=[TAINT], tolerations=[TAINT], topologyName="racks"),
    kueue_object("Topology", "racks", levels=[{"nodeLabel": "rack"}]),
    kueue_object("AdmissionCheck", "check", controllerName="example.com/check") | ACTIVE,
    limit_range("range", max={"cpu": 1}, min={"cpu": "1m"}, default={"cpu": 1}, defaultRequest={"cpu": 1}),
    {
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": "kata"},
        "overhead": {"podFixed": {"cpu": 1}},
    },
    {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ml", "labels": {"a": "b"}}},
]
DEMANDING = queued(gpus(9, annotations={f"{PODSET}required-topology": "rack"}, runtimeClassName="kata"))


def paths_in(value, path=()):
    children = enumerate(value) if type(value) is list else value.items() if type(value) is dict else ()
    for key, child in children:
        yield (*path, key)
        yield from paths_in(child, (*path, key))


def test_no_malformed_object_in_the_context_causes_an_error():
    environment = Environment(None, "ml", Preemption(), "")
    for index, item in enumerate(in_namespace(EVERYTHING, "ml")):
        others = in_namespace(EVERYTHING[:index] + EVERYTHING[index + 1 :], "ml")
        for path in paths_in({key: item[key] for key in item.keys() - {"apiVersion", "kind"}}):
            for wrong in (None, 5, "x", [None], {"x": []}):
                reads = Reads(FileCluster([*others, with_value(item, path, wrong)]), 0)
                obstacles = find_obstacles(workload_of(DEMANDING), environment._replace(reads=reads))
                assert all(obstacle.message for obstacle in obstacles)


def test_the_listed_fields_are_all_that_is_read():
    fields = {resource.kind: paths for resource, paths in FINDER.reads.items()}
    trimmed = [
        edit(
            {"apiVersion": item["apiVersion"], "kind": item["kind"], "metadata": {"name": item["metadata"]["name"]}},
            {path: at(item, path) for path in fields[item["kind"]]},
        )
        for item in EVERYTHING
    ]
    findings = queue_findings(DEMANDING, EVERYTHING)
    assert [finding.rule for finding in findings] == ["cluster-queue", "cluster-queue", "coverage", "quota"]
    assert queue_findings(DEMANDING, trimmed) == findings


def test_too_many_pod_sets_are_reported_with_no_context_and_are_certain_where_there_are_queues():
    pod_sets = [pod_set(f"j{n}", 1, {}) for n in range(19)]
    assert [(found.action, found.rule) for found in queue_findings(queued(*pod_sets), [])] == [("Warn", "workload")]
    assert said(queued(*pod_sets)) == ["Deny workload"]
    assert said(queued(*pod_sets[:18])) == []


def test_a_trainjob_is_counted_as_its_jobset_and_the_default_queue_needs_no_label():
    job = trainjob({"spec.trainer": {"numNodes": 3, "resourcesPerNode": {"limits": {GPUS: 4}}}})
    (finding,) = queue_findings(job, [edit(TEAM, {"metadata.name": "default"}), EIGHT_GPUS, runtime()])
    assert "asks for 12 GPUs; flavor a100 can give at most 8; at most 2 of its 3 pods would fit" in finding.message


def test_resources_per_node_hide_the_runtimes_resources_from_kueue():
    large = runtime({f"{RUNTIME_POD}.containers[0].resources": {"limits": {GPUS: 16}}})
    context = [edit(TEAM, {"metadata.name": "default"}), cluster_queue({"a100": {GPUS: 8, "cpu": 8}}), large]
    assert [finding.rule for finding in queue_findings(trainjob(), context)] == ["quota"]
    assert queue_findings(trainjob({"spec.trainer.resourcesPerNode.limits.cpu": 1}), context) == []
