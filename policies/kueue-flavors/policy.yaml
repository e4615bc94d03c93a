apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata:
  name: kueue-flavors
spec:
  description: >-
    Denies a user's edit that gives an admitted job a nodeSelector that contradicts the flavor that Kueue assigned,
    since the job would fail for good. The same conflict is only a warning if a controller makes the edit or the job is
    running. A flavor that contradicts the preemption mode is a warning too. Nothing is denied if Kueue's Workload is
    gone, evicted or unreadable.
  kinds: ["*"]
  operations: [UPDATE]
  variables:
    - name: isUsersEdit
      expression: workload.controller == '' && (workload.suspended || oldWorkload.suspended)
  validations:
    - name: selector
      forEach: workload.flavorConflicts
      expression: "!(variables.isUsersEdit && item.isNew)"
      messageExpression: &conflict >-
        'job "%s" selects %s=%s, but Kueue assigned flavor "%s", which has %s=%s; remove the key, or match the flavor'
          .format([item.job, item.name, item.value, item.flavor, item.name, item.flavorValue])
    - name: standing-conflict
      forEach: workload.flavorConflicts
      expression: variables.isUsersEdit && item.isNew
      action: Warn
      messageExpression: *conflict
    # Under `prevent` no flavor may be spot. Under `constrain` one must be, unless the flavors choose no nodes at all.
    - name: mode
      forEach: >-
        size(workload.kueue) > 0 && workload.preemption.hasLabels ?
          workload.pods.filter(pod, pod.job in workload.kueue && pod.preemption.mode in ['prevent', 'constrain']) : []
      expression: >-
        item.preemption.mode == 'prevent' ?
          workload.kueue[item.job].all(flavor, !flavor.spot) :
          workload.kueue[item.job].exists(flavor, flavor.spot) ||
            workload.kueue[item.job].all(flavor, size(flavor.nodeLabels) == 0)
      action: Warn
      messageExpression: >-
        'job "%s" has mode %s, but Kueue assigned flavor %s, so its pods may stay Pending; use a queue that fits'.format(
          [item.job, item.preemption.mode, workload.kueue[item.job].map(flavor, strings.quote(flavor.name)).join(', ')])
