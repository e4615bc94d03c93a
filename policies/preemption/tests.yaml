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
  - &spot {key: kubernetes.azure.com/scalesetpriority, operator: In, values: [spot]}
  - &notSpot {key: kubernetes.azure.com/scalesetpriority, operator: NotIn, values: [spot]}
config: {preemption: {providers: [aks]}}
context: [*runtime]
cases:
  - name: without a mode nothing changes
    object: *job
    result:
      metadata.annotations: null
      spec.replicatedJobs[0].template.spec.template.spec.tolerations: null
  - name: allow adds the toleration
    object: *job
    set:
      metadata.annotations["traingate.dev/preemption"]: allow
    result:
      spec.replicatedJobs[0].template.spec.template.spec.tolerations: [{key: kubernetes.azure.com/scalesetpriority, operator: Equal, value: spot, effect: NoSchedule}]
      spec.replicatedJobs[0].template.spec.template.spec.affinity: null
  - name: constrain puts spot into every term
    object: *job
    set:
      metadata.annotations["traingate.dev/preemption"]: constrain
      spec.replicatedJobs[0].template.spec.template.spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms:
        - matchExpressions: [{key: zone, operator: In, values: [a]}]
        - matchExpressions: [{key: zone, operator: In, values: [b]}]
    result:
      spec.replicatedJobs[0].template.spec.template.spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms:
        - matchExpressions: [{key: zone, operator: In, values: [a]}, *spot]
        - matchExpressions: [{key: zone, operator: In, values: [b]}, *spot]
  - name: prevent removes a request for spot, and says so
    object: *job
    set:
      metadata.annotations["traingate.dev/preemption"]: prevent
      spec.replicatedJobs[0].template.spec.template.spec.nodeSelector: {zone: a, kubernetes.azure.com/scalesetpriority: spot}
      spec.replicatedJobs[0].template.spec.template.spec.tolerations: [{key: kubernetes.azure.com/scalesetpriority, operator: Equal, value: spot, effect: NoSchedule}]
    result:
      spec.replicatedJobs[0].template.spec.template.spec.nodeSelector: {zone: a}
      spec.replicatedJobs[0].template.spec.template.spec.tolerations: null
      spec.replicatedJobs[0].template.spec.template.spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms: [{matchExpressions: [*notSpot]}]
    findings:
      - rule: removed
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec
        message: >-
          preemption mode prevent removed
          from job "workers": nodeSelector kubernetes.azure.com/scalesetpriority=spot, toleration
          kubernetes.azure.com/scalesetpriority=spot:NoSchedule; to use spot, choose another mode
  - name: it keeps a wildcard toleration
    object: *job
    set:
      metadata.annotations["traingate.dev/preemption"]: prevent
      spec.replicatedJobs[0].template.spec.template.spec.tolerations: [{operator: Exists}]
    findings:
      - rule: kept
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec
        message: >-
          job "workers" keeps toleration *, which also tolerates spot nodes, but its node affinity keeps it off them
  - name: a pod template's mode wins over the object's
    object: *job
    set:
      metadata.annotations["traingate.dev/preemption"]: prevent
      spec.replicatedJobs[0].template.spec.template.metadata.annotations["traingate.dev/preemption"]: allow
    result:
      spec.replicatedJobs[0].template.spec.template.spec.tolerations: [{key: kubernetes.azure.com/scalesetpriority, operator: Equal, value: spot, effect: NoSchedule}]
      spec.replicatedJobs[0].template.spec.template.spec.affinity: null
  - name: a TrainJob gets an entry in runtimePatches
    object: *trainjob
    set:
      metadata.annotations["traingate.dev/preemption"]: allow
    result:
      spec.runtimePatches[0].manager: traingate.dev/preemption
      spec.runtimePatches[0].trainingRuntimeSpec.template.spec.replicatedJobs[0].template.spec.template.spec.tolerations: [{key: kubernetes.azure.com/scalesetpriority, operator: Equal, value: spot, effect: NoSchedule}]
  - name: an unknown mode is denied
    object: *job
    set:
      metadata.annotations["traingate.dev/preemption"]: spot
    findings:
      - rule: known-mode
        action: Deny
        field: metadata.annotations["traingate.dev/preemption"]
        message: >-
          unknown preemption mode "spot"; use one of: allow, constrain, prevent, none
  - name: so is one that is not allowed
    object: *job
    set:
      metadata.annotations["traingate.dev/preemption"]: allow
    config: {preemption: {providers: [aks], allowedModes: [prevent]}}
    findings:
      - rule: allowed-mode
        action: Deny
        field: metadata.annotations["traingate.dev/preemption"]
        message: >-
          preemption mode allow is not allowed here; remove the annotation, or use one of: prevent
  - name: and one against the runtime's
    object: *trainjob
    set:
      metadata.annotations["traingate.dev/preemption"]: allow
    context:
      - <<: *runtime
        metadata: {name: torch, annotations: {traingate.dev/preemption: prevent}}
    findings:
      - rule: runtime-mode
        action: Deny
        field: metadata.annotations["traingate.dev/preemption"]
        message: >-
          the runtime fixes the preemption mode to prevent, not allow; remove the annotation, or use another runtime
  - name: constrain with a selector for on-demand nodes can never run
    object: *job
    set:
      metadata.annotations["traingate.dev/preemption"]: constrain
      spec.replicatedJobs[0].template.spec.template.spec.nodeSelector: {kubernetes.azure.com/scalesetpriority: regular}
    findings:
      - rule: placement
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.nodeSelector
        message: >-
          job "workers" does not meet preemption mode constrain: no spot node can satisfy its nodeSelector; change that,
          or choose another mode
  - name: nodeName would bypass the mode
    object: *job
    set:
      metadata.annotations["traingate.dev/preemption"]: prevent
      spec.replicatedJobs[0].template.spec.template.spec.nodeName: gpu-7
    findings:
      - rule: placement
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.nodeName
        message: >-
          job "workers" does not meet preemption mode prevent: nodeName bypasses the scheduler; remove it
  - name: a mode without markers warns
    object: *job
    set:
      metadata.annotations["traingate.dev/preemption"]: constrain
    config: {}
    findings:
      - rule: no-markers
        action: Warn
        field: null
        message: >-
          the preemption mode has no effect, as traingate is not told which nodes are spot; set preemption.providers in
          its Config
  - name: a mode changed later has no effect
    object: *job
    set:
      metadata.annotations["traingate.dev/preemption"]: constrain
    oldObject: *job
    result:
      spec.replicatedJobs[0].template.spec.template.spec.affinity: null
    findings:
      - rule: changed-mode
        action: Warn
        field: null
        message: the preemption mode was changed after creation, which has no effect; create a new object to change it
