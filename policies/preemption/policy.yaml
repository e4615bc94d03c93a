apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata:
  name: preemption
spec:
  description: >-
    Puts pods on spot nodes or keeps them off, by the mode in the annotation `traingate.dev/preemption`, or else the
    namespace's default. Denies a mode that is unknown or not allowed. Denies pods that do not meet their mode, or that
    no node could run in that mode. Switching this policy off also stops the changes to pods.
  kinds: ["*"]
  appliesPreemptionMode: true
  variables:
    - name: known
      expression: workload.preemption.requests.filter(r, r.mode in ['allow', 'constrain', 'prevent', 'none'])
  validations:
    - name: known-mode
      forEach: workload.preemption.requests
      expression: item.mode in ['allow', 'constrain', 'prevent', 'none']
      messageExpression: >-
        'unknown preemption mode %s; use one of: %s'
          .format([strings.quote(item.mode), workload.preemption.allowedModes.join(', ')])
    - name: allowed-mode
      forEach: variables.known
      expression: item.mode in workload.preemption.allowedModes
      messageExpression: >-
        'preemption mode %s is not allowed here; remove the annotation%s'.format([item.mode,
          size(workload.preemption.allowedModes) == 0 ? '' :
            ', or use one of: ' + workload.preemption.allowedModes.join(', ')])
    # `final` is the mode that a TrainJob's runtime has chosen, if it has.
    - name: runtime-mode
      forEach: variables.known
      expression: item.final == null || item.final == item.mode
      messageExpression: >-
        'the runtime fixes the preemption mode to %s, not %s; remove the annotation, or use another runtime'
          .format([item.final, item.mode])
    - name: placement
      forEach: workload.pods
      expression: item.preemption.met
      fieldPath: item.preemption.path
      messageExpression: >-
        'job "%s" does not meet preemption mode %s: %s'.format([item.job, item.preemption.mode, item.preemption.reason])
    # `constrain` and `prevent` need the labels of spot nodes. For `allow`, their tolerations are enough.
    - name: no-markers
      expression: >-
        workload.preemption.hasLabels || !workload.pods.exists(pod,
          pod.preemption.mode in ['constrain', 'prevent'] ||
          (pod.preemption.mode == 'allow' && !workload.preemption.hasTolerations))
      action: Warn
      message: >-
        the preemption mode has no effect, as traingate is not told which nodes are spot; set preemption.providers in
        its Config
    - name: changed-mode
      expression: >-
        oldWorkload == null || !workload.preemption.isFixed ||
        workload.preemption.requests.map(r, [r.job, r.mode]) == oldWorkload.preemption.requests.map(r, [r.job, r.mode])
      action: Warn
      message: the preemption mode was changed after creation, which has no effect; create a new object to change it
