apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata:
  name: access
spec:
  description: >-
    For shared clusters. The requester needs the verb `use` on a TrainJob's runtime, and `get` on each Secret that they
    add, or that the pods can reach once they have edited those. The cluster's own authorizer decides. Secrets that the
    runtime supplies need no permission of their own, and Trainer's JobSet may use only those that its TrainJob does.
  kinds: ["*"]
  enabled: false
  variables:
    - name: user
      expression: strings.quote(request.userInfo.?username.orValue(''))
    - name: place
      expression: request.?namespace.orValue('')
    - name: runtimes
      expression: >-
        object.spec.runtimeRef.?kind.orValue('') == 'TrainingRuntime' ? 'trainingruntimes' : 'clustertrainingruntimes'
  validations:
    - name: runtime
      expression: >-
        workload.kind != 'TrainJob' || request.operation != 'CREATE' ||
        authorizer.group('trainer.kubeflow.org').resource(variables.runtimes).namespace(variables.place)
          .name(object.spec.runtimeRef.name).check('use').allowed()
      fieldPath: "'spec.runtimeRef'"
      messageExpression: >-
        'user %s lacks permission: verb "use" on %s.trainer.kubeflow.org "%s"; ask an administrator for it'
          .format([variables.user, variables.runtimes, object.spec.runtimeRef.name])
    - name: secret
      forEach: >-
        workload.controller in ['', 'kueue', 'multikueue'] ?
          workload.secretRefs.filter(ref,
            (ref.isNew || (workload.editsPods && workload.controller == '')) && !ref.fromRuntime) : []
      expression: >-
        authorizer.group('').resource('secrets').namespace(variables.place).name(item.name).check('get').allowed()
      messageExpression: >-
        'user %s lacks permission: verb "get" on secrets "%s" in %s; ask for it, or remove the reference'.format(
          [variables.user, item.name, variables.place == '' ? 'all namespaces' : 'namespace ' + variables.place])
    # A controller may read any Secret, and whoever it acts for is unknown if that object's kind is switched off.
    - name: unknown-author
      forEach: "workload.controller in ['', 'kueue', 'multikueue', 'trainer'] ? [] : workload.secretRefs"
      expression: "!item.isNew"
      messageExpression: >-
        'no user is known to have permission for Secret "%s"; add the kind that owns this %s to workloadKinds'
          .format([item.name, workload.kind])
    # Trainer renders from a snapshot that the namespace's users can edit, so its own permissions prove nothing.
    - name: not-from-trainjob
      forEach: "workload.parent == null ? [] : workload.secretRefs"
      expression: "!item.isNew"
      messageExpression: >-
        'the TrainJob does not use Secret "%s" here; undo the edit of its runtime snapshot, or create a new TrainJob'
          .format([item.name])
