apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata:
  name: trainer-structure
spec:
  description: >-
    Denies what Trainer would refuse, or fail on later: a runtime whose labelled jobs lack the containers that Trainer
    fills in, a TrainJob whose runtime is missing, patches of jobs and containers that do not exist, reserved
    environment variables, and settings that the torch, MPI, Flux or Volcano plugin cannot work with. Warns of a
    deprecated runtime.
  kinds: [TrainJob, TrainingRuntime, ClusterTrainingRuntime]
  restatesCRDRules: true
  variables:
    - name: isJob
      expression: workload.kind == 'TrainJob'
    # Later, a runtime that was edited or deleted must not keep a TrainJob from being resumed.
    - name: isNewJob
      expression: variables.isJob && request.operation == 'CREATE'
    - name: hasRuntime
      expression: variables.isNewJob && workload.runtime != null
    - name: containerOfStep
      expression: >-
        {'trainer': 'node', 'dataset-initializer': 'dataset-initializer', 'model-initializer': 'model-initializer'}
    # Trainer checks the steps of a TrainingRuntime only when it is created, and a label switches the check off.
    - name: checksSteps
      expression: >-
        workload.isTemplate && (workload.kind == 'ClusterTrainingRuntime' || request.operation == 'CREATE') &&
        object.?metadata.?labels[?'trainer.kubeflow.org/webhook-validation'].orValue('') != 'disabled'
    - name: steps
      expression: "variables.checksSteps ? workload.stepJobs.filter(job, job.step in variables.containerOfStep) : []"
    - name: isDeprecatedRuntime
      expression: >-
        workload.kind == 'ClusterTrainingRuntime' && request.operation == 'CREATE' &&
        object.?metadata.?labels[?'trainer.kubeflow.org/support'].orValue('') == 'deprecated'
    - name: usesDeprecatedRuntime
      expression: >-
        variables.isJob && object.spec.runtimeRef.?kind.orValue('') != 'TrainingRuntime' &&
        workload.runtime.?metadata.?labels[?'trainer.kubeflow.org/support'].orValue('') == 'deprecated'
    - name: initializers
      expression: workload.initializers.filter(initializer, variables.hasRuntime)
    # The containers whose variables come from the TrainJob, and the field of its spec that has them.
    - name: fieldOfContainer
      expression: >-
        {'node': 'trainer', 'dataset-initializer': 'initializer.dataset', 'model-initializer': 'initializer.model'}
    - name: mlPolicy
      expression: "variables.hasRuntime ? workload.runtime.?spec.?mlPolicy.orValue({}) : {}"
    - name: reserved
      expression: >-
        (has(variables.mlPolicy.torch) ?
          ['PET_NNODES', 'PET_NPROC_PER_NODE', 'PET_NODE_RANK', 'PET_MASTER_ADDR', 'PET_MASTER_PORT'] : []) +
        (has(variables.mlPolicy.xgboost) ?
          ['DMLC_TRACKER_URI', 'DMLC_TRACKER_PORT', 'DMLC_TASK_ID', 'DMLC_NUM_WORKER'] : []) +
        (has(variables.mlPolicy.mpi) ?
          ['OMPI_MCA_orte_default_hostfile', 'OMPI_MCA_plm_rsh_args', 'OMPI_MCA_orte_keep_fqdn_hostnames',
           'OMPI_MCA_orte_set_default_slots'] : [])
    - name: trainer
      expression: object.?spec.?trainer.orValue({})
    - name: isTorchtune
      expression: has(variables.mlPolicy.torch) && workload.torchtune != null
    - name: usesQlora
      expression: variables.isTorchtune && workload.torchtune.usesQlora
    # Each template overrides those before it, so the last queue counts.
    - name: jobSetTemplates
      expression: "[workload.runtime.spec.?template.orValue({})] + workload.patches.map(patch, patch.template)"
    - name: volcanoQueues
      expression: >-
        variables.jobSetTemplates.map(template, template.?metadata.?annotations[?'scheduling.volcano.sh/queue-name'])
          .filter(queue, queue.hasValue()).map(queue, queue.value())
  validations:
    - name: step-replicas
      forEach: variables.steps
      expression: item.spec.replicas == 1
      fieldPath: item.path + '.replicas'
      messageExpression: "'the %s job must have exactly 1 replica; set numNodes for more pods'.format([item.step])"
    - name: step-container
      forEach: variables.steps
      expression: >-
        item.pod.spec.?containers.orValue([]).exists(container, container.name == variables.containerOfStep[item.step])
      fieldPath: item.pod.path + '.spec.containers'
      messageExpression: >-
        'the %s job needs a container named "%s"; rename or add one'
          .format([item.step, variables.containerOfStep[item.step]])
    - name: deprecated
      expression: "!variables.isDeprecatedRuntime && !variables.usesDeprecatedRuntime"
      action: Warn
      fieldPath: "variables.isJob ? 'spec.runtimeRef' : 'metadata.labels[\"trainer.kubeflow.org/support\"]'"
      message: the ClusterTrainingRuntime is deprecated and will be removed; move to a supported one
    - name: name
      expression: "!variables.isNewJob || !format.dns1035Label().validate(workload.name).hasValue()"
      fieldPath: "'metadata.name'"
      messageExpression: "'the name of a TrainJob ' + format.dns1035Label().validate(workload.name).value()[0]"
    - name: runtime-exists
      expression: "!variables.isNewJob || workload.runtime != null"
      fieldPath: "'spec.runtimeRef'"
      messageExpression: >-
        '%s "%s" does not exist%s; create it first, or fix the name, kind and apiGroup'.format([
          object.spec.runtimeRef.?kind.orValue('ClusterTrainingRuntime'), object.spec.runtimeRef.name,
          object.spec.runtimeRef.?kind.orValue('') == 'TrainingRuntime' ? ' in namespace ' + request.namespace : ''])
      message: there is no such runtime; set runtimeRef.name
    # An initializer's job and its container have the same name.
    - name: initializer
      forEach: variables.initializers
      expression: workload.containers.exists(container, container.job == item.job && container.name == item.job)
      messageExpression: >-
        'the runtime has no job and container named "%s"; remove this, or use a runtime that has them'
          .format([item.job])
    - name: initializer-mount
      forEach: variables.initializers
      expression: >-
        workload.containers.filter(container, container.job == item.job && container.name == item.job)
          .all(container, container.spec.?volumeMounts.orValue([]).exists(mount, mount.name == 'initializer'))
      messageExpression: >-
        'container "%s" needs a volume mount named "initializer"; add one to the runtime or in a patch'
          .format([item.job])
    - name: manager
      forEach: workload.patches
      expression: >-
        item.name.matches("^[^/]+/[A-Za-z0-9/\\-._~%!$&'()*+,;=:]+$") &&
        !format.dns1123Subdomain().validate(item.name.find('^[^/]*')).hasValue()
      fieldPath: item.path + '.manager'
      message: a manager is a domain and a path; use one such as example.com/my-team
    - name: patched-env
      forEach: >-
        workload.patchedContainers.filter(container,
          container.list == 'containers' && container.name in variables.fieldOfContainer)
      expression: size(item.spec.?env.orValue([])) == 0
      fieldPath: item.path + '.env'
      messageExpression: >-
        'a patch cannot set env on container "%s"; use spec.%s.env'
          .format([item.name, variables.fieldOfContainer[item.name]])
    - name: patch-target
      forEach: workload.patchTargets
      expression: item.exists
      messageExpression: >-
        'the runtime has no "%s" among its %s; fix the name, or remove this patch'.format([item.name, item.list])
    - name: reserved-env
      forEach: "variables.isNewJob ? workload.trainerEnv : []"
      expression: "!(item.name in variables.reserved)"
      fieldPath: item.path + '.name'
      messageExpression: "'Trainer sets %s itself for this runtime; remove it'.format([item.name])"
    - name: mpi-jobs
      expression: >-
        !variables.isNewJob || variables.trainer.?numNodes.orValue(1) < 2 ||
        !variables.mlPolicy.?mpi.?runLauncherAsNode.orValue(false) ||
        ('launcher' in workload.jobsByName && 'node' in workload.jobsByName)
      fieldPath: "'spec.trainer.numNodes'"
      message: with runLauncherAsNode, more than one node needs jobs "launcher" and "node" in the runtime; use 1 node
    - name: env-injection
      forEach: "variables.hasRuntime ? workload.envInjectionTargets : []"
      expression: item.exists
      fieldPath: "'spec.runtimeRef'"
      messageExpression: >-
        'the runtime has no container "%s" in job "%s", which its envInjection names; fix the runtime'
          .format([item.name, item.job])
    - name: torchtune-model
      expression: >-
        !variables.isTorchtune ||
        workload.torchtune.model in ['llama3_2/1B', 'llama3_2/3B', 'llama3_3/70B', 'qwen2_5/1.5B']
      fieldPath: "'spec.runtimeRef.name'"
      message: >-
        the command "tune run" takes its model from the runtime's name; use a runtime named torchtune-llama3.2-1b,
        torchtune-llama3.2-3b, torchtune-llama3.3-70b or torchtune-qwen2.5-1.5b
    - name: torchtune-nodes
      expression: >-
        !variables.isTorchtune || variables.trainer.?numNodes.orValue(1) <= 1 ||
        (workload.torchtune.model == 'llama3_3/70B' && !workload.torchtune.usesLora && !workload.torchtune.usesQlora)
      fieldPath: "'spec.trainer.numNodes'"
      message: torchtune can use several nodes only for a full fine-tuning of llama3.3-70b, without LoRA; use 1 node
    - name: torchtune-qlora-model
      expression: "!variables.usesQlora || workload.torchtune.model != 'qwen2_5/1.5B'"
      fieldPath: "'spec.trainer.args'"
      message: torchtune has no QLoRA recipe for qwen2.5-1.5b; remove model.quantize_base, or use another model
    - name: torchtune-qlora-devices
      expression: >-
        !variables.usesQlora || !workload.torchtune.model.startsWith('llama3_2/') ||
        workload.gpusPerNode == 1 || variables.trainer.?numProcPerNode.orValue(0) == 1
      fieldPath: "'spec.trainer.resourcesPerNode'"
      message: QLoRA for llama3.2 runs on one device; ask for exactly 1 GPU, or set numProcPerNode to 1
    - name: torchtune-args
      forEach: "variables.isTorchtune ? workload.trainerArgs : []"
      expression: >-
        !(item.name in ['output_dir', 'tokenizer.path', 'tokenizer.merges_file', 'checkpointer.checkpoint_dir'])
      messageExpression: "'the runtime sets %s for torchtune; remove it'.format([item.name])"
    # Trainer's webhook lets this through, and its controller then crashes on the TrainJob.
    - name: flux-nodes
      expression: "!has(variables.mlPolicy.flux) || has(variables.trainer.numNodes)"
      fieldPath: "'spec.trainer.numNodes'"
      message: Trainer cannot start a Flux job that leaves out numNodes, even if the runtime has it; set it
    - name: flux-processes
      expression: "!has(variables.mlPolicy.flux) || variables.trainer.?numProcPerNode.orValue(1) >= 1"
      fieldPath: "'spec.trainer.numProcPerNode'"
      message: Flux needs a process on each node; use 1 or more
    # `workload.jobs` has Trainer's installer in it already, so this rule reads the runtime itself.
    - name: flux-installer
      forEach: >-
        has(variables.mlPolicy.flux) ?
          workload.runtime.spec.?template.?spec.?replicatedJobs.orValue([]).filter(job, job.name == 'node') : []
      expression: >-
        item.?template.?spec.?template.?spec.?initContainers.orValue([])
          .all(container, container.name != 'flux-installer')
      fieldPath: "'spec.runtimeRef'"
      message: Trainer adds an init container named "flux-installer" to the job "node"; rename the one that it has
    - name: volcano-queue
      expression: >-
        !variables.hasRuntime || !workload.runtime.?spec.?podGroupPolicy.?volcano.hasValue() ||
        variables.volcanoQueues.last() != optional.of('')
      fieldPath: "'spec.runtimeRef'"
      message: >-
        the annotation scheduling.volcano.sh/queue-name is empty in the runtime's template or in a patch; name a queue,
        or remove it
