apiVersion: traingate.dev/v1alpha1
kind: WorkloadKind
metadata:
  name: cronjobs.batch
spec:
  group: batch
  versions: [v1]
  kind: CronJob
  plural: cronjobs
  scope: Namespaced

  # The counts are those of one run.
  podSets:
    - each: spec.jobTemplate.spec
      template: template
      name: "'main'"
      count: "[item.?parallelism.orValue(1), ?item.?completions].min()"
      leastCount: >-
        object.spec.jobTemplate.?metadata.?annotations[?'kueue.x-k8s.io/job-min-parallelism']
          .optMap(least, least.matches('^[0-9]{1,9}$') ? int(least) : null).orValue(null)
      gang:
        # Without a subdomain, the pods have no names by which to call each other.
        minimum: "item.?template.?spec.?subdomain.hasValue() ? null : 0"
        runsInWaves: item.?completions.orValue(0) > item.?parallelism.orValue(1)
      job: {at: spec.jobTemplate}
  pods:
    creator: system:serviceaccount:kube-system:job-controller
    # A run is named after its time, in minutes.
    owner: {apiVersion: batch/v1, kind: Job, name: "{name}-00000000"}
    generateName: "{name}-00000000-"
  hasEditableTemplates: true

  controller:
    name: cronjob
    # The second is for a kube-controller-manager without --use-service-account-credentials.
    accounts: [system:serviceaccount:kube-system:cronjob-controller, system:kube-controller-manager]
    makes: [{apiVersion: batch/v1, kind: Job, plural: jobs}]
  managedBy: {field: spec.jobTemplate.spec.managedBy, own: [kubernetes.io/job-controller]}
  # It stops new runs. Kueue never sets it, because it queues each Job by itself.
  suspend: spec.suspend
  mutableWhileSuspended:
    [metadata.labels, metadata.annotations, spec.nodeSelector, spec.tolerations, spec.schedulingGates]
  kueue: {takes: "true", at: spec.jobTemplate}
  ttls:
    - {of: Job, field: spec.jobTemplate.spec.ttlSecondsAfterFinished}
  deadlines:
    - {of: Job, field: spec.jobTemplate.spec.activeDeadlineSeconds}
    - {of: Pod, field: spec.jobTemplate.spec.template.spec.activeDeadlineSeconds}

  types:
    spec.jobTemplate.spec.parallelism: integer
    spec.jobTemplate.spec.completions: integer
