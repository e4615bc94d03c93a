apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata:
  name: jobset-structure
spec:
  description: >-
    What JobSet's webhook would refuse, said at once for JobSets, runtimes and TrainJobs: names that are too long once
    suffixes are added, references to jobs that do not exist, and invalid selectors. In a runtime, what a TrainJob still
    supplies is not held against it.
  operations: [CREATE]
  variables:
    - name: isRuntime
      expression: workload.path == 'spec.template.spec'
    - name: jobNames
      expression: workload.jobs.map(job, job.name)
    # A runtime's JobSets are named after their TrainJobs, so by at least one character.
    - name: setName
      expression: "variables.isRuntime ? 'a' : workload.name"
    # <set>-<job>-<index>, and for the pods of an Indexed job -<index>-<five characters>. Trainer always sets completions.
    - name: lengths
      expression: >-
        workload.jobs.map(job, size(variables.setName) + size(job.name) + size(string(job.spec.replicas - 1)) + 2 +
          (job.spec.template.spec.completionMode != 'Indexed' ? 0 : variables.isRuntime ? 8 :
            has(job.spec.template.spec.completions) ? size(string(job.spec.template.spec.completions - 1)) + 7 : 0))
    - name: failureRules
      expression: >-
        !has(workload.jobSet.failurePolicy) ? [] : workload.jobSet.failurePolicy.?rules.orValue([]).transformList(i, rule,
          {'name': rule.name, 'index': i, 'spec': rule,
           'path': '%s.failurePolicy.rules[%d]'.format([workload.path, i])})
    - name: dependencies
      expression: >-
        workload.jobs.map(job, has(job.spec.dependsOn), job.spec.dependsOn.transformList(i, other,
          {'job': job.name, 'index': job.index, 'name': other.name,
           'path': '%s.dependsOn[%d].name'.format([job.path, i])})).flatten()
    - name: coordinators
      expression: >-
        !has(workload.jobSet.coordinator) ? [] :
          workload.jobs.filter(job, job.name == workload.jobSet.coordinator.replicatedJob)
    - name: claims
      expression: >-
        !has(workload.jobSet.volumeClaimPolicies) ? [] : workload.jobSet.volumeClaimPolicies.transformList(i, policy,
          policy.?templates.orValue([]).transformList(j, claim,
            {'name': claim.?metadata.?name.orValue(''), 'spec': claim,
             'path': '%s.volumeClaimPolicies[%d].templates[%d].metadata.name'.format([workload.path, i, j])})).flatten()
  validations:
    - name: name-length
      forEach: >-
        variables.lengths.all(length, length <= 63) ? [] :
          [workload.jobs[variables.lengths.indexOf(variables.lengths.max())]]
      expression: "false"
      fieldPath: "variables.isRuntime ? item.path + '.name' : 'metadata.name'"
      messageExpression: >-
        'the names made for job "%s" would have %d characters, and 63 is the limit; cut %d %s from the name'.format([
          item.name, variables.lengths.max(), variables.lengths.max() - 63,
          variables.lengths.max() == 64 ? 'character' : 'characters'])
    - name: name-syntax
      expression: >-
        workload.path != 'spec' || size(workload.jobs) == 0 || size(workload.name) > 63 ||
        !format.dns1035Label().validate(workload.name).hasValue()
      fieldPath: "'metadata.name'"
      message: Jobs are named after it, so use only lower-case letters, digits and '-', and start with a letter
    - name: job-name
      forEach: workload.jobs
      expression: size(item.name) > 60 || !format.dns1035Label().validate('a-' + item.name + '0').hasValue()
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
        !has(workload.jobSet.managedBy) || [workload.jobSet.managedBy].all(name, size(name) <= 63 &&
          name.matches("^[^/]+/[A-Za-z0-9/\\-._~%!$&'()*+,;=:]+$") &&
          !format.dns1123Subdomain().validate(name.split('/')[0]).hasValue())
      fieldPath: workload.path + '.managedBy'
      message: use a domain and a path of at most 63 characters in all, such as example.com/controller
    - name: pod-count
      forEach: workload.jobs.filter(job, job.spec.replicas > 1)
      expression: item.spec.replicas * item.spec.template.spec.?parallelism.orValue(1) <= 2147483647
      fieldPath: item.path + '.replicas'
      message: replicas times parallelism must be at most 2147483647; lower one of them
    - name: depends-on
      forEach: variables.dependencies
      expression: item.index > 0 && item.name in variables.jobNames.slice(0, item.index + 1)
      messageExpression: >-
        'job "%s" can only depend on a job listed before it, and "%s" is not one; fix the name or the order'
          .format([item.job, item.name])
    - name: depends-on-itself
      forEach: variables.dependencies
      expression: item.index == 0 || item.name != item.job
      action: Warn
      messageExpression: "'job \"%s\" depends on itself, and will never start; remove that'.format([item.job])"
    - name: startup-order
      expression: workload.jobSet.startupPolicy.startupPolicyOrder != 'InOrder' || size(variables.dependencies) == 0
      fieldPath: workload.path + '.startupPolicy.startupPolicyOrder'
      message: InOrder startup and dependsOn exclude each other; remove one
    - name: success-targets
      forEach: >-
        has(workload.jobSet.successPolicy.targetReplicatedJobs) ? workload.jobSet.successPolicy.targetReplicatedJobs : []
      expression: item in variables.jobNames
      fieldPath: workload.path + '.successPolicy.targetReplicatedJobs'
      messageExpression: "'there is no job \"%s\"; use one of: %s'.format([item, variables.jobNames.join(', ')])"
    - name: failure-targets
      forEach: variables.failureRules
      expression: sets.contains(variables.jobNames, item.spec.?targetReplicatedJobs.orValue([]))
      fieldPath: item.path + '.targetReplicatedJobs'
      messageExpression: >-
        'there is no job "%s"; use one of: %s'.format([
          item.spec.targetReplicatedJobs.filter(name, !(name in variables.jobNames))[0], variables.jobNames.join(', ')])
    - name: failure-rule-name
      forEach: variables.failureRules
      expression: >-
        size(item.name) <= 128 && item.name.matches('^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$') &&
        !variables.failureRules.exists(other, other.index < item.index && other.name == item.name)
      fieldPath: item.path + '.name'
      message: >-
        give each rule its own name of at most 128 letters, digits and _,: that starts with a letter and does not end
        with , or :
    - name: failure-reasons
      forEach: variables.failureRules
      expression: >-
        item.spec.?onJobFailureReasons.orValue([]).all(reason, reason in
          ['BackoffLimitExceeded', 'DeadlineExceeded', 'FailedIndexes', 'MaxFailedIndexesExceeded', 'PodFailurePolicy'])
      fieldPath: item.path + '.onJobFailureReasons'
      message: >-
        use only BackoffLimitExceeded, DeadlineExceeded, FailedIndexes, MaxFailedIndexesExceeded and PodFailurePolicy
    - name: restart-job
      forEach: variables.failureRules
      expression: >-
        !(item.spec.?action.orValue('') in ['RestartJob', 'RestartJobAndIgnoreMaxRestarts']) ||
        workload.jobs.all(job, job.spec.replicas <= 1024)
      fieldPath: item.path + '.action'
      message: this action needs every job to have at most 1024 replicas; use fewer, or restart the whole JobSet
    - name: in-place-restart
      forEach: >-
        has(workload.jobSet.failurePolicy) && workload.jobSet.failurePolicy.restartStrategy == 'InPlaceRestart' ?
          workload.jobs : []
      expression: >-
        [item.spec.template.spec].all(job, job.?backoffLimit.orValue(0) == 2147483647 &&
          job.?podReplacementPolicy.orValue('') == 'Failed' &&
          (variables.isRuntime || (has(job.completions) && job.?completions == job.?parallelism)))
      fieldPath: item.path + '.template.spec'
      message: >-
        InPlaceRestart needs backoffLimit: 2147483647, podReplacementPolicy: Failed, and equal completions and
        parallelism; set them
    - name: coordinator-job
      expression: >-
        !has(workload.jobSet.coordinator) || variables.coordinators.exists(job,
          job.spec.template.spec.completionMode == 'Indexed' &&
          (variables.isRuntime || has(job.spec.template.spec.completions)))
      fieldPath: workload.path + '.coordinator.replicatedJob'
      messageExpression: >-
        'the coordinator must be an Indexed job that sets completions; use one of: ' + variables.jobNames.join(', ')
    - name: coordinator-index
      forEach: variables.coordinators
      expression: >-
        [workload.jobSet.coordinator.?jobIndex.orValue(0)].all(i, i >= 0 && i < item.spec.replicas) &&
        [workload.jobSet.coordinator.?podIndex.orValue(0)].all(i, i >= 0 &&
          (variables.isRuntime || i < item.spec.template.spec.?completions.orValue(i + 1)))
      fieldPath: workload.path + '.coordinator'
      message: no such pod; jobIndex must be from 0 to replicas - 1, and podIndex from 0 to completions - 1
    - name: coordinator-length
      forEach: >-
        variables.coordinators.map(job, '%s-%s-%d-%d.%s'.format([variables.setName, job.name,
          workload.jobSet.coordinator.?jobIndex.orValue(0), workload.jobSet.coordinator.?podIndex.orValue(0),
          workload.jobSet.network.?subdomain.orValue('') == '' ? variables.setName : workload.jobSet.network.subdomain]))
      expression: size(item) <= 63
      fieldPath: workload.path + '.coordinator'
      messageExpression: >-
        'its address %s must fit in a label of 63 characters; cut %d from the name or the subdomain'
          .format([item, size(item) - 63])
    - name: claim-name
      forEach: variables.claims
      expression: >-
        !format.dns1123Subdomain().validate(item.name).hasValue() &&
        variables.claims.exists_one(other, other.name == item.name) &&
        !workload.pods.exists(pod, pod.spec.?volumes.orValue([]).exists(volume, volume.name == item.name))
      message: give the claim a lower-case DNS name that no other claim and no pod volume has
    - name: claim-length
      forEach: variables.claims
      expression: size(item.name) + size(variables.setName) + 1 <= 63
      messageExpression: >-
        'the claim is named <claim>-<name>, and 63 characters is the limit; cut %d'
          .format([size(item.name) + size(variables.setName) - 62])
    - name: claim-mounted
      forEach: variables.claims
      expression: >-
        variables.isRuntime ||
        workload.containers.exists(c, c.spec.?volumeMounts.orValue([]).exists(mount, mount.name == item.name))
      messageExpression: "'no container mounts claim \"%s\"; add a volumeMount, or remove it'.format([item.name])"
    - name: claim-namespace
      forEach: variables.claims
      expression: item.spec.?metadata.?namespace.orValue('') == ''
      fieldPath: item.path + 'space'
      message: a claim template cannot name a namespace; remove it
    - name: node-selector
      forEach: >-
        workload.pods.map(pod, has(pod.spec.nodeSelector), pod.spec.nodeSelector.transformList(key, value,
          format.qualifiedName().validate(key).hasValue() || format.labelValue().validate(value).hasValue(),
          {'job': pod.job, 'name': key, 'value': value,
           'path': '%s.spec.nodeSelector[%s]'.format([pod.path, strings.quote(key)])})).flatten()
      expression: "false"
      messageExpression: >-
        format.qualifiedName().validate(item.name).optMap(problems, 'not a valid label key: its ' + problems[0])
          .orValue('not a valid label value: it ' + format.labelValue().validate(item.value).value()[0])
