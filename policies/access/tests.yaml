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
  - name: a controller's permissions do not count for what it makes from a kind that is off
    config: {workloadKinds: [Job]}
    user: system:serviceaccount:kube-system:cronjob-controller
    object:
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: nightly-1
        namespace: ml
        ownerReferences: [{apiVersion: batch/v1, kind: CronJob, name: nightly, controller: true}]
      spec:
        template:
          spec:
            restartPolicy: Never
            containers: [{name: train, image: "trainer:1"}]
            imagePullSecrets: [{name: registry}]
    findings:
      - rule: unknown-author
        action: Deny
        message: >-
          no user is known to have permission for Secret "registry"; add the kind that owns this Job to workloadKinds
  - name: Trainer's JobSet may not use a Secret that its TrainJob was admitted without
    user: system:serviceaccount:kubeflow-system:kubeflow-trainer-controller-manager
    context:
      - *runtime
      - <<: *trainjob
        metadata:
          name: tune
          namespace: ml
          # The record that traingate left on the TrainJob when it admitted it.
          annotations:
            traingate.dev/applied: >-
              {"version": 1, "admitted": {"user": "alice", "fixed": "2365b924ab3f29e3b9640eef33d61bec",
              "metadata": "e3b0c44298fc1c149afbf4c8996fb924", "template": "ea943d5ec3e431e1ddb91dd63c3e4997"}}
    object: *job
    set:
      metadata.name: tune
      metadata.ownerReferences:
        - {apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainJob, name: tune, controller: true}
      spec.replicatedJobs[0].template.spec.template.spec.imagePullSecrets: [{name: registry}]
    findings:
      - rule: not-from-trainjob
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.imagePullSecrets[0].name
        message: >-
          the TrainJob does not use Secret "registry" here; undo the edit of its runtime snapshot, or create a new
          TrainJob
