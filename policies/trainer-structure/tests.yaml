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
context: [*runtime]
cases:
  - name: a sound runtime
    object: *runtime
  - name: a sound TrainJob
    object: *trainjob
    set:
      spec.runtimePatches:
        - manager: example.com/me
          trainingRuntimeSpec:
            template:
              spec:
                replicatedJobs:
                  - name: node
                    template: {spec: {template: {spec: {nodeSelector: {zone: a}}}}}
  - name: the trainer job has one replica and a container named node
    object: *runtime
    set:
      spec.template.spec.replicatedJobs[0].replicas: 2
      spec.template.spec.replicatedJobs[0].template.spec.template.spec.containers[0].name: main
    findings:
      - rule: step-replicas
        action: Deny
        field: spec.template.spec.replicatedJobs[0].replicas
        message: the trainer job must have exactly 1 replica; set numNodes for more pods
      - rule: step-container
        action: Deny
        field: spec.template.spec.replicatedJobs[0].template.spec.template.spec.containers
        message: the trainer job needs a container named "node"; rename or add one
  - name: a deprecated runtime warns
    object: *runtime
    set:
      metadata.labels["trainer.kubeflow.org/support"]: deprecated
    findings:
      - rule: deprecated
        action: Warn
        field: metadata.labels["trainer.kubeflow.org/support"]
        message: the ClusterTrainingRuntime is deprecated and will be removed; move to a supported one
  - name: so does a TrainJob that uses one
    object: *trainjob
    context:
      - <<: *runtime
        metadata: {name: torch, labels: {trainer.kubeflow.org/support: deprecated}}
    findings:
      - rule: deprecated
        action: Warn
        field: spec.runtimeRef
        message: the ClusterTrainingRuntime is deprecated and will be removed; move to a supported one
  - name: a TrainJob's name is a DNS label
    object: *trainjob
    set:
      metadata.name: llama3.2
    findings:
      - rule: name
        action: Deny
        field: metadata.name
        message: >-
          the name of a TrainJob must be lower-case letters, digits and '-', start with a letter, and not end with '-'
  - name: its runtime must exist
    object: *trainjob
    set:
      spec.runtimeRef.name: jax
    unchecked: true
    findings:
      - rule: runtime-exists
        action: Deny
        field: spec.runtimeRef
        message: ClusterTrainingRuntime "jax" does not exist; create it first, or fix the name, kind and apiGroup
  - name: but may be gone when it resumes
    object: *trainjob
    set:
      spec.runtimeRef.name: jax
    oldObject: *trainjob
    setOld:
      spec.runtimeRef.name: jax
      spec.suspend: true
    unchecked: true
  - name: an initializer needs its job
    object: *trainjob
    set:
      spec.initializer.model.storageUri: hf://a/b
    findings:
      - rule: initializer
        action: Deny
        field: spec.initializer.model
        message: >-
          the runtime has no job and container named "model-initializer"; remove this, or use a runtime that has them
  - name: and its volume
    object: *trainjob
    set:
      spec.initializer.model.storageUri: hf://a/b
    context:
      - <<: *runtime
        spec:
          template:
            spec:
              replicatedJobs:
                - name: model-initializer
                  template: {spec: {template: {spec: {containers: [{name: model-initializer}]}}}}
    findings:
      - rule: initializer-mount
        action: Deny
        field: spec.initializer.model
        message: >-
          container "model-initializer" needs a volume mount named "initializer"; add one to the runtime or in a patch
  - name: a patch needs a proper manager, and cannot set env on node
    object: *trainjob
    set:
      spec.runtimePatches:
        - manager: me
          trainingRuntimeSpec:
            template:
              spec:
                replicatedJobs:
                  - name: node
                    template: {spec: {template: {spec: {containers: [{name: node, env: [{name: A}]}]}}}}
    findings:
      - rule: manager
        action: Deny
        field: spec.runtimePatches[0].manager
        message: a manager is a domain and a path; use one such as example.com/my-team
      - rule: patched-env
        action: Deny
        field: spec.runtimePatches[0].trainingRuntimeSpec.template.spec.replicatedJobs[0].template.spec.template.spec.containers[0].env
        message: a patch cannot set env on container "node"; use spec.trainer.env
  - name: a patch names a job that exists
    object: *trainjob
    set:
      spec.runtimePatches:
        - manager: example.com/me
          trainingRuntimeSpec:
            template:
              spec:
                replicatedJobs:
                  - name: worker
                    template: {spec: {template: {spec: {}}}}
    findings:
      - rule: patch-target
        action: Deny
        field: spec.runtimePatches[0].trainingRuntimeSpec.template.spec.replicatedJobs[0]
        message: the runtime has no "worker" among its replicatedJobs; fix the name, or remove this patch
  - name: Torch's variables are reserved, but not MPI's
    object: *trainjob
    set:
      spec.trainer.env: [{name: OMPI_MCA_plm_rsh_args}, {name: PET_NNODES}]
    findings:
      - rule: reserved-env
        action: Deny
        field: spec.trainer.env[1].name
        message: Trainer sets PET_NNODES itself for this runtime; remove it
  - name: MPI on several nodes needs a launcher
    object: *trainjob
    set:
      spec.trainer.numNodes: 2
    context:
      - <<: *runtime
        spec:
          mlPolicy: {mpi: {runLauncherAsNode: true}}
          template: {spec: {replicatedJobs: [{name: node}]}}
    findings:
      - rule: mpi-jobs
        action: Deny
        field: spec.trainer.numNodes
        message: with runLauncherAsNode, more than one node needs jobs "launcher" and "node" in the runtime; use 1 node
  - name: a label switches off the checks of a runtime's steps
    object: *runtime
    set:
      metadata.labels["trainer.kubeflow.org/webhook-validation"]: disabled
      spec.template.spec.replicatedJobs[0].replicas: 2
  - name: envInjection names containers that exist
    object: *trainjob
    context:
      - <<: *runtime
        spec:
          mlPolicy:
            torch: {envInjection: {targets: [{jobName: node, containerNames: [check, ghost]}]}}
          template:
            spec:
              replicatedJobs:
                - name: node
                  template: {spec: {template: {spec: {initContainers: [{name: check}]}}}}
    findings:
      - rule: env-injection
        action: Deny
        field: spec.runtimeRef
        message: the runtime has no container "ghost" in job "node", which its envInjection names; fix the runtime
  - name: torchtune needs a runtime that is named after a model
    object: *trainjob
    set:
      spec.trainer.command: [tune, run]
    findings:
      - {rule: torchtune-model, action: Deny, field: spec.runtimeRef.name}
  - name: a longer command is not torchtune's
    object: *trainjob
    set:
      spec.trainer: {command: [tune, run, mine], args: [output_dir=/x], numNodes: 2}
  - name: a small model trains on one node, and leaves its paths to the runtime
    object: &tune
      <<: *trainjob
      spec:
        runtimeRef: {name: torchtune-llama3.2-1b}
        trainer: {command: [tune, run]}
    set:
      spec.trainer.numNodes: 2
      spec.trainer.args: [epochs=1, tokenizer.path=/x]
    context: &torchtune
      - {<<: *runtime, metadata: {name: torchtune-llama3.3-70b}}
      - {<<: *runtime, metadata: {name: torchtune-qwen2.5-1.5b}}
      - <<: *runtime
        metadata: {name: torchtune-llama3.2-1b}
        spec:
          mlPolicy: {torch: {}}
          template:
            spec:
              replicatedJobs:
                - name: node
                  template:
                    spec: {template: {spec: {containers: [{name: node, resources: {limits: {nvidia.com/gpu: 1}}}]}}}
    findings:
      - {rule: torchtune-nodes, action: Deny, field: spec.trainer.numNodes}
      - rule: torchtune-args
        action: Deny
        field: spec.trainer.args[1]
        message: the runtime sets tokenizer.path for torchtune; remove it
  - name: the large model trains on several nodes
    object: *tune
    set:
      spec.runtimeRef.name: torchtune-llama3.3-70b
      spec.trainer.numNodes: 2
    context: *torchtune
  - name: but not with LoRA
    object: *tune
    set:
      spec.runtimeRef.name: torchtune-llama3.3-70b
      spec.trainer.numNodes: 2
      spec.trainer.args: ["model.lora_attn_modules=[q_proj]"]
    context: *torchtune
    findings:
      - {rule: torchtune-nodes, action: Deny, field: spec.trainer.numNodes}
  - name: there is no QLoRA for Qwen
    object: *tune
    set:
      spec.runtimeRef.name: torchtune-qwen2.5-1.5b
      spec.trainer.args: [model.quantize_base=True]
    context: *torchtune
    findings:
      - {rule: torchtune-qlora-model, action: Deny, field: spec.trainer.args}
  - name: with DoRA it is not QLoRA
    object: *tune
    set:
      spec.runtimeRef.name: torchtune-qwen2.5-1.5b
      spec.trainer.args: [model.quantize_base=True, model.use_dora=true]
    context: *torchtune
  - name: QLoRA on the runtime's one GPU
    object: *tune
    set:
      spec.trainer.args: [model.quantize_base=True]
    context: *torchtune
  - name: QLoRA on two GPUs
    object: *tune
    set:
      spec.trainer.args: [model.quantize_base=True]
      spec.trainer.resourcesPerNode.limits: {nvidia.com/gpu: 2}
    context: *torchtune
    findings:
      - {rule: torchtune-qlora-devices, action: Deny, field: spec.trainer.resourcesPerNode}
  - name: QLoRA on two GPUs with one process
    object: *tune
    set:
      spec.trainer.args: [model.quantize_base=True]
      spec.trainer.resourcesPerNode.limits: {nvidia.com/gpu: 2}
      spec.trainer.numProcPerNode: 1
    context: *torchtune
  - name: a sound Flux job
    object: *trainjob
    set:
      spec.trainer.numNodes: 2
    context:
      - <<: *runtime
        spec:
          mlPolicy: {flux: {}}
          template: {spec: {replicatedJobs: [{name: node}]}}
  - name: Flux needs numNodes, a process, and the name of its init container
    object: *trainjob
    set:
      spec.trainer.numProcPerNode: 0
    context:
      - <<: *runtime
        spec:
          mlPolicy: {numNodes: 1, flux: {}}
          template:
            spec:
              replicatedJobs:
                - name: node
                  template: {spec: {template: {spec: {initContainers: [{name: flux-installer}]}}}}
    findings:
      - {rule: flux-nodes, action: Deny, field: spec.trainer.numNodes}
      - {rule: flux-processes, action: Deny, field: spec.trainer.numProcPerNode}
      - {rule: flux-installer, action: Deny, field: spec.runtimeRef}
  - name: Volcano's queue is not empty
    object: *trainjob
    context: &volcano
      - <<: *runtime
        spec:
          podGroupPolicy: {volcano: {}}
          template: {metadata: {annotations: {scheduling.volcano.sh/queue-name: ""}}}
    findings:
      - {rule: volcano-queue, action: Deny, field: spec.runtimeRef}
  - name: a patch can name Volcano's queue
    object: *trainjob
    set:
      spec.runtimePatches:
        - manager: example.com/me
          trainingRuntimeSpec: {template: {metadata: {annotations: {scheduling.volcano.sh/queue-name: gpus}}}}
    context: *volcano
