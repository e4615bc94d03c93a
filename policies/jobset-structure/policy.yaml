apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata:
  name: jobset-structure
spec:
  description: >-
    Denies what JobSet's webhook would refuse, in JobSets, runtimes and TrainJobs: names that are too long once suffixes
    are added, references to replicated jobs that do not exist, and invalid selectors. Also denies the labels and
    topology annotations that Kueue's webhook would refuse. A runtime may leave out what a TrainJob supplies later.
  operations: [CREATE]
  restatesCRDRules: true
  variables:
    - name: jobNames
      expression: workload.jobs.map(job, job.name).join(', ')
    - name: managerDomain
      expression: workload.jobSet.managedBy.find('^[^/]*')
    - name: canRestartSingleJobs
      expression: workload.jobs.all(job, job.spec.replicas <= 1024)
    # Kueue never sees a runtime.
    - name: labels
      expression: "workload.isTemplate ? {} : object.?metadata.?labels.orValue({})"
    - name: topologies
      expression: "workload.isTemplate ? [] : workload.topologyRequests"
  validations:
    - name: name-length
      expression: workload.longestName.length <= 63
      fieldPath: "workload.isTemplate ? workload.longestName.path + '.name' : 'metadata.name'"
      messageExpression: >-
        'the names made for job "%s" would have %d characters, and 63 is the limit; cut %d %s from the name'.format([
          workload.longestName.job, workload.longestName.length, workload.longestName.length - 63,
          workload.longestName.length == 64 ? 'character' : 'characters'])
    # This is about a JobSet's own name. Here and in the next rule, one that is too long is left to `name-length`.
    - name: name-syntax
      expression: >-
        workload.isTemplate || workload.usesTemplate || size(workload.jobs) == 0 || size(workload.name) > 63 ||
        !format.dns1035Label().validate(workload.name).hasValue()
      fieldPath: "'metadata.name'"
      message: Jobs are named after it, so use only lower-case letters, digits and '-', and start with a letter
    - name: job-name
      forEach: workload.jobs
      expression: size(item.name) > 60 || item.name.matches('^[a-z0-9-]*$')
      fieldPath: item.path + '.name'
      message: Jobs are named after it, so use only lower-case letters, digits and '-'
    - name: group-name
      forEach: workload.jobs.filter(job, job.spec.groupName != 'default')
      expression: "!format.dns1035Label().validate(item.spec.groupName).hasValue()"
      fieldPath: item.path + '.groupName'
      messageExpression: "'a group name ' + format.dns1035Label().validate(item.spec.groupName).value()[0]"
    - name: subdomain
      expression: >-
        !has(workload.jobSet.network.subdomain) || workload.jobSet.network.subdomain == '' ||
        !format.dns1035Label().validate(workload.jobSet.network.subdomain).hasValue()
      fieldPath: workload.path + '.network.subdomain'
      messageExpression: "'a subdomain ' + format.dns1035Label().validate(workload.jobSet.network.subdomain).value()[0]"
    - name: managed-by
      expression: >-
        !has(workload.jobSet.managedBy) || (size(workload.jobSet.managedBy) <= 63 &&
          workload.jobSet.managedBy.matches("^[^/]+/[A-Za-z0-9/\\-._~%!$&'()*+,;=:]+$") &&
          !format.dns1123Subdomain().validate(variables.managerDomain).hasValue())
      fieldPath: workload.path + '.managedBy'
      message: use a domain and a path of at most 63 characters in all, such as example.com/controller
    - name: pod-count
      forEach: workload.jobs.filter(job, job.spec.replicas > 1)
      expression: item.spec.replicas * item.jobSpec.?parallelism.orValue(1) <= 2147483647
      fieldPath: item.path + '.replicas'
      message: replicas times parallelism must be at most 2147483647; lower one of them
    # JobSet lets any job but the first name itself, so that is only for `depends-on-itself` to warn of.
    - name: depends-on
      forEach: workload.dependencies
      expression: >-
        item.jobIndex > 0 && item.name in workload.jobsByName && workload.jobsByName[item.name].index <= item.jobIndex
      fieldPath: item.path + '.name'
      messageExpression: >-
        'job "%s" can only depend on a job listed before it, and "%s" is not one; fix the name or the order'
          .format([item.job, item.name])
    # Trainer leaves an empty list out of the JobSet that it writes.
    - name: depends-on-empty
      forEach: workload.jobs.filter(job, job.index == 0 && has(job.spec.dependsOn))
      expression: workload.kind != 'JobSet' || item.spec.dependsOn != []
      fieldPath: item.path + '.dependsOn'
      message: the first job cannot have dependsOn, not even an empty one; remove it
    - name: depends-on-itself
      forEach: workload.dependencies
      expression: item.jobIndex == 0 || item.name != item.job
      action: Warn
      fieldPath: item.path + '.name'
      messageExpression: "'job \"%s\" depends on itself, and will never start; remove that'.format([item.job])"
    - name: startup-order
      expression: workload.jobSet.startupPolicy.startupPolicyOrder != 'InOrder' || size(workload.dependencies) == 0
      fieldPath: workload.path + '.startupPolicy.startupPolicyOrder'
      message: InOrder startup and dependsOn exclude each other; remove one
    - name: success-targets
      forEach: workload.jobSet.successPolicy.?targetReplicatedJobs.orValue([])
      expression: item in workload.jobsByName
      fieldPath: workload.path + '.successPolicy.targetReplicatedJobs'
      messageExpression: "'there is no replicated job \"%s\"; use one of: %s'.format([item, variables.jobNames])"
    - name: failure-targets
      forEach: workload.failureRules
      expression: item.spec.?targetReplicatedJobs.orValue([]).all(name, name in workload.jobsByName)
      fieldPath: item.path + '.targetReplicatedJobs'
      messageExpression: >-
        'there is no replicated job "%s"; use one of: %s'.format([
          item.spec.targetReplicatedJobs.filter(name, !(name in workload.jobsByName)).first().value(),
          variables.jobNames])
    - name: failure-rule-name
      forEach: workload.failureRules
      expression: >-
        size(item.name) <= 128 && item.name.matches('^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$') && !item.repeatsName
      fieldPath: item.path + '.name'
      message: >-
        give each rule its own name of at most 128 letters, digits and _,: that starts with a letter and does not end
        with , or :
    - name: failure-reasons
      forEach: workload.failureRules
      expression: >-
        item.spec.?onJobFailureReasons.orValue([]).all(reason, reason in
          ['BackoffLimitExceeded', 'DeadlineExceeded', 'FailedIndexes', 'MaxFailedIndexesExceeded', 'PodFailurePolicy'])
      fieldPath: item.path + '.onJobFailureReasons'
      message: >-
        use only BackoffLimitExceeded, DeadlineExceeded, FailedIndexes, MaxFailedIndexesExceeded and PodFailurePolicy
    - name: restart-job
      forEach: workload.failureRules
      expression: >-
        !(item.spec.?action.orValue('') in ['RestartJob', 'RestartJobAndIgnoreMaxRestarts']) ||
        variables.canRestartSingleJobs
      fieldPath: item.path + '.action'
      message: this action needs every job to have at most 1024 replicas; use fewer, or restart the whole JobSet
    # Here and in the next two rules, a runtime's completions are not judged, because Trainer sets them.
    - name: in-place-restart
      forEach: >-
        has(workload.jobSet.failurePolicy) && workload.jobSet.failurePolicy.restartStrategy == 'InPlaceRestart' ?
          workload.jobs : []
      expression: >-
        item.jobSpec.?backoffLimit.orValue(0) == 2147483647 &&
        item.jobSpec.?podReplacementPolicy.orValue('') == 'Failed' &&
        (workload.isTemplate ||
          (has(item.jobSpec.completions) && item.jobSpec.?completions == item.jobSpec.?parallelism))
      fieldPath: item.path + '.template.spec'
      message: >-
        InPlaceRestart needs backoffLimit: 2147483647, podReplacementPolicy: Failed, and equal completions and
        parallelism; set them
    - name: coordinator-job
      forEach: workload.coordinators
      expression: >-
        item.target != null && item.target.jobSpec.completionMode == 'Indexed' &&
        (workload.isTemplate || has(item.target.jobSpec.completions))
      fieldPath: item.path + '.replicatedJob'
      messageExpression: >-
        'the coordinator must be an Indexed job that sets completions; use one of: ' + variables.jobNames
    - name: coordinator-index
      forEach: workload.coordinators.filter(coordinator, coordinator.target != null)
      expression: >-
        item.jobIndex >= 0 && item.jobIndex < item.target.spec.replicas && item.podIndex >= 0 &&
        (workload.isTemplate || !has(item.target.jobSpec.completions) ||
          item.podIndex < item.target.jobSpec.completions)
      message: no such pod; jobIndex must be from 0 to replicas - 1, and podIndex from 0 to completions - 1
    - name: coordinator-length
      forEach: workload.coordinators.filter(coordinator, coordinator.target != null)
      expression: size(item.address) <= 63
      messageExpression: >-
        'its address %s must fit in a label of 63 characters; cut %d from the name or the subdomain'
          .format([item.address, size(item.address) - 63])
    - name: claim-name
      forEach: workload.volumeClaims
      expression: >-
        !format.dns1123Subdomain().validate(item.name).hasValue() &&
        !item.sharesNameWithClaim && !item.sharesNameWithVolume
      fieldPath: item.path + '.metadata.name'
      message: give the claim a lower-case DNS name that no other claim and no pod volume has
    - name: claim-length
      forEach: workload.volumeClaims
      expression: size(item.generatedName) <= 63
      fieldPath: item.path + '.metadata.name'
      messageExpression: >-
        'the claim is named <claim>-<name>, and 63 characters is the limit; cut %d from either name'
          .format([size(item.generatedName) - 63])
    # A TrainJob's patch may still add the mount to a runtime.
    - name: claim-mounted
      forEach: workload.volumeClaims
      expression: workload.isTemplate || item.isMounted
      fieldPath: item.path + '.metadata.name'
      messageExpression: "'no container mounts claim \"%s\"; add a volumeMount, or remove it'.format([item.name])"
    - name: claim-namespace
      forEach: workload.volumeClaims
      expression: item.spec.?metadata.?namespace.orValue('') == ''
      fieldPath: item.path + '.metadata.namespace'
      message: a claim template cannot name a namespace; remove it
    - name: node-selector
      forEach: workload.nodeSelectors
      expression: >-
        !format.qualifiedName().validate(item.name).hasValue() && !format.labelValue().validate(item.value).hasValue()
      messageExpression: >-
        format.qualifiedName().validate(item.name).hasValue() ?
          'not a valid label key: its ' + format.qualifiedName().validate(item.name).value()[0] :
          'not a valid label value: it ' + format.labelValue().validate(item.value).value()[0]
    # An empty value is left to Kueue, which may fill in the namespace's default queue.
    - name: kueue-name
      forEach: >-
        ['kueue.x-k8s.io/queue-name', 'kueue.x-k8s.io/prebuilt-workload-name']
          .filter(label, variables.labels[?label].orValue('') != '')
      expression: "!format.dns1123Subdomain().validate(variables.labels[item]).hasValue()"
      fieldPath: "'metadata.labels[%s]'.format([strings.quote(item)])"
      message: this names an object of Kueue's, so use only lower-case letters, digits, '-' and '.'
    - name: kueue-max-exec-time
      expression: >-
        !('kueue.x-k8s.io/max-exec-time-seconds' in variables.labels) ||
        variables.labels['kueue.x-k8s.io/max-exec-time-seconds'].matches('^0*[1-9][0-9]{0,17}$')
      fieldPath: "'metadata.labels[\"kueue.x-k8s.io/max-exec-time-seconds\"]'"
      message: use a whole number of seconds, 1 or more
    - name: topology-choice
      forEach: variables.topologies
      expression: size([item.required, item.preferred, item.unconstrained].filter(choice, choice != null)) <= 1
      message: >-
        podset-required-topology, podset-preferred-topology and podset-unconstrained-topology exclude each other; keep
        one
    - name: topology-level
      forEach: variables.topologies
      expression: >-
        [item.required, item.preferred, item.sliceRequired]
          .all(level, level == null || !format.qualifiedName().validate(level).hasValue())
      message: a required or preferred topology is the key of a node label; use one such as kubernetes.io/hostname
    - name: topology-unconstrained
      forEach: variables.topologies
      expression: >-
        item.unconstrained == null ||
        item.unconstrained in ['true', 'True', 'TRUE', 't', 'T', '1', 'false', 'False', 'FALSE', 'f', 'F', '0']
      message: podset-unconstrained-topology must be "true" or "false"
    - name: topology-slice
      forEach: variables.topologies
      expression: (item.sliceRequired != null) == (item.sliceSize != null)
      message: podset-slice-required-topology and podset-slice-size go together; set both, or neither
    - name: topology-slice-size
      forEach: variables.topologies.filter(request, request.sliceSize != null)
      expression: item.sliceSize.matches('^[+]?0*[1-9][0-9]{0,9}$') && int(item.sliceSize) <= item.count
      messageExpression: >-
        'podset-slice-size must be a whole number from 1 to %d, the number of pods of job "%s"'
          .format([item.count, item.job])
    - name: topology-group-name
      forEach: variables.topologies.filter(request, request.group != null)
      expression: >-
        !item.group.matches('^[0-9]{1,19}$') && (item.required != null || item.preferred != null) && !item.usesSlices
      message: >-
        podset-group-name must not be a number, needs a required or preferred topology, and cannot be used with slices
    - name: topology-group
      forEach: variables.topologies.filter(request, request.group != null)
      expression: >-
        size(item.groupMembers) == 2 && item.groupMembers.exists(member, member.count == 1) &&
        item.groupMembers.all(member, member.required == item.required && member.preferred == item.preferred)
      message: >-
        give the same podset-group-name and the same topology to exactly two jobs, one of which has a single pod
