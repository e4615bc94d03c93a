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
                  containers: [{name: train, image: "trainer:1", resources: {limits: {nvidia.com/gpu: 8}}}]
  - &node
    apiVersion: v1
    kind: Node
    metadata: {name: a3-1, labels: {pool: a3}}
    status:
      allocatable: {nvidia.com/gpu: 8, cpu: 208, memory: 1800Gi, pods: 110}
  - &other-node
    <<: *node
    metadata: {name: a3-2, labels: {pool: a3}}
context: [*node, *other-node]
cases:
  - name: a gang that fills the nodes fits
    object: *job

  - name: a pod larger than any node
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].resources.limits: {nvidia.com/gpu: 16}
    findings:
      - rule: pod
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].resources.limits["nvidia.com/gpu"]
        message: >-
          as the nodes are now, a pod of replicated job "workers" asks for 16 GPUs (nvidia.com/gpu); the largest node
          that it can use has 8

  - name: more pods than the nodes hold
    object: *job
    set:
      spec.replicatedJobs[0].replicas: 2
    findings:
      - {rule: gang, action: Warn, field: "spec.replicatedJobs[0]"}

  - name: a shape gives the cluster room to grow
    object: *job
    set:
      spec.replicatedJobs[0].replicas: 2
    config: &growing
      cannotStart: Deny
      nodes:
        shapes: [{name: a3, labels: {pool: a3}, allocatable: {nvidia.com/gpu: 8}, maxNodes: 4}]

  - name: more than the cluster may grow to is certain
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].command: [torchrun, --nnodes=6, train.py]
      spec.replicatedJobs[0].replicas: 3
    config: *growing
    findings:
      - rule: gang
        action: Deny
        message: >-
          replicated job "workers" needs 6 pods at once, each with 8 GPUs (nvidia.com/gpu); the 4 nodes that it can use
          can hold at most 4

  - name: a selector and an affinity that contradict each other
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.nodeSelector: {pool: a3}
      spec.replicatedJobs[0].template.spec.template.spec.affinity.nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [a4]}]}]
    findings:
      - rule: selector
        action: Warn
        message: >-
          replicated job "workers" has a required node affinity that needs pool=a3 and pool=a4, which no node can have

  - name: pods that are not known to need each other are only warned of
    object: *job
    set:
      spec.replicatedJobs[0].replicas: 3
    config: *growing
    findings:
      - rule: gang
        action: Warn
        message: >-
          if its pods must all run at once, replicated job "workers" needs 6 pods at once, each with 8 GPUs
          (nvidia.com/gpu); the 4 nodes that it can use can hold at most 4

  - name: pods that each train alone can take turns
    object: *job
    set:
      spec.replicatedJobs[0].replicas: 3
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].command: [torchrun, --nnodes=1, train.py]
    config: *growing

  - name: an elastic range needs only its least
    object: *job
    set:
      spec.replicatedJobs[0].replicas: 3
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].command: [torchrun, "--nnodes=4:6", train.py]
    config: *growing

  - name: no rack is large enough
    object: *job
    set:
      metadata.labels: {kueue.x-k8s.io/queue-name: gpus}
      spec.replicatedJobs[0].template.spec.template.metadata.annotations: {kueue.x-k8s.io/podset-required-topology: rack}
    context:
      - {<<: *node, metadata: {name: a3-1, labels: {pool: a3, rack: r1}}}
      - {<<: *node, metadata: {name: a3-2, labels: {pool: a3, rack: r2}}}
      - {apiVersion: &kueue kueue.x-k8s.io/v1beta2, kind: Topology, metadata: {name: racks}, spec: {levels: [{nodeLabel: rack}]}}
      - {apiVersion: *kueue, kind: ResourceFlavor, metadata: {name: a3}, spec: {nodeLabels: {pool: a3}, topologyName: racks}}
      - {apiVersion: *kueue, kind: LocalQueue, metadata: {name: gpus, namespace: ml}, spec: {clusterQueue: lab}}
      - apiVersion: *kueue
        kind: ClusterQueue
        metadata: {name: lab}
        spec:
          namespaceSelector: {}
          resourceGroups:
            - coveredResources: [nvidia.com/gpu]
              flavors: [{name: a3, resources: [{name: nvidia.com/gpu, nominalQuota: 16}]}]
    findings:
      - rule: topology
        action: Warn
        message: >-
          as the nodes are now, replicated job "workers" needs 2 pods within one rack; with flavor a3, the largest can
          hold 1, so Kueue never admits it; ask for fewer, or make the topology preferred
