apiVersion: traingate.dev/v1alpha1
kind: WorkloadKind
metadata:
  name: jobs.batch
spec:
  group: batch
  versions: [v1]
  kind: Job
  plural: jobs
  scope: Namespaced

  podSetNoun: pod template
  podSets:
    - each: spec
      template: template
      # This is Kueue's name for it.
      name: "'main'"
      # A Job runs `parallelism` pods at once, but never more than it has to complete.
      count: "[item.?parallelism.orValue(1), ?item.?completions].min()"
      # With this annotation, Kueue may admit it with fewer pods.
      leastCount: >-
        object.metadata.?annotations[?'kueue.x-k8s.io/job-min-parallelism']
          .optMap(least, least.matches('^[0-9]{1,9}$') ? int(least) : null).orValue(null)
      gang:
        # Without a subdomain, the pods have no names by which to call each other.
        minimum: "item.?template.?spec.?subdomain.hasValue() ? null : 0"
        runsInWaves: item.?completions.orValue(0) > item.?parallelism.orValue(1)
      job: {at: ""}
  pods:
    creator: system:serviceaccount:kube-system:job-controller

  managedBy: {field: spec.managedBy, own: [kubernetes.io/job-controller]}
  suspend: spec.suspend
  counts: [spec.parallelism]
  mutableWhileSuspended:
    [metadata.labels, metadata.annotations, spec.nodeSelector, spec.tolerations, spec.schedulingGates]
  kueue:
    takes: "true"
    stopAnnotation: kueue.x-k8s.io/stopping
    alsoWrites: [metadata.annotations, spec.parallelism, spec.completions]
  ttls:
    - {of: Job, field: spec.ttlSecondsAfterFinished}
  deadlines:
    - {of: Job, field: spec.activeDeadlineSeconds}
    - {of: Pod, field: spec.template.spec.activeDeadlineSeconds}

  types:
    spec.parallelism: integer
    spec.completions: integer
