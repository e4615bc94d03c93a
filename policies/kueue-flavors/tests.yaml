fixtures:
  - &job
    apiVersion: jobset.x-k8s.io/v1alpha2
    kind: JobSet
    metadata: {name: llm, namespace: ml, labels: {kueue.x-k8s.io/queue-name: gpus}}
    spec:
      replicatedJobs:
        - name: workers
          template:
            spec:
              parallelism: 2
              completions: 2
              template:
                spec:
                  containers: [{name: train, image: "trainer:1"}]
  - &flavor
    apiVersion: kueue.x-k8s.io/v1beta2
    kind: ResourceFlavor
    metadata: {name: h100}
    spec: {nodeLabels: {pool: a}}
  - &workload
    apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata: {name: jobset-llm, namespace: ml, ownerReferences: [{kind: JobSet, name: llm}]}
    status:
      admission: &admission {podSetAssignments: [{name: workers, flavors: {cpu: h100}}]}
context: [*workload, *flavor]
cases:
  - name: a user's edit against the assigned flavor is denied
    object: *job
    set:
      spec.suspend: true
      spec.replicatedJobs[0].template.spec.template.spec.nodeSelector.pool: b
    oldObject: *job
    setOld:
      spec.suspend: true
    findings:
      - rule: selector
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.nodeSelector.pool
        message: >-
          job "workers" selects pool=b, but Kueue assigned flavor "h100", which has pool=a; remove the key, or match the
          flavor
  - name: one that agrees is fine
    object: *job
    set:
      spec.suspend: true
      spec.replicatedJobs[0].template.spec.template.spec.nodeSelector.pool: a
    oldObject: *job
    setOld:
      spec.suspend: true
  - name: the same conflict on Kueue's write only warns
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.nodeSelector.pool: b
    oldObject: *job
    setOld:
      spec.suspend: true
    user: system:serviceaccount:kueue-system:kueue-controller-manager
    findings:
      - rule: standing-conflict
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.nodeSelector.pool
        message: >-
          job "workers" selects pool=b, but Kueue assigned flavor "h100", which has pool=a; remove the key, or match the
          flavor
  - name: as it does on a running job
    object: *job
    set:
      metadata.labels.team: ml
      spec.replicatedJobs[0].template.spec.template.spec.nodeSelector.pool: b
    oldObject: *job
    setOld:
      spec.replicatedJobs[0].template.spec.template.spec.nodeSelector.pool: b
    findings:
      - rule: standing-conflict
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.nodeSelector.pool
        message: >-
          job "workers" selects pool=b, but Kueue assigned flavor "h100", which has pool=a; remove the key, or match the
          flavor
  - name: an evicted Workload denies nothing
    object: *job
    set:
      spec.suspend: true
      spec.replicatedJobs[0].template.spec.template.spec.nodeSelector.pool: b
    oldObject: *job
    setOld:
      spec.suspend: true
    context:
      - *flavor
      - <<: *workload
        status: {admission: *admission, conditions: [{type: Evicted, status: "True"}]}
  - name: a spot flavor for a job that must avoid spot warns
    object: *job
    oldObject: *job
    setOld:
      spec.suspend: true
    config: {preemption: {defaultMode: prevent, nodeLabels: {pool: a}}}
    findings:
      - rule: mode
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template
        message: >-
          job "workers" has mode prevent, but Kueue assigned flavor "h100", so its pods may stay Pending; use a queue
          that fits
