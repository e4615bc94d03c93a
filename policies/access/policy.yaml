apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata:
  name: access
spec:
  description: >-
    For shared clusters. The requester needs the verb `use` on a TrainJob's runtime, and `get` on each Secret that they
    add. The cluster's own authorizer decides. Secrets that the runtime supplies need no permission of their own.
  enabled: false
  matchConditions:
    - name: not-made-by-trainer
      expression: workload.controller != 'trainer' && workload.parent == null
  variables:
    - name: user
      expression: strings.quote(request.userInfo.?username.orValue(''))
    - name: place
      expression: request.?namespace.orValue('')
    - name: runtimes
      expression: >-
        object.spec.runtimeRef.?kind.orValue('') == 'TrainingRuntime' ? 'trainingruntimes' : 'clustertrainingruntimes'
    - name: present
      expression: "oldWorkload == null ? [] : oldWorkload.secretRefs.map(ref, ref.name)"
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
      forEach: workload.secretRefs.filter(ref, !ref.fromRuntime && !(ref.name in variables.present))
      expression: >-
        authorizer.group('').resource('secrets').namespace(variables.place).name(item.name).check('get').allowed()
      messageExpression: >-
        'user %s lacks permission: verb "get" on secrets "%s" in %s; ask for it, or remove the reference'.format(
          [variables.user, item.name, variables.place == '' ? 'all namespaces' : 'namespace ' + variables.place])
