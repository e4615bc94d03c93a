apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata:
  name: trainer-structure
spec:
  description: >-
    What Trainer would refuse, or fail on later: a runtime whose labelled jobs lack the containers that Trainer fills
    in, a TrainJob whose runtime is missing or deprecated, patches of jobs and containers that do not exist, and
    reserved environment variables.
  kinds: [TrainJob, TrainingRuntime, ClusterTrainingRuntime]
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
    - name: steps
      expression: >-
        variables.isJob ? [] : workload.jobs.map(job, {'name': job.name, 'spec': job.spec, 'path': job.path,
          'step': job.spec.template.?metadata.?labels[?'trainer.kubeflow.org/trainjob-ancestor-step'].orValue('')})
          .filter(job, job.step in variables.containerOfStep)
    - name: initializers
      expression: >-
        variables.isNewJob ? ['dataset', 'model'].filter(step, object.spec.?initializer[?step].hasValue()) : []
    - name: patches
      expression: >-
        !variables.isJob ? [] : object.spec.?runtimePatches.orValue([]).transformList(i, patch,
          {'name': patch.?manager.orValue(''), 'spec': patch, 'path': 'spec.runtimePatches[%d]'.format([i])})
    - name: mlPolicy
      expression: "variables.hasRuntime ? workload.runtime.?spec.?mlPolicy.orValue({}) : {}"
    - name: reserved
      expression: >-
        (has(variables.mlPolicy.torch) ?
          ['PET_NNODES', 'PET_NPROC_PER_NODE', 'PET_NODE_RANK', 'PET_MASTER_ADDR', 'PET_MASTER_PORT'] : []) +
        (has(variables.mlPolicy.xgboost) ?
          ['DMLC_TRACKER_URI', 'DMLC_TRACKER_PORT', 'DMLC_TASK_ID', 'DMLC_NUM_WORKER'] : []) +
        (has(variables.mlPolicy.mpi) ?
          ['orte_default_hostfile', 'plm_rsh_args', 'orte_keep_fqdn_hostnames', 'orte_set_default_slots']
            .map(name, 'OMPI_MCA_' + name) : [])
  validations:
    # Trainer checks these two on a TrainingRuntime only when it is created.
    - name: step-replicas
      forEach: &checkedSteps >-
        workload.kind == 'TrainingRuntime' && request.operation == 'UPDATE' ? [] : variables.steps
      expression: item.spec.replicas == 1
      fieldPath: item.path + '.replicas'
      messageExpression: "'the %s job must have exactly 1 replica; set numNodes for more pods'.format([item.step])"
    - name: step-container
      forEach: *checkedSteps
      expression: >-
        item.spec.template.spec.template.spec.?containers.orValue([])
          .exists(c, c.name == variables.containerOfStep[item.step])
      fieldPath: item.path + '.template.spec.template.spec.containers'
      messageExpression: >-
        'the %s job needs a container named "%s"; rename or add one'
          .format([item.step, variables.containerOfStep[item.step]])
    - name: deprecated
      expression: >-
        (variables.isJob ?
          (object.spec.runtimeRef.?kind.orValue('') == 'TrainingRuntime' ? null : workload.runtime) :
          (workload.kind == 'ClusterTrainingRuntime' && request.operation == 'CREATE' ? object : null))
        .?metadata.?labels[?'trainer.kubeflow.org/support'].orValue('') != 'deprecated'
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
    - name: initializer
      forEach: variables.initializers.filter(step, variables.hasRuntime)
      expression: workload.containers.exists(c, c.job == item + '-initializer' && c.name == c.job)
      fieldPath: "'spec.initializer.' + item"
      messageExpression: >-
        'the runtime has no job and container named "%s-initializer"; remove this, or use a runtime that has'
          .format([item])
    - name: initializer-mount
      forEach: variables.initializers.filter(step, variables.hasRuntime)
      expression: >-
        workload.containers.all(c, c.job != item + '-initializer' || c.name != c.job ||
          c.spec.?volumeMounts.orValue([]).exists(mount, mount.name == 'initializer'))
      fieldPath: "'spec.initializer.' + item"
      messageExpression: >-
        'container "%s-initializer" needs a volume mount named "initializer"; add one to the runtime or in a patch'
          .format([item])
    - name: manager
      forEach: variables.patches
      expression: >-
        item.name.matches("^[^/]+/[A-Za-z0-9/\\-._~%!$&'()*+,;=:]+$") &&
        !format.dns1123Subdomain().validate(item.name.split('/')[0]).hasValue()
      fieldPath: item.path + '.manager'
      message: a manager is a domain and a path; use one such as example.com/my-team
    - name: patched-env
      forEach: >-
        variables.patches.map(patch, patch.spec.?trainingRuntimeSpec.?template.?spec.?replicatedJobs.orValue([])
          .transformList(i, job, job.?template.?spec.?template.?spec.?containers.orValue([]).transformList(j, c,
            size(c.?env.orValue([])) > 0 && c.name in ['node', 'dataset-initializer', 'model-initializer'],
            {'job': job.name, 'name': c.name, 'path':
              '%s.trainingRuntimeSpec.template.spec.replicatedJobs[%d].template.spec.template.spec.containers[%d].env'
                .format([patch.path, i, j])}))).flatten(2)
      expression: "false"
      messageExpression: >-
        'a patch cannot set env on container "%s"; use spec.%s.env'.format([item.name,
          item.name == 'node' ? 'trainer' : 'initializer.' + item.name.split('-')[0]])
    - name: patch-target
      forEach: workload.unknownTargets
      expression: "false"
      messageExpression: >-
        'the runtime has no "%s" among its %s; fix the name, or remove this patch'.format([item.name, item.list])
    - name: reserved-env
      forEach: >-
        !variables.isNewJob ? [] : object.spec.?trainer.?env.orValue([]).transformList(i, variable,
          {'name': variable.name, 'path': 'spec.trainer.env[%d].name'.format([i])})
      expression: "!(item.name in variables.reserved)"
      messageExpression: "'Trainer sets %s itself for this runtime; remove it'.format([item.name])"
    - name: mpi-jobs
      expression: >-
        !variables.isNewJob || object.spec.?trainer.?numNodes.orValue(1) < 2 ||
        !variables.mlPolicy.?mpi.?runLauncherAsNode.orValue(false) ||
        sets.contains(workload.jobs.map(job, job.name), ['launcher', 'node'])
      fieldPath: "'spec.trainer.numNodes'"
      message: with runLauncherAsNode, more than one node needs jobs "launcher" and "node" in the runtime; use 1 node
