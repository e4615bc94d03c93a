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
              parallelism: 4
              completions: 4
              template:
                spec:
                  containers:
                    - name: train
                      image: "trainer:1"
                      resources: {requests: {cpu: "4"}, limits: {nvidia.com/gpu: "8"}}
cases:
  - name: nothing is said where nothing can be seen
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.hostNetwork: true
  - name: RDMA's capability is not in the baseline standard
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].securityContext.capabilities.add:
        [CHOWN, IPC_LOCK]
    context:
      - apiVersion: v1
        kind: Namespace
        metadata: {name: ml, labels: {pod-security.kubernetes.io/enforce: baseline}}
    findings:
      - rule: pod-security
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].securityContext.capabilities.add[1]
        message: >-
          the namespace's Pod Security level "baseline" forbids the capability IPC_LOCK; remove it
  - name: MultiKueue makes its pods in another cluster
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.hostNetwork: true
      spec.managedBy: kueue.x-k8s.io/multikueue
    context:
      - apiVersion: v1
        kind: Namespace
        metadata: {name: ml, labels: {pod-security.kubernetes.io/enforce: baseline}}
  - name: a default limit below the request makes the pod invalid
    object: *job
    context:
      - apiVersion: v1
        kind: LimitRange
        metadata: {name: sizes, namespace: ml}
        spec: {limits: [{type: Container, default: {cpu: "2"}}]}
    findings:
      - rule: limit-range
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].resources.limits.cpu
        message: >-
          container "train" has a request of 4 for cpu, which exceeds the default limit of 2 from LimitRange "sizes";
          set a limit
  - name: one pod is larger than the quota
    object: *job
    context:
      - apiVersion: v1
        kind: ResourceQuota
        metadata: {name: team, namespace: ml}
        spec: {hard: {requests.nvidia.com/gpu: "4"}}
    findings:
      - rule: quota
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].resources.limits["nvidia.com/gpu"]
        message: >-
          one pod needs 8 of requests.nvidia.com/gpu, but ResourceQuota "team" allows the whole namespace 4; ask for
          less, or have the quota raised
  - name: a job that just fits is fine
    object: *job
    context:
      - apiVersion: v1
        kind: ResourceQuota
        metadata: {name: team, namespace: ml}
        spec: {hard: {requests.nvidia.com/gpu: "32"}}
  - name: pods that may take turns only warn
    object: *job
    config: {cannotStart: Deny}
    context:
      - apiVersion: v1
        kind: ResourceQuota
        metadata: {name: team, namespace: ml}
        spec: {hard: {requests.nvidia.com/gpu: "20"}}
    findings:
      - rule: quota-total
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].resources.limits["nvidia.com/gpu"]
        message: >-
          4 pods need 32 of requests.nvidia.com/gpu together, but ResourceQuota "team" allows 20; at most 2 pods of
          "workers" would fit, so they can never all run at once
  - name: a gang over the quota is certain
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].command: [torchrun, --nnodes=4, train.py]
    config: {cannotStart: Deny}
    context:
      - apiVersion: v1
        kind: ResourceQuota
        metadata: {name: team, namespace: ml}
        spec: {hard: {requests.nvidia.com/gpu: "20"}}
    findings:
      - rule: quota-total
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].resources.limits["nvidia.com/gpu"]
        message: >-
          4 pods need 32 of requests.nvidia.com/gpu together, but ResourceQuota "team" allows 20; at most 2 pods of
          "workers" would fit, and none can work without the rest
  - name: the selector contradicts the RuntimeClass
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.runtimeClassName: kata
      spec.replicatedJobs[0].template.spec.template.spec.nodeSelector: {pool: gpu}
    context:
      - apiVersion: node.k8s.io/v1
        kind: RuntimeClass
        metadata: {name: kata}
        handler: kata
        scheduling: {nodeSelector: {pool: kata}}
    findings:
      - rule: runtime-class
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.nodeSelector.pool
        message: >-
          the pod selects pool=gpu, but RuntimeClass "kata" selects pool=kata; remove the key
  - name: the priority contradicts the PriorityClass
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.priorityClassName: high
      spec.replicatedJobs[0].template.spec.template.spec.priority: 5
    context:
      - apiVersion: scheduling.k8s.io/v1
        kind: PriorityClass
        metadata: {name: high}
        value: 1000
    findings:
      - rule: priority
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.priority
        message: >-
          priority is 5, but PriorityClass "high" gives 1000; remove it, and set priorityClassName alone
