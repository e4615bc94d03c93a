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
                  containers: [{name: train, image: "trainer:1", volumeMounts: [{name: data, mountPath: /data}]}]
                  volumes: [{name: data, emptyDir: {}}]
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
                      containers: [{name: node}]
  - &trainjob
    apiVersion: trainer.kubeflow.org/v1alpha1
    kind: TrainJob
    metadata: {name: tune, namespace: ml}
    spec:
      runtimeRef: {name: torch}
      trainer: {image: "torch:2"}
  - &claim
    accessModes: [ReadWriteMany]
    resources: {requests: {storage: 1Gi}}
context: [*runtime]
cases:
  - name: a sound JobSet
    object: *job
  - name: a TrainJob supplies the image that its runtime lacks
    object: *trainjob
  - name: a mount with no volume
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.volumes[0].name: dataset
    findings:
      - rule: pod
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].volumeMounts[0].name
        message: the pod has no volume 'data'; did you mean 'dataset'?
  - name: JobSet adds the volume of a claim
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.volumes: null
      spec.volumeClaimPolicies: [{templates: [{metadata: {name: data}, spec: *claim}]}]
  - name: a claim needs a size
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.volumes: null
      spec.volumeClaimPolicies: [{templates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteMany]}}]}]
    findings:
      - {rule: pod, action: Deny, field: "spec.volumeClaimPolicies[0].templates[0].spec.resources.requests.storage"}
  - name: an exclusive topology must be the key of a label
    object: *job
    set:
      metadata.annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: pool=a3}
    findings:
      - {rule: pod, action: Deny, field: 'metadata.annotations["alpha.jobset.sigs.k8s.io/exclusive-topology"]'}
  - name: with the node-selector annotation, the exclusive topology's value is not used
    object: *job
    set:
      metadata.annotations:
        alpha.jobset.sigs.k8s.io/exclusive-topology: pool=a3
        alpha.jobset.sigs.k8s.io/node-selector: "true"
  - name: a claim's name must suit a volume
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].volumeMounts[0].name: data.v2
      spec.volumeClaimPolicies: [{templates: [{metadata: {name: data.v2}, spec: *claim}]}]
    findings:
      - {rule: pod, action: Deny, field: "spec.volumeClaimPolicies[0].templates[0].metadata.name"}
  - name: JobSet makes a Job Indexed, which needs completions
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.completions: null
    findings:
      - rule: job
        action: Deny
        field: spec.replicatedJobs[0].template.spec.completions
        message: "an Indexed Job with parallelism needs completions; set it to 2, or use completionMode: NonIndexed"
  - name: JobSet's default restartPolicy does not suit a podFailurePolicy
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.podFailurePolicy:
        rules: [{action: FailJob, onExitCodes: {operator: In, values: [3]}}]
    findings:
      - {rule: pod, action: Deny, field: "spec.replicatedJobs[0].template.spec.template.spec.restartPolicy"}
  - name: a Job's pods cannot always restart
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.restartPolicy: Always
    findings:
      - {rule: pod, action: Deny, field: "spec.replicatedJobs[0].template.spec.template.spec.restartPolicy"}
  - name: an empty mountPath
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].volumeMounts[0].mountPath: ""
    findings:
      - rule: pod
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].volumeMounts[0].mountPath
  - name: an empty volume name
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].volumeMounts[0].name: ""
      spec.replicatedJobs[0].template.spec.template.spec.volumes[0].name: ""
    findings:
      - rule: pod
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].volumeMounts[0].name
      - {rule: pod, action: Deny, field: "spec.replicatedJobs[0].template.spec.template.spec.volumes[0].name"}
  - name: a TrainJob's GPUs need a limit
    object: *trainjob
    set:
      spec.trainer.resourcesPerNode: {requests: {nvidia.com/gpu: 4}}
    findings:
      - rule: pod
        action: Deny
        field: spec.trainer.resourcesPerNode.requests["nvidia.com/gpu"]
        message: a request for nvidia.com/gpu needs an equal limit; add it to limits with 4
  - name: a GPU is no misspelt CPU
    object: *trainjob
    set:
      spec.trainer.resourcesPerNode: {limits: {gpu: 4}}
    findings:
      - rule: pod
        action: Deny
        field: spec.trainer.resourcesPerNode.limits.gpu
        message: there is no resource 'gpu'; a device has its vendor's domain in front, as in nvidia.com/gpu
  - name: no replicas make no Job
    object: *job
    set:
      spec.replicatedJobs[0].replicas: 0
      spec.replicatedJobs[0].template.spec.completions: null
  - name: only a Pod is refused for spaces around its image
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].image: "trainer:1 "
    findings:
      - {rule: pod, action: Deny, field: "spec.replicatedJobs[0].template.spec.template.spec.containers[0].image"}
  - name: so a Job of no pods is not
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.parallelism: 0
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].image: "trainer:1 "
  - name: JobSet replaces the subdomain
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.subdomain: Not_Valid
  - name: unless it gives the pods no host names
    object: *job
    set:
      spec.network: {enableDNSHostnames: false}
      spec.replicatedJobs[0].template.spec.template.spec.subdomain: Not_Valid
    findings:
      - {rule: pod, action: Deny, field: "spec.replicatedJobs[0].template.spec.template.spec.subdomain"}
  - name: what a later release or a feature gate allows
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].env: [{name: "1st:name"}]
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].restartPolicy: Never
      spec.replicatedJobs[0].template.spec.template.spec.tolerations: [{key: sla, operator: Gt, value: "950"}]
      spec.replicatedJobs[0].template.spec.template.spec.volumes: [{name: data, image: {reference: "data:1"}}]
  - name: before 1.33 the pod would run by its other term
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.affinity.nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
            - matchExpressions: [{key: gpu, operator: In, values: [NVIDIA A100]}]
            - matchExpressions: [{key: gpu, operator: In, values: [h100]}]
    findings:
      - rule: recent
        action: Warn
        message: >-
          'NVIDIA A100' is not valid; use at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each
          end

  - name: an image that the kubelet cannot parse
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].image: corp.example/MyTeam/trainer:1
    findings:
      - rule: kubelet
        action: Warn
        message: >-
          the pod would stay in InvalidImageName, because "corp.example/MyTeam/trainer:1" has upper case in its
          repository; write that in lower case
