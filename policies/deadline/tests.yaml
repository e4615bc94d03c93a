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
context: [*runtime]
cases:
  - name: any positive deadline is fine by default
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.activeDeadlineSeconds: 999999
  - name: a deadline of zero is denied
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.activeDeadlineSeconds: 0
    findings:
      - rule: positive
        action: Deny
        field: spec.replicatedJobs[0].template.spec.activeDeadlineSeconds
        message: a deadline of 0 seconds leaves no time to run; use 1 or more
  - name: a pod's deadline above the maximum is denied
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.activeDeadlineSeconds: 3601
      spec.replicatedJobs[0].template.spec.activeDeadlineSeconds: 3600
    params: {maximumSeconds: 3600}
    findings:
      - rule: maximum
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.activeDeadlineSeconds
        message: a deadline of 3601 seconds is above the maximum of 3600; lower it
  - name: a TrainJob's deadline counts too
    object: *trainjob
    set:
      spec.activeDeadlineSeconds: 7200
    params: {maximumSeconds: 3600}
    findings:
      - rule: maximum
        action: Deny
        field: spec.activeDeadlineSeconds
        message: a deadline of 7200 seconds is above the maximum of 3600; lower it
