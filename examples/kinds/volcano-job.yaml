apiVersion: traingate.dev/v1alpha1
kind: WorkloadKind
metadata:
  name: jobs.batch.volcano.sh
spec:
  group: batch.volcano.sh
  versions: [v1alpha1]
  kind: Job
  plural: jobs
  scope: Namespaced
  podSetNoun: task
  podSets:
    - each: spec.tasks[*]
      template: template
      # Volcano names a task that has no name after its index, which is `key`.
      name: item.?name.orValue('default' + string(key))
      count: item.?replicas.orValue(0)
      leastCount: item.?minAvailable.orValue(null)
  pods:
    creator: system:serviceaccount:volcano-system:volcano-controllers
    generateName: "{name}-{podSet}-"
  counts: ["spec.tasks[*].replicas"]
  ttls:
    - {of: Job, field: spec.ttlSecondsAfterFinished}
  types:
    spec.tasks[*].name: string
    spec.tasks[*].replicas: integer
