apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata: {name: shared-memory}
spec:
  description: >-
    In a pod with `minimumGpus` or more, mounts memory at /dev/shm in each container that has no mount there, since NCCL
    and data loaders outgrow the usual 64 MiB. It counts against the pod's memory, up to `sizeLimit` if that is set.
  kinds: ["*"]
  enabled: false
  params: {minimumGpus: 2, sizeLimit: ""}
  matchConditions: [{name: is-a-job, expression: "!workload.isTemplate"}]
  mutations:
    - name: mount
      forEach: >-
        workload.pods.filter(pod, pod.gpus >= params.minimumGpus && !pod.spec.?hostIPC.orValue(false) &&
          !pod.spec.containers.all(c, c.?volumeMounts.orValue([]).exists(m, m.mountPath in ['/dev/shm', '/dev/shm/'])))
      defaults: >-
        {'volumes': [{'name': 'traingate-shm',
           'emptyDir': {'medium': 'Memory', ?'sizeLimit': optional.ofNonZeroValue(params.sizeLimit)}}],
         'containers': item.spec.containers.map(c,
           {'name': c.name, 'volumeMounts': [{'name': 'traingate-shm', 'mountPath': '/dev/shm'}]})}
