apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata:
  name: trainjob-immutability
spec:
  description: >-
    A TrainJob's runtimeRef, managedBy, trainer, initializer and activeDeadlineSeconds are fixed once it is created, and
    cannot be added or removed later either. Its patches may change only if the old or the new object is suspended, and
    only in what its JobSet can take over, which leaves out affinity.
  kinds: [TrainJob]
  operations: [UPDATE]
  variables:
    - name: inEntries
      expression: >-
        workload.changes.filter(c, c.keys[0] == 'spec' &&
          c.keys[1] in ['runtimePatches', 'podTemplateOverrides', 'podSpecOverrides'])
    # The manager and the job names of a new entry are reported only if nothing else is.
    - name: inValues
      expression: >-
        variables.inEntries.filter(c, !(c.keys.last().value() in ['manager', 'name']) || 'metadata' in c.keys ||
          !(c.podField in ['', 'targetJobs']))
    - name: inPatches
      expression: "size(variables.inValues) > 0 ? variables.inValues : variables.inEntries"
    - name: fixedPodFields
      expression: >-
        ['serviceAccountName', 'volumes', 'containers', 'initContainers', 'imagePullSecrets', 'securityContext',
         'terminationGracePeriodSeconds']
    - name: editable
      expression: workload.suspended || oldWorkload.suspended
    - name: withNewAffinity
      expression: >-
        size(variables.inPatches) == 0 ? [] : workload.pods.filter(pod,
          oldWorkload.pods.exists(old, old.job == pod.job && old.spec.?affinity != pod.spec.?affinity))
  validations:
    - name: fixed-field
      forEach: workload.changes.filter(c, c.keys[0] == 'spec')
      expression: "!(item.keys[1] in ['runtimeRef', 'managedBy', 'trainer', 'initializer', 'activeDeadlineSeconds'])"
      messageExpression: >-
        '%s is immutable, and suspending would not allow it; undo the change, or create a new TrainJob'
          .format([item.path])
    - name: fixed-patch-field
      forEach: variables.inPatches.filter(c, c.podField in variables.fixedPodFields)
      expression: item.keys[1] != 'runtimePatches' || !(item.podField in item.shared)
      messageExpression: >-
        '%s is immutable, and suspending would not allow it; undo the change, or create a new TrainJob'
          .format([item.path])
    - name: suspend-first
      forEach: >-
        variables.inPatches.filter(c, !(c.podField in variables.fixedPodFields && c.podField in c.shared &&
          c.keys[1] == 'runtimePatches') && !(c.podField == 'affinity' && size(variables.withNewAffinity) > 0))
      expression: variables.editable
      messageExpression: >-
        '%s cannot change while the TrainJob runs; suspending would allow it, so set spec.suspend: true'
          .format([item.path])
    - name: affinity
      forEach: variables.withNewAffinity
      expression: "false"
      fieldPath: item.path + '.spec.affinity'
      messageExpression: >-
        'the affinity of job "%s" is immutable in its JobSet, and suspending would not allow it; create a new TrainJob'
          .format([item.job])
    - name: not-relayed
      forEach: variables.inPatches.filter(c, variables.editable)
      expression: >-
        item.podField == 'affinity' ? size(variables.withNewAffinity) > 0 :
          !(item.podField in variables.fixedPodFields) ||
          (item.keys[1] == 'runtimePatches' && item.podField in item.shared)
      action: Warn
      messageExpression: >-
        '%s will not reach a JobSet that already exists; create a new TrainJob to change it'.format([item.path])
