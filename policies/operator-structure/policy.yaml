apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata:
  name: operator-structure
spec:
  description: >-
    Denies what the Training Operator, the MPI Operator, KubeRay and LeaderWorkerSet would refuse, and warns of what
    they would silently ignore. Some of them have no webhook, and would only leave the job without a status.
  kinds: ["*"]
  matchConditions:
    - name: has-an-operator
      expression: workload.group in ['kubeflow.org', 'ray.io', 'leaderworkerset.x-k8s.io'] && workload.isSubmitted
  variables:
    - {name: spec, expression: "object.?spec.orValue({})"}

    # Kubeflow's kinds. A list that has one item or none is how a rule is kept to its kinds.
    - {name: isMpiOperators, expression: "object.apiVersion == 'kubeflow.org/v2beta1'"}
    # For each: the map that holds its roles, the roles, the one that it must have, those with exactly one replica, and
    # the container that the operator configures.
    - name: kubeflow
      expression: >-
        workload.group != 'kubeflow.org' ? [] : [?{
          'PyTorchJob': {'field': 'pytorchReplicaSpecs', 'roles': ['Master', 'Worker'],
            'needs': has(variables.spec.elasticPolicy) ? ['Worker'] : [], 'single': ['Master'], 'container': 'pytorch'},
          'TFJob': {'field': 'tfReplicaSpecs', 'roles': ['Chief', 'Master', 'PS', 'Worker', 'Evaluator'],
            'needs': [], 'single': [], 'container': 'tensorflow'},
          'XGBoostJob': {'field': 'xgbReplicaSpecs', 'roles': ['Master', 'Worker'],
            'needs': ['Master'], 'single': ['Master'], 'container': 'xgboost'},
          'PaddleJob': {'field': 'paddleReplicaSpecs', 'roles': ['Master', 'Worker'],
            'needs': [], 'single': [], 'container': 'paddle'},
          'JAXJob': {'field': 'jaxReplicaSpecs', 'roles': ['Worker'], 'needs': [], 'single': [], 'container': 'jax'},
          'MPIJob': {'field': 'mpiReplicaSpecs', 'roles': ['Launcher', 'Worker'],
            'needs': ['Launcher'], 'single': ['Launcher'], 'container': ''}
        }[?workload.kind]]
    - {name: kind, expression: "variables.kubeflow[0]"}
    - {name: roleSpecs, expression: "variables.spec[?variables.kind.field].orValue({})"}
    - name: roles
      expression: >-
        size(variables.kubeflow) == 0 ? [] : variables.roleSpecs.map(role, {
          'name': role, 'spec': variables.roleSpecs[role], 'path': 'spec.%s.%s'.format([variables.kind.field, role])})
    # TFJob's operator takes any role, in any case, and the MPI Operator passes over one that it does not know.
    - {name: takesAnyRole, expression: "workload.kind == 'TFJob' || variables.isMpiOperators"}
    - name: unknownRoles
      expression: >-
        variables.roles.filter(role, !variables.kind.roles.exists(known,
          known == role.name || (workload.kind == 'TFJob' && known.lowerAscii() == role.name.lowerAscii())))
    - {name: elastic, expression: "workload.kind == 'PyTorchJob' ? [?variables.spec.?elasticPolicy] : []"}

    # Ray's kinds.
    - {name: rayJob, expression: "workload.kind == 'RayJob' ? [variables.spec] : []"}
    - {name: usesOtherCluster, expression: "size(variables.spec.?clusterSelector.orValue({})) > 0"}
    - {name: mode, expression: "variables.spec.?submissionMode.orValue('K8sJobMode')"}
    - {name: clusterPath, expression: "workload.kind == 'RayJob' ? 'spec.rayClusterSpec' : 'spec'"}
    - name: clusters
      expression: "workload.kind == 'RayCluster' ? [variables.spec] : variables.rayJob.map(job, job.?rayClusterSpec).unwrapOpt()"
    - {name: cluster, expression: "variables.clusters[?0].orValue({})"}
    - {name: isAutoscaling, expression: "variables.cluster.?enableInTreeAutoscaling.orValue(false)"}
    - name: heads
      expression: >-
        [?variables.cluster.?headGroupSpec].map(head, {'spec': head, 'path': variables.clusterPath + '.headGroupSpec'})
    - name: workerGroups
      expression: >-
        variables.cluster.?workerGroupSpecs.orValue([]).transformList(index, group, {
          'name': group.?groupName.orValue(''), 'index': index, 'spec': group,
          'path': '%s.workerGroupSpecs[%d]'.format([variables.clusterPath, index])})
    - {name: groupNames, expression: "variables.workerGroups.map(group, group.name)"}
    - {name: groups, expression: "variables.heads + variables.workerGroups"}
    - {name: headEnv, expression: "variables.cluster.?headGroupSpec.?template.?spec.?containers[?0].?env.orValue([])"}
    - {name: headVariables, expression: "variables.headEnv.map(variable, variable.?name.orValue(''))"}
    - {name: headParams, expression: "variables.cluster.?headGroupSpec.?rayStartParams.orValue({})"}
    - {name: isAutoscalerV2, expression: "variables.cluster.?autoscalerOptions.?version.orValue('') == 'v2'"}
    - name: asksForV2ByVariable
      expression: >-
        variables.headEnv.exists(variable,
          variable.?name.orValue('') == 'RAY_ENABLE_AUTOSCALER_V2' && variable.?value.orValue('') in ['1', 'true'])
    - {name: annotations, expression: "object.?metadata.?annotations.orValue({})"}
    - {name: isQueued, expression: "workload.queueLabels.exists(label, label.name != '')"}

    # LeaderWorkerSet.
    - {name: leaderWorkerSet, expression: "workload.kind == 'LeaderWorkerSet' ? [variables.spec] : []"}
    - {name: size, expression: "variables.spec.?leaderWorkerTemplate.?size.orValue(1)"}
    - {name: subGroups, expression: "variables.leaderWorkerSet.map(set, set.?leaderWorkerTemplate.?subGroupPolicy).unwrapOpt()"}

    # The longest name that the operator makes, and the most characters that it may have.
    - name: longestName
      expression: >-
        workload.kind == 'RayJob' ? {'text': workload.name, 'limit': 47} :
        workload.kind == 'RayCluster' ? {'text': workload.name, 'limit': 53} :
        variables.isMpiOperators ? {'limit': 63, 'text': '%s-worker-%d'.format(
          [workload.name, [workload.podsByJob.?worker.?count.orValue(1), 1].max() - 1])} :
        workload.group == 'kubeflow.org' && workload.kind != 'MPIJob' ? {'limit': 63, 'text': ([workload.name] +
          workload.pods.filter(pod, pod.count > 0).map(pod, '%s-%s-%d'.format([workload.name, pod.job, pod.count - 1])))
            .sortBy(name, -size(name))[0]} :
        {'text': workload.name, 'limit': 63}
  validations:
    - name: name-length
      expression: size(variables.longestName.text) <= variables.longestName.limit
      fieldPath: "'metadata.name'"
      messageExpression: >-
        'the operator needs the name "%s" to have at most %d characters; cut %d from the name'.format([
          variables.longestName.text, variables.longestName.limit,
          size(variables.longestName.text) - variables.longestName.limit])
    # The Training Operator makes no Service for its MPIJob.
    - name: name-syntax
      expression: >-
        workload.name.matches('^([a-z]([-a-z0-9]*[a-z0-9])?)?$') || (workload.kind == 'MPIJob' && !variables.isMpiOperators)
      fieldPath: "'metadata.name'"
      message: Services are named after it, so use only lower-case letters, digits and '-', and start with a letter

    - name: roles
      forEach: variables.kubeflow
      expression: size(variables.roleSpecs) > 0
      fieldPath: >-
        'spec.' + variables.spec.filter(field, field.lowerAscii().contains('replicaspec'))[?0].orValue(item.field)
      messageExpression: >-
        'the operator looks for the pods in spec.%s, and finds none; put them there, in a map with a role such as Worker'
          .format([item.field])
    - name: role-name
      forEach: "variables.takesAnyRole ? [] : variables.unknownRoles"
      expression: "false"
      messageExpression: "'a %s has no role \"%s\"; use %s'.format([workload.kind, item.name, variables.kind.roles.join(' or ')])"
    - name: role-unknown
      forEach: "variables.takesAnyRole ? variables.unknownRoles : []"
      expression: "false"
      action: Warn
      messageExpression: >-
        '%s "%s"; use %s'.format([
          variables.isMpiOperators ? 'the operator makes no pods for the role' : 'TensorFlow has no role',
          item.name, variables.kind.roles.join(' or ')])
    - name: role-missing
      forEach: "size(variables.roles) == 0 ? [] : variables.kind.needs"
      expression: item in variables.roleSpecs
      fieldPath: "'spec.' + variables.kind.field"
      messageExpression: "'the operator refuses this %s without the role %s; add it'.format([workload.kind, item])"
    - name: one-chief
      forEach: "workload.kind == 'TFJob' ? variables.roles.filter(role, role.name == 'Master') : []"
      expression: "!('Chief' in variables.roleSpecs)"
      message: a TFJob cannot have both a Chief and a Master; remove one
    # Only MPI's operators fill in a missing count before they validate it.
    - name: one-replica
      forEach: variables.roles.filter(role, role.name in variables.kind.single)
      expression: "item.spec.?replicas.orValue(workload.kind == 'MPIJob' ? 1 : 0) == 1"
      fieldPath: item.path + '.replicas'
      messageExpression: "'the operator takes exactly one %s; set replicas to 1'.format([item.name])"
    - name: some-workers
      forEach: >-
        workload.kind == 'PyTorchJob' || variables.isMpiOperators ? variables.roles.filter(role, role.name == 'Worker') : []
      expression: "item.spec.?replicas.orValue(variables.isMpiOperators ? 0 : 1) >= 1"
      fieldPath: item.path + '.replicas'
      message: the operator refuses a Worker role with no replicas; set replicas to 1 or more, or remove the role
    - name: container
      forEach: variables.roles.filter(role, variables.kind.container != '')
      expression: >-
        item.spec.?template.?spec.?containers.orValue([]).exists(each, each.?name.orValue('') == variables.kind.container)
      fieldPath: item.path + '.template.spec.containers[0].name'
      messageExpression: >-
        'the operator needs a container named "%s" in each role; rename the one that trains'.format([variables.kind.container])
    - name: restart-policy
      forEach: "variables.isMpiOperators ? variables.roles.filter(role, role.name in variables.kind.roles) : []"
      expression: item.spec.?restartPolicy.orValue('') in ['', 'Never', 'OnFailure']
      fieldPath: item.path + '.restartPolicy'
      message: the MPI Operator takes only Never and OnFailure; use one of them
    - name: restart-policy-ignored
      forEach: variables.roles.filter(role, role.spec.?template.?spec.?restartPolicy.orValue('') != '')
      expression: >-
        item.spec.template.spec.restartPolicy == item.spec.?restartPolicy.orValue(
          workload.kind in ['PyTorchJob', 'PaddleJob'] || (variables.isMpiOperators && item.name == 'Launcher') ?
            'OnFailure' : 'Never').replace('ExitCode', 'Never')
      action: Warn
      fieldPath: item.path + '.template.spec.restartPolicy'
      message: the operator replaces this with the role's own restartPolicy; move it up, beside `template`
    - name: run-policy
      forEach: >-
        variables.isMpiOperators ? [
          {'name': 'cleanPodPolicy', 'choices': ['None', 'Running', 'All']},
          {'name': 'managedBy', 'choices': ['kubeflow.org/mpi-operator', 'kueue.x-k8s.io/multikueue']}] :
        variables.kubeflow.filter(kind, !(workload.kind in ['MPIJob', 'JAXJob'])).map(kind,
          {'name': 'managedBy', 'choices': ['kubeflow.org/training-operator', 'kueue.x-k8s.io/multikueue']})
      expression: variables.spec.?runPolicy[?item.name].orValue(item.choices[0]) in item.choices
      fieldPath: "'spec.runPolicy.' + item.name"
      messageExpression: "'the operator refuses this value; use one of: ' + item.choices.join(', ')"
    - name: processes-twice
      forEach: variables.elastic
      expression: "!has(item.nProcPerNode) || !has(variables.spec.nprocPerNode)"
      fieldPath: "'spec.elasticPolicy.nProcPerNode'"
      message: this and spec.nprocPerNode exclude each other; remove this one
    - name: elastic-range
      forEach: variables.elastic.filter(policy, has(policy.minReplicas) && has(policy.maxReplicas))
      expression: item.minReplicas <= item.maxReplicas
      action: Warn
      fieldPath: "'spec.elasticPolicy.minReplicas'"
      message: torchrun refuses a minReplicas above maxReplicas; lower it

    - name: group-name-repeated
      forEach: variables.workerGroups
      expression: variables.groupNames.indexOf(item.name) == item.index
      fieldPath: item.path + '.groupName'
      messageExpression: >-
        'two worker groups are named "%s", so KubeRay would delete the pods of each as those of the other; rename one'
          .format([item.name])
    - name: group-name
      forEach: variables.workerGroups
      expression: item.name.matches('^[A-Za-z0-9]([-.A-Za-z0-9]{0,61}[A-Za-z0-9])?$')
      action: Warn
      fieldPath: item.path + '.groupName'
      message: pods are named and labelled after it, so use at most 63 letters, digits and inner '-'
    - name: group-bounds
      forEach: variables.workerGroups
      expression: >-
        0 <= item.spec.?minReplicas.orValue(0) && item.spec.?minReplicas.orValue(0) <= item.spec.?maxReplicas.orValue(2147483647)
      fieldPath: item.path + '.minReplicas'
      message: KubeRay needs minReplicas to lie between 0 and maxReplicas; change one of them
    - name: group-replicas
      forEach: variables.workerGroups.filter(group, has(group.spec.replicas) && has(group.spec.maxReplicas))
      expression: item.spec.replicas <= item.spec.maxReplicas
      action: Warn
      fieldPath: item.path + '.replicas'
      messageExpression: >-
        'KubeRay runs only %d of these %d replicas; raise maxReplicas'.format([item.spec.maxReplicas, item.spec.replicas])
    - name: group-suspended
      forEach: "variables.isAutoscaling ? variables.workerGroups : []"
      expression: "!item.spec.?suspend.orValue(false)"
      fieldPath: item.path + '.suspend'
      message: KubeRay cannot suspend a group of a cluster that autoscales; set its maxReplicas to 0 instead
    - name: group-resources
      forEach: variables.groups.filter(group, size(group.spec.?resources.orValue({})) > 0)
      expression: >-
        ['num-cpus', 'num-gpus', 'memory', 'resources'].all(param, item.spec.?rayStartParams[?param].orValue('') == '')
      fieldPath: item.path + '.resources'
      message: KubeRay refuses a group that sets Ray's resources both here and in rayStartParams; keep one of them
    - name: group-labels
      forEach: variables.groups
      expression: "!item.spec.?rayStartParams.?labels.hasValue()"
      fieldPath: item.path + '.rayStartParams.labels'
      message: KubeRay refuses this parameter; move the labels to the group's own `labels`
    # A flavor or a compute class may supply the two labels.
    - name: tpu-selectors
      forEach: >-
        !variables.isAutoscaling || variables.isQueued ? [] : variables.workerGroups.filter(group,
          group.spec.?template.?spec.?containers[?0].?resources.?limits[?'google.com/tpu'].hasValue())
      expression: >-
        [item.spec.template.spec.?nodeSelector.orValue({})].all(selector, 'cloud.google.com/compute-class' in selector ||
          ('cloud.google.com/gke-tpu-accelerator' in selector && 'cloud.google.com/gke-tpu-topology' in selector))
      action: Warn
      fieldPath: item.path + '.template.spec.nodeSelector'
      message: >-
        Ray's autoscaler fails on a TPU group that does not say which TPUs it has; select
        cloud.google.com/gke-tpu-accelerator and cloud.google.com/gke-tpu-topology
    - name: autoscaler-version
      forEach: variables.clusters.filter(cluster, 'RAY_ENABLE_AUTOSCALER_V2' in variables.headVariables)
      expression: "variables.isAutoscaling ? !item.?autoscalerOptions.?version.hasValue() : !variables.asksForV2ByVariable"
      fieldPath: variables.clusterPath + '.headGroupSpec.template.spec.containers[0].env'
      messageExpression: >-
        'KubeRay refuses RAY_ENABLE_AUTOSCALER_V2 %s; remove the variable'.format(
          [variables.isAutoscaling ? 'beside autoscalerOptions.version' : 'without enableInTreeAutoscaling'])
    - name: idle-timeout
      forEach: variables.workerGroups.filter(group, has(group.spec.idleTimeoutSeconds))
      expression: variables.isAutoscalerV2 || variables.asksForV2ByVariable
      fieldPath: item.path + '.idleTimeoutSeconds'
      message: only autoscaler v2 has a timeout for each group; set autoscalerOptions.version to v2, or remove this
    - name: ray-restart-policy
      forEach: >-
        variables.isAutoscaling && variables.isAutoscalerV2 ? variables.groups :
          variables.mode == 'SidecarMode' ? variables.heads : []
      expression: item.spec.?template.?spec.?restartPolicy.orValue('') in ['', 'Never']
      fieldPath: item.path + '.template.spec.restartPolicy'
      message: with autoscaler v2 or in SidecarMode, KubeRay takes only Never; remove this
    - name: fault-tolerance
      forEach: >-
        !has(variables.cluster.gcsFaultToleranceOptions) ? [] :
          ['ray.io/ft-enabled', 'ray.io/external-storage-namespace'].filter(key, variables.annotations[?key].orValue('') != '') +
          ['REDIS_PASSWORD', 'RAY_REDIS_ADDRESS'].filter(name, name in variables.headVariables) +
          ['redis-password'].filter(param, variables.headParams[?param].orValue('') != '')
      expression: "false"
      fieldPath: variables.clusterPath + '.gcsFaultToleranceOptions'
      messageExpression: "'KubeRay refuses these options beside %s; remove that, and set it here'.format([item])"
    - name: redis
      forEach: variables.heads
      expression: >-
        !('REDIS_USERNAME' in variables.headVariables) && variables.headParams[?'redis-username'].orValue('') == '' &&
        (!('RAY_REDIS_ADDRESS' in variables.headVariables) || has(variables.cluster.gcsFaultToleranceOptions) ||
          variables.annotations[?'ray.io/ft-enabled'].orValue('').lowerAscii() == 'true')
      message: KubeRay refuses a Redis address or username in the head's settings; use gcsFaultToleranceOptions
    - name: token-auth
      forEach: "[?variables.cluster.?authOptions].filter(options, options.?mode.orValue('') == 'token')"
      expression: >-
        variables.cluster.?rayVersion.orValue('').matches(r'^\s*v?(2\.(5[2-9]|[6-9][0-9]|[0-9]{3,})|([3-9]|[0-9]{2,})\.[0-9]+)')
      fieldPath: variables.clusterPath + '.rayVersion'
      message: token authentication needs Ray 2.52 or later; say here which version the image has

    - name: cluster
      forEach: variables.rayJob
      expression: >-
        variables.usesOtherCluster ? item.clusterSelector[?'ray.io/cluster'].orValue('') != '' : has(item.rayClusterSpec)
      fieldPath: "variables.usesOtherCluster ? 'spec.clusterSelector' : 'spec.rayClusterSpec'"
      message: a RayJob needs a rayClusterSpec, or the name of a cluster under ray.io/cluster in clusterSelector; add one
    - name: cluster-ignored
      forEach: variables.rayJob.filter(job, variables.usesOtherCluster)
      expression: "!has(item.rayClusterSpec)"
      action: Warn
      fieldPath: "'spec.rayClusterSpec'"
      message: with a clusterSelector, KubeRay makes no cluster from this; remove one of the two
    - name: modes
      forEach: >-
        variables.rayJob.map(job, [
          {'path': 'spec.suspend', 'with': 'clusterSelector',
           'clash': variables.usesOtherCluster && job.?suspend.orValue(false)},
          {'path': 'spec.submissionMode', 'with': 'clusterSelector',
           'clash': variables.usesOtherCluster && variables.mode == 'SidecarMode'},
          {'path': 'spec.backoffLimit', 'with': variables.usesOtherCluster ? 'clusterSelector' : variables.mode,
           'clash': job.?backoffLimit.orValue(0) > 0 && (variables.usesOtherCluster || variables.mode == 'InteractiveMode')},
          {'path': 'spec.submitterPodTemplate', 'with': variables.mode,
           'clash': variables.mode == 'SidecarMode' && has(job.submitterPodTemplate)},
          {'path': 'spec.submitterConfig', 'with': variables.mode,
           'clash': variables.mode == 'SidecarMode' && has(job.submitterConfig)},
          {'path': 'spec.deletionStrategy.deletionRules', 'with': 'shutdownAfterJobFinishes',
           'clash': job.?shutdownAfterJobFinishes.orValue(false) && size(job.?deletionStrategy.?deletionRules.orValue([])) > 0}
        ]).flatten()
      expression: "!item.clash"
      messageExpression: "'KubeRay refuses this together with %s; remove one of the two'.format([item['with']])"
    - name: shutdown
      forEach: >-
        variables.rayJob.filter(job, !job.?shutdownAfterJobFinishes.orValue(false)).map(job,
          job.?ttlSecondsAfterFinished.orValue(0) > 0 ? 'has a TTL' :
          job.?suspend.orValue(false) && !variables.usesOtherCluster ? 'is suspended or queued' : '')
      expression: item == ''
      fieldPath: "'spec.shutdownAfterJobFinishes'"
      messageExpression: "'KubeRay refuses a RayJob that %s unless this is true; set it'.format([item])"
    - name: queued-shutdown
      forEach: variables.rayJob.filter(job, variables.isQueued && !job.?suspend.orValue(false))
      expression: item.?shutdownAfterJobFinishes.orValue(false)
      action: Warn
      fieldPath: "'spec.shutdownAfterJobFinishes'"
      message: Kueue refuses a RayJob that keeps its cluster; set this to true
    - name: queued-autoscaling
      forEach: variables.clusters.filter(cluster, variables.isQueued && variables.isAutoscaling)
      expression: variables.annotations[?'kueue.x-k8s.io/elastic-job'].orValue('') == 'true'
      action: Warn
      fieldPath: variables.clusterPath + '.enableInTreeAutoscaling'
      message: >-
        Kueue refuses a cluster that autoscales unless it is elastic; annotate it kueue.x-k8s.io/elastic-job: "true", or
        switch this off

    - name: size
      forEach: variables.leaderWorkerSet
      expression: variables.size >= 1
      fieldPath: "'spec.leaderWorkerTemplate.size'"
      message: size counts the leader too; set it to 1 or more
    # A StatefulSet labels its pods with its name and a hash of up to 10 characters.
    - name: revision-label
      forEach: >-
        variables.leaderWorkerSet.filter(set, size(workload.name) <= 63).map(set, size(workload.name) + 11 +
          (variables.size > 1 ? 1 + size(string([set.?replicas.orValue(1), 1].max() - 1)) : 0))
      expression: item <= 63
      action: Warn
      fieldPath: "'metadata.name'"
      messageExpression: >-
        'its pods would get a label of up to %d characters, and 63 is the limit; cut %d from the name'.format([item, item - 63])
    - name: stateful-set
      forEach: "size(variables.leaderWorkerSet) == 0 ? [] : workload.pods.filter(pod, pod.count > 0)"
      expression: item.spec.?restartPolicy.orValue('') in ['', 'Always'] && !has(item.spec.activeDeadlineSeconds)
      fieldPath: "item.path + (has(item.spec.activeDeadlineSeconds) ? '.spec.activeDeadlineSeconds' : '.spec.restartPolicy')"
      message: these pods run in StatefulSets, which take no deadline and no restartPolicy but Always; remove this
    - name: subgroup-size
      forEach: variables.subGroups.filter(policy, has(policy.subGroupSize))
      expression: >-
        item.subGroupSize >= 1 && item.subGroupSize <= variables.size && ((variables.size - 1) % item.subGroupSize == 0 ||
          (variables.size % item.subGroupSize == 0 && item.?subGroupPolicyType.orValue('') != 'LeaderExcluded'))
      fieldPath: "'spec.leaderWorkerTemplate.subGroupPolicy.subGroupSize'"
      messageExpression: >-
        'a group of %d pods cannot be split into subgroups of %d; choose a number that divides %s'.format([
          variables.size, item.subGroupSize, item.?subGroupPolicyType.orValue('') == 'LeaderExcluded' ?
            string(variables.size - 1) : '%d or %d'.format([variables.size, variables.size - 1])])
    - name: subgroup-topology
      forEach: variables.leaderWorkerSet.filter(set, size(variables.subGroups) == 0)
      expression: "!('leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology' in variables.annotations)"
      fieldPath: "'metadata.annotations[\"leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology\"]'"
      message: this needs subgroups; set leaderWorkerTemplate.subGroupPolicy.subGroupSize, or remove it
    - name: rollout
      forEach: >-
        variables.leaderWorkerSet.filter(set, set.?replicas.orValue(1) > 0)
          .map(set, set.?rolloutStrategy.?rollingUpdateConfiguration).unwrapOpt()
      # A percentage of maxUnavailable is rounded down, and one of maxSurge up.
      expression: >-
        !(string(item.?maxSurge.orValue(0)) in ['0', '0%']) || [string(item.?maxUnavailable.orValue(1))].all(most,
          most.matches('^[0-9]{1,3}%$') ? int(most.replace('%', '')) * variables.spec.?replicas.orValue(1) >= 100 : most != '0')
      fieldPath: "'spec.rolloutStrategy.rollingUpdateConfiguration.maxUnavailable'"
      message: this comes to 0 groups, and so does maxSurge, so no update could ever start; raise one of them
