apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata:
  name: runtime-immutability
spec:
  description: >-
    The spec of a runtime annotated `traingate.dev/immutable: "true"` is frozen, and so is that annotation. Changing the
    jobs of any other runtime warns if unfinished TrainJobs use it, since Kueue may stop them. The policy fields of its
    JobSet template are fixed as in a JobSet.
  kinds: [TrainingRuntime, ClusterTrainingRuntime]
  operations: [UPDATE]
  restatesCRDRules: true
  variables:
    - name: frozen
      expression: oldObject.?metadata.?annotations[?'traingate.dev/immutable'].orValue('') == 'true'
    # In a frozen runtime, the rule `frozen` reports these changes already.
    - name: inFixedFields
      expression: >-
        variables.frozen ? [] :
          workload.changes.filter(change,
            change.field in ['network', 'successPolicy', 'failurePolicy', 'startupPolicy', 'volumeClaimPolicies']) +
          workload.changes.filter(change, change.jobField == 'dependsOn')
    - name: users
      expression: workload.usedBy.map(job, job.namespace + '/' + job.name)
  validations:
    - name: frozen
      forEach: workload.changes.filter(change, change.specField != '')
      expression: "!variables.frozen"
      messageExpression: >-
        '%s cannot change: the runtime is annotated traingate.dev/immutable; create a runtime under a new name'
          .format([item.path])
    - name: annotation
      expression: >-
        !variables.frozen || object.?metadata.?annotations[?'traingate.dev/immutable'].orValue('') == 'true'
      fieldPath: "'metadata.annotations[\"traingate.dev/immutable\"]'"
      message: the annotation cannot be changed or removed once it is "true"; create a runtime under a new name
    # The CRD refuses an edit inside one of these fields, but does not notice a whole field coming or going.
    - name: fixed-field
      forEach: variables.inFixedFields
      expression: item.fieldAddedOrRemoved || item.jobFieldAddedOrRemoved
      messageExpression: "'%s is immutable; undo the change, or create a runtime under a new name'.format([item.path])"
    - name: fixed-field-added-or-removed
      forEach: variables.inFixedFields
      expression: "!item.fieldAddedOrRemoved && !item.jobFieldAddedOrRemoved"
      action: Warn
      messageExpression: >-
        '%s was added or removed after creation, and JobSets already made will not pick it up; prefer a new runtime'
          .format([item.path])
    - name: in-use
      expression: >-
        variables.frozen || !workload.changes.exists(change, change.field == 'replicatedJobs') ||
        size(workload.usedBy) == 0
      action: Warn
      fieldPath: workload.path + '.replicatedJobs'
      message: Kueue may stop the unfinished TrainJobs that use this runtime; prefer a runtime under a new name
      messageExpression: >-
        'Kueue may stop the unfinished TrainJobs that use this runtime: %s%s; prefer a runtime under a new name'.format([
          variables.users.slice(0, [size(variables.users), 5].min()).join(', '),
          size(variables.users) > 5 ? ' and %d more'.format([size(variables.users) - 5]) : ''])
