"""A tenant's namespace in the rig, its queue, and what becomes of its jobs."""

import contextlib

from sandbox import installs
from sandbox.processes import wait_for
from tests.controllers.inputs import GPUS, QUEUE, queue_objects
from tests.manifests import at, edit

USER = "alice"
_KUEUE_API = "/apis/kueue.x-k8s.io/v1beta2"
_PATIENCE_SECONDS = 25


def _name(manifest):
    return manifest["metadata"]["name"]


def _condition(item, kind):
    return next((found for found in at(item, "status.conditions") or () if found["type"] == kind), {})


def _place(pod):
    """The node that runs the pod, "unschedulable", or None while that is still open."""
    if pod["status"]["phase"] == "Running":
        return pod["spec"]["nodeName"]
    return "unschedulable" if _condition(pod, "PodScheduled").get("reason") == "Unschedulable" else None


class Tenant:
    """A new namespace, in which the user may write training objects. It has one queue, of the same name."""

    def __init__(self, rig, name):
        self.rig, self.name = rig, name
        identity = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "tenant", "namespace": name}}
        rule = {
            "apiGroups": ["jobset.x-k8s.io", "trainer.kubeflow.org", "batch"],
            "resources": ["jobsets", "trainjobs", "trainingruntimes", "jobs", "cronjobs"],
            "verbs": ["get", "list", "watch", "create", "update", "patch", "delete"],
        }
        binding = {"subjects": [{"kind": "User", "name": USER}], "roleRef": {"kind": "Role", "name": "tenant"}}
        rights = [identity | {"kind": "Role", "rules": [rule]}, identity | {"kind": "RoleBinding"} | binding]
        installs.apply(rig.cluster, [installs.namespace(name), *rights])

    # What the user does

    def kubectl(self, *arguments, given=None):
        """Returns the finished process, whether or not it succeeded."""
        return self.rig.cluster.kubectl(*arguments, "-n", self.name, f"--as={USER}", given=given, check=False)

    def apply(self, manifest):
        return self.kubectl("apply", "--server-side", "--validate=false", given=manifest)

    def add_runtime(self, runtime):
        done = self.apply(runtime)
        assert done.returncode == 0, done.stderr

    def submit(self, job):
        """Trainer's and Kueue's webhooks read runtimes from a cache, so a new one may not be found at first."""

        def answered():
            done = self.apply(job)
            return None if done.returncode and "not found" in done.stderr else done

        done = self.wait(answered, "the webhooks to find the runtime")
        assert done.returncode == 0, done.stderr

    def queued(self, job):
        """The job with the label of this tenant's queue."""
        return edit(job, {QUEUE: self.name})

    def delete(self, job):
        done = self.kubectl("delete", job["kind"], _name(job), "--wait=false")
        assert done.returncode == 0, done.stderr

    # What an administrator does

    def _set_queue(self, flavors, gpus, stop_policy):
        cluster_queue, local_queue = queue_objects(self.name, flavors, gpus, stop_policy)
        local_queue = edit(local_queue, {"metadata.namespace": self.name})
        installs.apply(self.rig.cluster, [*flavors, cluster_queue, local_queue])

    def open_queue(self, *flavors, gpus=100):
        self._set_queue(flavors, gpus, "None")

    def close_queue(self):
        """Kueue evicts what runs and admits nothing more."""
        patch = {"spec": {"stopPolicy": "HoldAndDrain"}}
        path = f"{_KUEUE_API}/clusterqueues/{self.name}"
        assert self.rig.cluster.call("PATCH", path, patch, "application/merge-patch+json").status == 200

    @contextlib.contextmanager
    def trainer_held_back(self):
        """Trainer saves the runtime in a ConfigMap before it writes a JobSet, and this quota refuses the ConfigMap."""
        self.rig.cluster.kubectl("create", "quota", "hold", "--hard=count/configmaps=0", "-n", self.name)
        path = f"/api/v1/namespaces/{self.name}/resourcequotas/hold"
        self.wait(lambda: at(self._read(path), "status.used"), "the quota to be in force")
        yield
        self.rig.cluster.call("DELETE", path)

    def remove_everything(self):
        self.rig.cluster.kubectl("delete", "trainjobs,jobsets,cronjobs,jobs", "--all", "--wait=false", "-n", self.name)
        self.rig.cluster.call("DELETE", f"{_KUEUE_API}/namespaces/{self.name}/localqueues/{self.name}")
        self.wait(lambda: not self._read(f"{_KUEUE_API}/namespaces/{self.name}/workloads")["items"], "no Workloads")

    # What is there

    def _read(self, path):
        answer = self.rig.cluster.call("GET", path)
        return answer.json() if answer.status == 200 else None

    def get(self, manifest):
        plural = f"{manifest['kind'].lower()}s"
        return self._read(f"/apis/{manifest['apiVersion']}/namespaces/{self.name}/{plural}/{_name(manifest)}")

    def jobset_of(self, job):
        """A Job stands for itself."""
        if job["kind"] == "Job":
            return self.get(job)
        return self._read(f"/apis/jobset.x-k8s.io/v1alpha2/namespaces/{self.name}/jobsets/{_name(job)}")

    def workload_of(self, job):
        for workload in self._read(f"{_KUEUE_API}/namespaces/{self.name}/workloads")["items"]:
            owners = workload["metadata"].get("ownerReferences", ())
            if any((owner["kind"], owner["name"]) == (job["kind"], _name(job)) for owner in owners):
                return workload
        return None

    def pods_of(self, job):
        label = "batch.kubernetes.io/job-name" if job["kind"] == "Job" else "jobset.sigs.k8s.io/jobset-name"
        selector = f"{label}%3D{_name(job)}"
        return self._read(f"/api/v1/namespaces/{self.name}/pods?labelSelector={selector}")["items"]

    def writes(self, with_jobs=False):
        return [write for write in self.rig.audit.writes(self.name) if with_jobs or write.kind != "Job"]

    def refusals(self):
        """The messages of writes that were refused for a reason other than a stale copy or a missing object."""
        return [w.response.get("message", "") for w in self.writes(True) if w.refused and w.code not in (404, 409)]

    # What happens next

    def wait(self, condition, what):
        try:
            return wait_for(condition, what, _PATIENCE_SECONDS)
        except TimeoutError as error:
            last = [message[:300] for message in self.refusals()[-3:]]
            raise AssertionError(f"{error}; the last refusals were {last}") from None

    def first_job(self, is_wanted=lambda job: True):
        """A CronJob's schedule has a run each minute."""
        path = f"/apis/batch/v1/namespaces/{self.name}/jobs"
        jobs = wait_for(lambda: list(filter(is_wanted, self._read(path)["items"])), "a Job", 90)
        return jobs[0] | {"apiVersion": "batch/v1", "kind": "Job"}

    def wait_until_queued(self, job):
        self.wait(lambda: self.workload_of(job) and self.jobset_of(job), "a Workload and a JobSet")

    def admission(self, job):
        """Waits for it, and gives the flavors and the number of GPUs that Kueue charges."""
        found = self.wait(lambda: at(self.workload_of(job), "status.admission"), "Kueue to admit the job")
        assignments = [pod_set for pod_set in found["podSetAssignments"] if GPUS in pod_set.get("flavors", {})]
        flavors = {pod_set["flavors"][GPUS] for pod_set in assignments}
        return flavors, sum(int(pod_set["resourceUsage"][GPUS]) for pod_set in assignments)

    def places(self, job, count=2, besides=()):
        """Waits until `count` pods run or one cannot be scheduled, and gives the set of their places.

        The pods in `besides` do not count.
        """
        earlier = {pod["metadata"]["uid"] for pod in besides}

        def settled():
            pods = [pod for pod in self.pods_of(job) if pod["metadata"]["uid"] not in earlier]
            places = [_place(pod) for pod in pods if "deletionTimestamp" not in pod["metadata"]]
            if "unschedulable" in places or (len(places) == count and all(places)):
                return set(places) - {None}
            return None

        return self.wait(settled, f"{count} pods to run")

    def wait_until_stopped(self, job):
        def stopped():
            suspended = at(self.jobset_of(job), "spec.suspend")
            return suspended and not self.pods_of(job) and not at(self.workload_of(job), "status.admission")

        self.wait(stopped, "the pods to go and the quota to be given back")

    def wait_until_gone(self, job):
        self.wait(
            lambda: not (self.get(job) or self.jobset_of(job) or self.workload_of(job) or self.pods_of(job)),
            "the job, its Workload and its pods to go",
        )
