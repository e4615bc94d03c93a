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
  - &trainjob
    apiVersion: trainer.kubeflow.org/v1alpha1
    kind: TrainJob
    metadata: {name: tune, namespace: ml}
    spec:
      runtimeRef: {name: torch}
user: alice
permissions: []
context: [*runtime]
cases:
  - name: a TrainJob needs use on its runtime
    object: *trainjob
    findings:
      - rule: runtime
        action: Deny
        field: spec.runtimeRef
        message: >-
          user "alice" lacks permission: verb "use" on clustertrainingruntimes.trainer.kubeflow.org "torch"; ask an
          administrator for it
  - name: and is admitted with it
    object: *trainjob
    permissions: [use clustertrainingruntimes torch]
  - name: a Secret needs get
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.imagePullSecrets: [{name: registry}]
    findings:
      - rule: secret
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.imagePullSecrets[0].name
        message: >-
          user "alice" lacks permission: verb "get" on secrets "registry" in namespace ml; ask for it, or remove the
          reference
  - name: and is admitted with that
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.imagePullSecrets: [{name: registry}]
    permissions: [get secrets registry]
  - name: a Secret that was there already needs nothing
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.imagePullSecrets: [{name: registry}]
      metadata.labels.team: ml
    oldObject: *job
    setOld:
      spec.replicatedJobs[0].template.spec.template.spec.imagePullSecrets: [{name: registry}]
