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
                  containers: [{name: train, image: "trainer:1", resources: {limits: {nvidia.com/gpu: 8}}}]
  - &localQueue
    apiVersion: kueue.x-k8s.io/v1beta2
    kind: LocalQueue
    metadata: {name: gpus, namespace: ml}
    spec: {clusterQueue: research}
  - &clusterQueue
    apiVersion: kueue.x-k8s.io/v1beta2
    kind: ClusterQueue
    metadata: {name: research}
    spec:
      namespaceSelector: {}
      cohortName: everyone
      resourceGroups:
        - coveredResources: [nvidia.com/gpu]
          flavors:
            - {name: a100, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}
            - {name: h100, resources: [{name: nvidia.com/gpu, nominalQuota: 64}]}
  - &cohort
    apiVersion: kueue.x-k8s.io/v1beta2
    kind: Cohort
    metadata: {name: everyone}
    spec:
      resourceGroups:
        - coveredResources: [nvidia.com/gpu]
          flavors: [{name: a100, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}]
  - &a100
    apiVersion: kueue.x-k8s.io/v1beta2
    kind: ResourceFlavor
    metadata: {name: a100}
    spec: {nodeLabels: {model: a100, capacity: spot}}
  - &h100
    apiVersion: kueue.x-k8s.io/v1beta2
    kind: ResourceFlavor
    metadata: {name: h100}
    spec:
      nodeLabels: {model: h100, capacity: spot}
      nodeTaints: [{key: reserved, effect: NoSchedule}]
context: [*localQueue, *clusterQueue, *cohort, *a100, *h100]
cases:
  - name: a job that fits by borrowing is fine
    object: *job
  - name: a mistyped queue gets the right name, and is never denied because it may yet be created
    object: *job
    set:
      metadata.labels["kueue.x-k8s.io/queue-name"]: gpu
    config: {cannotStart: Deny}
    findings:
      - rule: local-queue
        action: Warn
        field: metadata.labels["kueue.x-k8s.io/queue-name"]
        message: namespace 'ml' has no LocalQueue 'gpu', so the job would stay suspended; did you mean 'gpus'?
  - name: a ClusterQueue that lacks one of its flavors admits nothing
    object: *job
    context: [*localQueue, *clusterQueue, *cohort, *a100]
    findings:
      - rule: cluster-queue
        action: Warn
        field: metadata.labels["kueue.x-k8s.io/queue-name"]
        message: >-
          ClusterQueue 'research' admits nothing: it lists ResourceFlavor 'h100', which does not exist; tell an
          administrator, or use another queue
  - name: a priority class that does not exist
    object: *job
    set:
      metadata.labels["kueue.x-k8s.io/priority-class"]: hihg
    context:
      - *localQueue
      - {apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: high}, value: 100}
    findings:
      - rule: workload
        action: Warn
        field: metadata.labels["kueue.x-k8s.io/priority-class"]
        message: WorkloadPriorityClass 'hihg' does not exist, so Kueue cannot queue the job; did you mean 'high'?
  - name: a resource that the queue does not cover
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].resources.limits.memory: 32Gi
    config: {kueue: {resources: {}}}
    findings:
      - rule: coverage
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec
        message: >-
          replicated job "workers" asks for 64Gi of memory, but ClusterQueue 'research' has no quota for it, so the job
          stays suspended; it covers nvidia.com/gpu
  - name: no flavor suits the pods
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.nodeSelector.model: h100
    findings:
      - rule: flavor
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec
        message: >-
          replicated job "workers" can use no flavor for nvidia.com/gpu: flavor a100 has model=a100, but the pods select
          h100; flavor h100 has a taint that the pods do not tolerate (reserved:NoSchedule)
  - name: an oversized gang is refused with the most that would fit
    object: *job
    set:
      spec.replicatedJobs[0].replicas: 2
    config: {cannotStart: Deny}
    findings:
      - rule: quota
        action: Deny
        field: spec.replicatedJobs[0]
        message: >-
          replicated job "workers" asks for 32 GPUs; flavor a100 can give at most 16 (8 of its own, 8 borrowed); flavor
          h100 has a taint that the pods do not tolerate (reserved:NoSchedule); at most 2 of its 4 pods would fit
  - name: every flavor is spot, and the job must avoid spot
    object: *job
    config: {preemption: {defaultMode: prevent, nodeLabels: {capacity: spot}}}
    findings:
      - rule: spot-mode
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec
        message: >-
          replicated job "workers" can use no flavor for nvidia.com/gpu: flavor a100, like h100, is spot
          (capacity=spot), against preemption mode prevent

  - name: a claim that all pods share
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].resources: {claims: [{name: gpus}]}
      spec.replicatedJobs[0].template.spec.template.spec.resourceClaims: [{name: gpus, resourceClaimName: shared}]
    findings:
      - rule: devices
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.resourceClaims[0].resourceClaimName
        message: >-
          Kueue would not admit replicated job "workers": it names ResourceClaim "shared"; use a ResourceClaimTemplate
