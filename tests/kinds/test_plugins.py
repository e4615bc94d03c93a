"""What each of Trainer's plugins adds. Expected values are worked out from Trainer's source."""

import pytest

from tests.kinds.rendered import NODE, RUNTIME_NODE, env_of, names, origin_of, rendered
from tests.manifests import POD, RUNTIME_POD, at, edit, replicated_job, runtime
from webhook.trainjob.plugins import is_plugins_secret, without_plugin_settings

POD_INDEX = {"fieldRef": {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
PORT = {"containerPort": 29500, "protocol": "TCP"}
FLUX = {"spec.mlPolicy": {"flux": {}}}
INSTALLER = f"{POD}.initContainers[0]"
WORKERS = "spec.replicatedJobs[1].template.spec"


def gpus(count):
    return {"resourcesPerNode": {"limits": {"nvidia.com/gpu": count}}}


def mpi(**settings):
    launcher = edit(at(runtime(), "spec.template.spec.replicatedJobs[0]"), {"name": "launcher"})
    jobs = [launcher, replicated_job("node", "node")]
    return {"spec.mlPolicy": {"mpi": settings}, "spec.template.spec.replicatedJobs": jobs}


def test_torch():
    rendering = rendered({"spec.trainer": {"numNodes": 4, "env": [{"name": "A", "value": "1"}]}})
    assert list(env_of(rendering).items()) == [
        ("A", "1"),
        ("PET_NNODES", "4"),
        ("PET_NPROC_PER_NODE", "1"),
        ("PET_NODE_RANK", POD_INDEX),
        ("PET_MASTER_ADDR", "tune-node-0-0.tune"),
        ("PET_MASTER_PORT", "29500"),
    ]
    assert at(rendering.jobset, f"{NODE}.ports") == [PORT]


def test_nothing_is_added_without_a_trainer_or_without_plugins():
    for rendering in (rendered(), rendered({"spec.trainer": {}}, with_plugins=False)):
        assert at(rendering.jobset, NODE) == {"name": "node", "image": "trainer:1", "resources": {}}


@pytest.mark.parametrize(
    ("trainer", "processes"),
    [
        ({}, "auto"),
        ({"numProcPerNode": 3}, "3"),
        ({"resourcesPerNode": {"requests": {"cpu": "2500m"}, "limits": {"cpu": 8}}}, "3"),
        ({"resourcesPerNode": {"limits": {"cpu": 8}}}, "8"),
        ({"resourcesPerNode": {}}, "1"),
    ],
)
def test_torchs_processes_on_a_runtime_with_a_gpu(trainer, processes):
    base = {f"{RUNTIME_NODE}.resources.limits": {"amd.com/gpu": 1}}
    assert env_of(rendered({"spec.trainer": trainer}, base))["PET_NPROC_PER_NODE"] == processes


def test_the_port_replaces_one_that_has_no_name():
    named, unnamed = {"name": "metrics", "containerPort": 9090}, {"containerPort": 8080}
    for ports in ([named], [named, unnamed]):
        rendering = rendered({"spec.trainer": {}}, {f"{RUNTIME_NODE}.ports": ports})
        assert at(rendering.jobset, f"{NODE}.ports") == [named, PORT]


def test_env_injection_reaches_only_the_containers_that_it_names():
    base = {
        "spec.mlPolicy.torch.envInjection.targets": [{"jobName": "node", "containerNames": ["check", "ghost"]}],
        f"{RUNTIME_POD}.initContainers": [{"name": "check"}, {"name": "other"}],
    }
    rendering = rendered(None, base)
    assert env_of(rendering, f"{POD}.initContainers[0]")["PET_MASTER_PORT"] == "29500"
    assert env_of(rendering, f"{POD}.initContainers[1]") == env_of(rendering) == {}


RENDEZVOUS = "--rdzv_endpoint=tune-node-0-0.tune:29500"
LORA, QUANTIZED = "model.lora_attn_modules=[q_proj]", "model.quantize_base=True"


@pytest.mark.parametrize(
    ("trainer", "added"),
    [
        (gpus(1), "full_finetune_single_device --config llama3_2/1B_full_single_device"),
        (gpus(2), f"{RENDEZVOUS} full_finetune_distributed --config llama3_2/1B_full"),
        ({"numNodes": 2}, f"{RENDEZVOUS} full_finetune_distributed --config llama3_2/1B_full_multinode"),
        ({"args": [LORA, QUANTIZED]}, "lora_finetune_single_device --config llama3_2/1B_qlora_single_device"),
        (
            gpus(2) | {"args": [LORA, QUANTIZED, "model.use_dora=true"]},
            f"{RENDEZVOUS} lora_finetune_distributed --config llama3_2/1B_lora",
        ),
    ],
)
def test_torchtunes_command(trainer, added):
    job = {"spec.runtimeRef.name": "torchtune-llama3.2-1b", "spec.trainer": trainer | {"command": ["tune", "run"]}}
    rendering = rendered(job, {f"{RUNTIME_NODE}.command": ["tune", "run", "epochs=1", "output_dir=/out"]})
    assert " ".join(at(rendering.jobset, f"{NODE}.command")) == f"tune run {added} output_dir=/out"
    assert "PET_MASTER_ADDR" not in env_of(rendering)
    assert origin_of(rendering, f"{NODE}.command")[1] == "spec.trainer.command"
    assert origin_of(rendering, f"{NODE}.command[3]")[0] == "CONTROLLER"


def test_jax_gives_way_to_the_trainjobs_variables():
    trainer = {"numNodes": 2, "env": [{"name": "JAX_NUM_PROCESSES", "value": "9"}]}
    assert env_of(rendered({"spec.trainer": trainer}, {"spec.mlPolicy": {"jax": {}}})) == {
        "JAX_NUM_PROCESSES": "9",
        "JAX_PROCESS_ID": POD_INDEX,
        "JAX_COORDINATOR_ADDRESS": "tune-node-0-0.tune:29500",
    }


def test_xgboost_has_a_worker_for_each_gpu():
    assert env_of(rendered({"spec.trainer": gpus(4) | {"numNodes": 3}}, {"spec.mlPolicy": {"xgboost": {}}})) == {
        "DMLC_TRACKER_URI": "tune-node-0-0.tune",
        "DMLC_TRACKER_PORT": "29500",
        "DMLC_TASK_ID": POD_INDEX,
        "DMLC_NUM_WORKER": "12",
    }


@pytest.mark.parametrize(("as_node", "workers", "limits"), [(False, 4, None), (True, 3, {"nvidia.com/gpu": "8"})])
def test_mpi(as_node, workers, limits):
    base = mpi(runLauncherAsNode=as_node, sshAuthMountPath="/home/mpi/.ssh")
    rendering = rendered({"spec.trainer": gpus(8) | {"numNodes": 4}}, base)
    assert names(rendering, f"{POD}.volumes") == ["mpi-ssh-auth", "mpi-hostfile"]
    assert env_of(rendering)["OMPI_MCA_orte_set_default_slots"] == "8"
    assert at(rendering.jobset, f"{WORKERS}.parallelism") == workers
    worker = at(rendering.jobset, f"{WORKERS}.template.spec.containers[0]")
    assert worker["volumeMounts"] == [{"name": "mpi-ssh-auth", "mountPath": "/home/mpi/.ssh"}]
    assert worker["resources"].get("limits") == limits


def test_flux_wraps_the_command_and_leaves_the_runtimes_args():
    job = {"spec.trainer": {"command": ["lmp"], "args": ["-in", "x"]}}
    rendering = rendered(job, FLUX | {f"{RUNTIME_NODE}.args": ["old"]})
    assert at(rendering.jobset, f"{NODE}.command") == ["/bin/bash", "/etc/flux-config/entrypoint.sh", "lmp -in x"]
    assert at(rendering.jobset, f"{NODE}.args") == ["old"]
    assert origin_of(rendering, f"{NODE}.command[2]") == ("AUTHOR", "spec.trainer.command", "")
    assert [origin_of(rendering, f"{NODE}.{path}")[0] for path in ("command[0]", "args")] == ["CONTROLLER", "TEMPLATE"]


def test_fluxs_installer_image_leads_to_whoever_can_change_it():
    image = f"{INSTALLER}.image"
    words = f"added by Trainer's flux plugin for TrainingRuntime 'torch', at {image}"
    assert origin_of(rendered(None, FLUX), image) == ("CONTROLLER", "spec.runtimeRef", words)

    base = FLUX | {f"{RUNTIME_NODE}.env": [{"name": "FLUX_VIEW_IMAGE", "value": "admins"}]}
    rendering = rendered(None, base)
    assert at(rendering.jobset, image) == "admins"
    assert origin_of(rendering, image)[2] == f"from TrainingRuntime 'torch', at {RUNTIME_NODE}.env[0].value"

    rendering = rendered({"spec.trainer.env": [{"name": "FLUX_VIEW_IMAGE", "value": "mine"}]}, base)
    assert at(rendering.jobset, image) == "mine"
    assert origin_of(rendering, image) == ("AUTHOR", "spec.trainer.env[0].value", "")


@pytest.mark.parametrize(
    ("scheduler", "metadata"),
    [
        ("coscheduling", {"labels": {"scheduling.x-k8s.io/pod-group": "tune"}}),
        ("volcano", {"annotations": {"scheduling.k8s.io/group-name": "tune"}}),
    ],
)
def test_gang_schedulers_mark_every_pod(scheduler, metadata):
    jobs = at(rendered(None, mpi() | {"spec.podGroupPolicy": {scheduler: {}}}).jobset, "spec.replicatedJobs")
    assert [at(job, "template.spec.template.metadata") for job in jobs] == [metadata, metadata]


@pytest.mark.parametrize(("base", "name"), [(mpi(), "mpi-ssh-auth"), (FLUX, "flux-curve")])
def test_a_plugins_secret_is_known_by_its_volume_and_its_trainjob(base, name):
    volumes = at(rendered(None, base).jobset, f"{POD}.volumes")
    (own,) = [volume for volume in volumes if is_plugins_secret("tune", volume)]
    assert (own["name"], own["secret"]["secretName"]) == (name, f"tune-{name}")
    assert not is_plugins_secret("other", own)
    assert not is_plugins_secret("tune", own | {"name": "mine"})
    assert not is_plugins_secret("tune", own | {"csi": {"nodePublishSecretRef": {"name": "theirs"}}})


@pytest.mark.parametrize("plugin", ["torch", "jax", "xgboost"])
def test_plugin_settings_can_be_taken_out_again(plugin):
    pod = at(rendered({"spec.trainer": {}}, {"spec.mlPolicy": {plugin: {}}}).jobset, POD)
    assert without_plugin_settings(pod) == {"containers": [{"name": "node", "image": "trainer:1", "resources": {}}]}


def test_what_only_looks_like_a_plugins_setting_stays():
    env = [{"name": "PET_NNODES", "valueFrom": {"secretKeyRef": {"name": "s"}}}, {"name": "PET_OTHER", "value": "1"}]
    pod = {"initContainers": [{"name": "a", "env": env, "ports": [PORT | {"hostPort": 29500}]}]}
    assert without_plugin_settings(pod) == pod
