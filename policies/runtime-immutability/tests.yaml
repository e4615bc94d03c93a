fixtures:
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
  - &trainjob
    apiVersion: trainer.kubeflow.org/v1alpha1
    kind: TrainJob
    metadata: {name: tune, namespace: ml}
    spec:
      runtimeRef: {name: torch}
context: [*trainjob]
cases:
  - name: a frozen runtime's spec cannot change
    object: *runtime
    set:
      metadata.annotations["traingate.dev/immutable"]: "true"
      spec.template.spec.replicatedJobs[0].template.spec.template.spec.containers[0].image: torch:3
    oldObject: *runtime
    setOld:
      metadata.annotations["traingate.dev/immutable"]: "true"
    findings:
      - rule: frozen
        action: Deny
        field: spec.template.spec.replicatedJobs[0].template.spec.template.spec.containers[0].image
        message: >-
          spec.template.spec.replicatedJobs[0].template.spec.template.spec.containers[0].image cannot change: the
          runtime is annotated traingate.dev/immutable; create a runtime under a new name
  - name: its labels can
    object: *runtime
    set:
      metadata.annotations["traingate.dev/immutable"]: "true"
      metadata.labels.team: ml
    oldObject: *runtime
    setOld:
      metadata.annotations["traingate.dev/immutable"]: "true"
  - name: it cannot be thawed
    object: *runtime
    oldObject: *runtime
    setOld:
      metadata.annotations["traingate.dev/immutable"]: "true"
    findings:
      - rule: annotation
        action: Deny
        field: metadata.annotations["traingate.dev/immutable"]
        message: the annotation cannot be changed or removed once it is "true"; create a runtime under a new name
  - name: changing a runtime that is in use warns
    object: *runtime
    set:
      spec.template.spec.replicatedJobs[0].template.spec.template.spec.containers[0].image: torch:3
    oldObject: *runtime
    findings:
      - rule: in-use
        action: Warn
        field: spec.template.spec.replicatedJobs
        message: >-
          Kueue may stop the unfinished TrainJobs that use this runtime: ml/tune; prefer a runtime under a new name
  - name: finished TrainJobs do not count
    object: *runtime
    set:
      spec.template.spec.replicatedJobs[0].template.spec.template.spec.containers[0].image: torch:3
    oldObject: *runtime
    context:
      - <<: *trainjob
        status: {conditions: [{type: Complete, status: "True"}]}
  - name: a policy field of the template is fixed
    object: *runtime
    set:
      spec.template.spec.failurePolicy.maxRestarts: 2
    oldObject: *runtime
    setOld:
      spec.template.spec.failurePolicy.maxRestarts: 1
    findings:
      - rule: fixed-field
        action: Deny
        field: spec.template.spec.failurePolicy.maxRestarts
        message: >-
          spec.template.spec.failurePolicy.maxRestarts is immutable; undo the change, or create a runtime under a new
          name
  - name: adding one only warns
    object: *runtime
    set:
      spec.template.spec.network.subdomain: net
    oldObject: *runtime
    findings:
      - rule: fixed-field-added-or-removed
        action: Warn
        field: spec.template.spec.network.subdomain
        message: >-
          spec.template.spec.network.subdomain was added or removed after creation, and JobSets already made will not
          pick it up; prefer a new runtime
