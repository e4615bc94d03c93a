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
  - name: the longest name that fits
    object: *job
    set:
      metadata.name: nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn
  - name: one more is too long for the pods
    object: *job
    set:
      metadata.name: nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn
    findings:
      - rule: name-length
        action: Deny
        field: metadata.name
        message: >-
          the names made for job "workers" would have 64 characters, and 63 is the limit; cut 1 character from the name
  - name: generateName counts five more
    object: *job
    set:
      metadata.name: null
      metadata.generateName: nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn
    findings:
      - rule: name-length
        action: Deny
        field: metadata.name
        message: >-
          the names made for job "workers" would have 66 characters, and 63 is the limit; cut 3 characters from the name
  - name: a TrainJob's name may have 48 characters
    object: *trainjob
    set:
      metadata.name: nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn
  - name: but only 47 with more than ten nodes
    object: *trainjob
    set:
      metadata.name: nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn
      spec.trainer.numNodes: 11
    findings:
      - rule: name-length
        action: Deny
        field: metadata.name
        message: >-
          the names made for job "node" would have 64 characters, and 63 is the limit; cut 1 character from the name
  - name: names must be DNS labels
    object: *job
    set:
      metadata.name: 7b
      spec.replicatedJobs[0].name: Workers
      spec.replicatedJobs[0].groupName: A
      spec.network.subdomain: a.b
    findings:
      - rule: name-syntax
        action: Deny
        field: metadata.name
        message: Jobs are named after it, so use only lower-case letters, digits and '-', and start with a letter
      - rule: job-name
        action: Deny
        field: spec.replicatedJobs[0].name
        message: Jobs are named after it, so use only lower-case letters, digits and '-'
      - rule: group-name
        action: Deny
        field: spec.replicatedJobs[0].groupName
        message: a group name must be lower-case letters, digits and '-', start with a letter, and not end with '-'
      - rule: subdomain
        action: Deny
        field: spec.network.subdomain
        message: a subdomain must be lower-case letters, digits and '-', start with a letter, and not end with '-'
  - name: managedBy needs a domain
    object: *job
    set:
      spec.managedBy: me
    findings:
      - rule: managed-by
        action: Deny
        field: spec.managedBy
        message: use a domain and a path of at most 63 characters in all, such as example.com/controller
  - name: the pods must be countable
    object: *job
    set:
      spec.replicatedJobs[0].replicas: 2000000000
    findings:
      - rule: pod-count
        action: Deny
        field: spec.replicatedJobs[0].replicas
        message: replicas times parallelism must be at most 2147483647; lower one of them
  - name: a job may depend on an earlier one
    object: *job
    set:
      spec.replicatedJobs:
        - {name: data}
        - {name: workers, dependsOn: [{name: data, status: Ready}]}
  - name: not on an unknown one
    object: *job
    set:
      spec.replicatedJobs:
        - {name: data}
        - {name: workers, dependsOn: [{name: model, status: Ready}]}
    findings:
      - rule: depends-on
        action: Deny
        field: spec.replicatedJobs[1].dependsOn[0].name
        message: >-
          job "workers" can only depend on a job listed before it, and "model" is not one; fix the name or the order
  - name: depending on itself only warns, as JobSet allows it
    object: *job
    set:
      spec.replicatedJobs:
        - {name: data}
        - {name: workers, dependsOn: [{name: workers, status: Ready}]}
    findings:
      - rule: depends-on-itself
        action: Warn
        field: spec.replicatedJobs[1].dependsOn[0].name
        message: job "workers" depends on itself, and will never start; remove that
  - name: dependsOn excludes InOrder
    object: *job
    set:
      spec.replicatedJobs:
        - {name: data}
        - {name: workers, dependsOn: [{name: data, status: Ready}]}
      spec.startupPolicy.startupPolicyOrder: InOrder
    findings:
      - rule: startup-order
        action: Deny
        field: spec.startupPolicy.startupPolicyOrder
        message: InOrder startup and dependsOn exclude each other; remove one
  - name: a success policy names jobs that exist
    object: *job
    set:
      spec.successPolicy.targetReplicatedJobs: [launcher]
    findings:
      - rule: success-targets
        action: Deny
        field: spec.successPolicy.targetReplicatedJobs
        message: >-
          there is no replicated job "launcher"; use one of: workers
  - name: failure rules need no names
    object: *job
    set:
      spec.failurePolicy.rules: [{action: FailJobSet}, {action: RestartJobSet, targetReplicatedJobs: [workers]}]
  - name: all that is wrong with a failure rule is said at once
    object: *job
    set:
      spec.replicatedJobs[0].replicas: 1025
      spec.failurePolicy.rules: [{name: 1st, action: RestartJob, targetReplicatedJobs: [x], onJobFailureReasons: [OOM]}]
    findings:
      - rule: failure-targets
        action: Deny
        field: spec.failurePolicy.rules[0].targetReplicatedJobs
        message: >-
          there is no replicated job "x"; use one of: workers
      - rule: failure-rule-name
        action: Deny
        field: spec.failurePolicy.rules[0].name
        message: >-
          give each rule its own name of at most 128 letters, digits and _,: that starts with a letter and does not end
          with , or :
      - rule: failure-reasons
        action: Deny
        field: spec.failurePolicy.rules[0].onJobFailureReasons
        message: >-
          use only BackoffLimitExceeded, DeadlineExceeded, FailedIndexes, MaxFailedIndexesExceeded and PodFailurePolicy
      - rule: restart-job
        action: Deny
        field: spec.failurePolicy.rules[0].action
        message: this action needs every job to have at most 1024 replicas; use fewer, or restart the whole JobSet
  - name: InPlaceRestart has its conditions
    object: *job
    set:
      spec.failurePolicy.restartStrategy: InPlaceRestart
    findings:
      - rule: in-place-restart
        action: Deny
        field: spec.replicatedJobs[0].template.spec
        message: >-
          InPlaceRestart needs backoffLimit: 2147483647, podReplacementPolicy: Failed, and equal completions and
          parallelism; set them
  - name: a coordinator may be any pod
    object: *job
    set:
      spec.coordinator: {replicatedJob: workers, podIndex: 1}
  - name: its job must exist
    object: *job
    set:
      spec.coordinator: {replicatedJob: driver}
    findings:
      - rule: coordinator-job
        action: Deny
        field: spec.coordinator.replicatedJob
        message: >-
          the coordinator must be an Indexed job that sets completions; use one of: workers
  - name: and its pod
    object: *job
    set:
      spec.coordinator: {replicatedJob: workers, podIndex: 2}
    findings:
      - rule: coordinator-index
        action: Deny
        field: spec.coordinator
        message: no such pod; jobIndex must be from 0 to replicas - 1, and podIndex from 0 to completions - 1
  - name: and its address must fit in a label
    object: *job
    set:
      metadata.name: nnnnnnnnnnnnnnnnnnnnnnnnnn
      spec.coordinator: {replicatedJob: workers}
    findings:
      - rule: coordinator-length
        action: Deny
        field: spec.coordinator
        message: >-
          its address nnnnnnnnnnnnnnnnnnnnnnnnnn-workers-0-0.nnnnnnnnnnnnnnnnnnnnnnnnnn must fit in a label of 63
          characters; cut 2 from the name or the subdomain
  - name: a mounted claim is fine
    object: *job
    set:
      spec.volumeClaimPolicies: [{templates: [{metadata: {name: data}}]}]
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].volumeMounts: [{name: data, mountPath: /data}]
  - name: a claim cannot share its name with a volume, or name a namespace
    object: *job
    set:
      spec.volumeClaimPolicies: [{templates: [{metadata: {name: data, namespace: ml}}]}]
      spec.replicatedJobs[0].template.spec.template.spec.volumes: [{name: data}]
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].volumeMounts: [{name: data, mountPath: /data}]
    findings:
      - rule: claim-name
        action: Deny
        field: spec.volumeClaimPolicies[0].templates[0].metadata.name
        message: give the claim a lower-case DNS name that no other claim and no pod volume has
      - rule: claim-namespace
        action: Deny
        field: spec.volumeClaimPolicies[0].templates[0].metadata.namespace
        message: a claim template cannot name a namespace; remove it
  - name: a claim must be mounted, and fit
    object: *job
    set:
      spec.volumeClaimPolicies: [{templates: [{metadata: {name: cccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc}}]}]
    findings:
      - rule: claim-length
        action: Deny
        field: spec.volumeClaimPolicies[0].templates[0].metadata.name
        message: the claim is named <claim>-<name>, and 63 characters is the limit; cut 1 from either name
      - rule: claim-mounted
        action: Deny
        field: spec.volumeClaimPolicies[0].templates[0].metadata.name
        message: >-
          no container mounts claim "cccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc"; add a volumeMount,
          or remove it
  - name: a selector must be a valid label
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.nodeSelector.gpu: A100 80GB
    findings:
      - rule: node-selector
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.nodeSelector["gpu"]
        message: >-
          not a valid label value: it must be letters, digits, '-', '_' and '.', and start and end with a letter or
          digit
  - name: a runtime is checked too
    object: *runtime
    set:
      spec.template.spec.successPolicy.targetReplicatedJobs: [launcher]
    findings:
      - rule: success-targets
        action: Deny
        field: spec.template.spec.successPolicy.targetReplicatedJobs
        message: >-
          there is no replicated job "launcher"; use one of: node
  - name: the first job has no dependsOn at all
    object: *job
    set:
      spec.replicatedJobs[0].dependsOn: []
    findings:
      - {rule: depends-on-empty, action: Deny, field: "spec.replicatedJobs[0].dependsOn"}
  - name: sound labels and annotations for Kueue
    object: *job
    set:
      metadata.labels: {kueue.x-k8s.io/queue-name: gpus, kueue.x-k8s.io/max-exec-time-seconds: "600"}
      spec.replicatedJobs[0].template.spec.template.metadata.annotations:
        kueue.x-k8s.io/podset-required-topology: example.com/rack
        kueue.x-k8s.io/podset-slice-required-topology: kubernetes.io/hostname
        kueue.x-k8s.io/podset-slice-size: "2"
  - name: Kueue's labels on a TrainJob
    object: *trainjob
    set:
      metadata.labels: {kueue.x-k8s.io/queue-name: GPUs, kueue.x-k8s.io/max-exec-time-seconds: "0"}
    findings:
      - {rule: kueue-name, action: Deny, field: 'metadata.labels["kueue.x-k8s.io/queue-name"]'}
      - {rule: kueue-max-exec-time, action: Deny, field: 'metadata.labels["kueue.x-k8s.io/max-exec-time-seconds"]'}
  - name: each mistake in a topology request
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.metadata.annotations:
        kueue.x-k8s.io/podset-required-topology: the rack
        kueue.x-k8s.io/podset-unconstrained-topology: "yes"
        kueue.x-k8s.io/podset-slice-size: "3"
    findings:
      - rule: topology-choice
        action: Deny
        field: &annotations spec.replicatedJobs[0].template.spec.template.metadata.annotations
      - {rule: topology-level, action: Deny, field: *annotations}
      - {rule: topology-unconstrained, action: Deny, field: *annotations}
      - {rule: topology-slice, action: Deny, field: *annotations}
      - rule: topology-slice-size
        action: Deny
        field: *annotations
        message: podset-slice-size must be a whole number from 1 to 2, the number of pods of job "workers"
  - name: a leader and its workers share a topology
    object: &grouped
      <<: *job
      spec:
        replicatedJobs:
          - name: leader
            template:
              spec:
                template: &member
                  metadata:
                    annotations: {kueue.x-k8s.io/podset-group-name: a, kueue.x-k8s.io/podset-required-topology: rack}
          - name: workers
            template: {spec: {parallelism: 4, template: *member}}
  - name: one of a group's two jobs has a single pod
    object: *grouped
    set:
      spec.replicatedJobs[0].replicas: 2
    findings:
      - {rule: topology-group, action: Deny, field: *annotations}
      - rule: topology-group
        action: Deny
        field: spec.replicatedJobs[1].template.spec.template.metadata.annotations
  - name: a group needs a topology and a second job
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.metadata.annotations: {kueue.x-k8s.io/podset-group-name: a}
    findings:
      - {rule: topology-group-name, action: Deny, field: *annotations}
      - {rule: topology-group, action: Deny, field: *annotations}
