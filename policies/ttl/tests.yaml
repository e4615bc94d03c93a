fixtures:
  - &job
    apiVersion: jobset.x-k8s.io/v1alpha2
    kind: JobSet
    metadata: {name: llm, namespace: ml}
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
  - &runtime
    apiVersion: trainer.kubeflow.org/v1alpha1
    kind: ClusterTrainingRuntime
    metadata: {name: torch}
    spec:
      mlPolicy: {numNodes: 1, torch: {}}
      template:
        spec:
          replicatedJobs:
            - name: node
              template:
                metadata:
                  labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
                spec:
                  template:
                    spec:
                      containers: [{name: node, image: "torch:2"}]
params: {minimumSeconds: 10}
cases:
  - name: no TTL is fine, and none is injected
    object: *job
    result:
      spec.ttlSecondsAfterFinished: null
  - name: a TTL at the warning threshold is fine
    object: *job
    set:
      spec.ttlSecondsAfterFinished: 60
  - name: a TTL at the minimum only warns
    object: *job
    set:
      spec.ttlSecondsAfterFinished: 10
    findings:
      - rule: short
        action: Warn
        field: spec.ttlSecondsAfterFinished
        message: with a TTL of 10 seconds, logs may be lost before they are collected; use 60 or more
  - name: a TTL below the minimum is denied
    object: *job
    set:
      spec.ttlSecondsAfterFinished: 9
    findings:
      - rule: minimum
        action: Deny
        field: spec.ttlSecondsAfterFinished
        message: a TTL of 9 seconds is below the minimum of 10; raise or remove it
  - name: a TTL of zero only warns by default
    object: *job
    set:
      spec.ttlSecondsAfterFinished: 0
    params: {}
    findings:
      - rule: short
        action: Warn
        field: spec.ttlSecondsAfterFinished
        message: with a TTL of 0 seconds, logs may be lost before they are collected; use 60 or more
  - name: a Job's own TTL counts too
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.ttlSecondsAfterFinished: 5
    findings:
      - rule: minimum
        action: Deny
        field: spec.replicatedJobs[0].template.spec.ttlSecondsAfterFinished
        message: a TTL of 5 seconds is below the minimum of 10; raise or remove it
  - name: a TTL in a runtime warns of reruns
    object: *runtime
    set:
      spec.template.spec.ttlSecondsAfterFinished: 600
    findings:
      - rule: rerun
        action: Warn
        field: spec.template.spec.ttlSecondsAfterFinished
        message: Trainer reruns a failed TrainJob once this TTL has deleted its JobSet; remove it
  - name: a runtime's own TTL conflicts with one in its template
    object: *runtime
    set:
      spec.ttlSecondsAfterFinished: 600
      spec.template.spec.ttlSecondsAfterFinished: 600
    findings:
      - rule: rerun
        action: Warn
        field: spec.template.spec.ttlSecondsAfterFinished
        message: Trainer reruns a failed TrainJob once this TTL has deleted its JobSet; remove it
      - rule: conflict
        action: Deny
        field: spec.template.spec.ttlSecondsAfterFinished
        message: this conflicts with the runtime's own spec.ttlSecondsAfterFinished; remove one of them
  - name: a runtime's own TTL has the same minimum
    object: *runtime
    set:
      spec.ttlSecondsAfterFinished: 5
    findings:
      - rule: minimum
        action: Deny
        field: spec.ttlSecondsAfterFinished
        message: a TTL of 5 seconds is below the minimum of 10; raise or remove it
  - name: an old violation only warns
    object: *job
    set:
      spec.ttlSecondsAfterFinished: 5
      metadata.labels.team: ml
    oldObject: *job
    setOld:
      spec.ttlSecondsAfterFinished: 5
    findings:
      - rule: minimum
        action: Warn
        field: spec.ttlSecondsAfterFinished
        message: >-
          a TTL of 5 seconds is below the minimum of 10; raise or remove it (not denied: the object already had this)
  - name: another bad value is a new violation
    object: *job
    set:
      spec.ttlSecondsAfterFinished: 4
    oldObject: *job
    setOld:
      spec.ttlSecondsAfterFinished: 5
    findings:
      - rule: minimum
        action: Deny
        field: spec.ttlSecondsAfterFinished
        message: a TTL of 4 seconds is below the minimum of 10; raise or remove it
