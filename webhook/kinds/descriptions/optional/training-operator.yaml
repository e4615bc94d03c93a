# The Training Operator's kinds differ in their names, and in the name of the map that holds their roles.
apiVersion: v1
kind: List
items:
  - apiVersion: traingate.dev/v1alpha1
    kind: WorkloadKind
    metadata:
      name: pytorchjobs.kubeflow.org
    spec:
      kind: PyTorchJob
      plural: pytorchjobs
      podSets:
        - each: spec.pytorchReplicaSpecs.*
          <<: &role
            template: template
            # The operator takes a role in any case.
            name: key.lowerAscii()
            count: item.?replicas.orValue(1)
          gang: &elastic
            needEachOther: "true"
            # An elastic job starts with `minReplicas`, or else `maxReplicas`. A master counts as one of those.
            minimum: >-
              key.lowerAscii() != 'worker' ? null :
              object.spec.?elasticPolicy.?minReplicas.or(object.spec.?elasticPolicy.?maxReplicas)
                .optMap(least, least - size(object.spec.?pytorchReplicaSpecs.orValue({}).filter(role, role != key)))
                .orValue(null)
      scale: spec.pytorchReplicaSpecs.Worker.replicas
      ttls: [{of: PyTorchJob, field: spec.runPolicy.ttlSecondsAfterFinished}]
      deadlines:
        - {of: PyTorchJob, field: spec.runPolicy.activeDeadlineSeconds}
        - {of: Pod, field: spec.pytorchReplicaSpecs.*.template.spec.activeDeadlineSeconds}
      counts: [spec.pytorchReplicaSpecs.*.replicas]
      types: {spec.pytorchReplicaSpecs.*.replicas: integer}
      <<: &trainingOperator
        group: kubeflow.org
        versions: [v1]
        scope: Namespaced
        podSetNoun: role
        pods:
          creator: system:serviceaccount:kubeflow:training-operator
          generateName: "{name}-{podSet}-"
        hasEditableTemplates: true
        managedBy: {field: spec.runPolicy.managedBy, own: [kubeflow.org/training-operator]}
        suspend: spec.runPolicy.suspend
        mutableWhileSuspended:
          [metadata.labels, metadata.annotations, spec.nodeSelector, spec.tolerations, spec.schedulingGates]
        # Kueue can queue these kinds, but its shipped configuration leaves them off.
        kueue: {takes: "false", alsoWrites: [metadata.annotations]}
  - apiVersion: traingate.dev/v1alpha1
    kind: WorkloadKind
    metadata:
      name: tfjobs.kubeflow.org
    spec:
      kind: TFJob
      plural: tfjobs
      # With parameter servers, workers may train without waiting for each other.
      podSets:
        - each: spec.tfReplicaSpecs.*
          <<: *role
          gang:
            minimum: "key.lowerAscii() == 'worker' && object.spec.?enableDynamicWorker.orValue(false) ? 1 : null"
            needEachOther: "!object.spec.tfReplicaSpecs.exists(role, role.lowerAscii() == 'ps') && key != 'Evaluator'"
      ttls: [{of: TFJob, field: spec.runPolicy.ttlSecondsAfterFinished}]
      deadlines:
        - {of: TFJob, field: spec.runPolicy.activeDeadlineSeconds}
        - {of: Pod, field: spec.tfReplicaSpecs.*.template.spec.activeDeadlineSeconds}
      counts: [spec.tfReplicaSpecs.*.replicas]
      types: {spec.tfReplicaSpecs.*.replicas: integer}
      <<: *trainingOperator
  - apiVersion: traingate.dev/v1alpha1
    kind: WorkloadKind
    metadata:
      name: xgboostjobs.kubeflow.org
    spec:
      kind: XGBoostJob
      plural: xgboostjobs
      podSets: [{each: spec.xgbReplicaSpecs.*, <<: *role, gang: {needEachOther: "true"}}]
      ttls: [{of: XGBoostJob, field: spec.runPolicy.ttlSecondsAfterFinished}]
      deadlines:
        - {of: XGBoostJob, field: spec.runPolicy.activeDeadlineSeconds}
        - {of: Pod, field: spec.xgbReplicaSpecs.*.template.spec.activeDeadlineSeconds}
      counts: [spec.xgbReplicaSpecs.*.replicas]
      types: {spec.xgbReplicaSpecs.*.replicas: integer}
      <<: *trainingOperator
  - apiVersion: traingate.dev/v1alpha1
    kind: WorkloadKind
    metadata:
      name: paddlejobs.kubeflow.org
    spec:
      kind: PaddleJob
      plural: paddlejobs
      podSets: [{each: spec.paddleReplicaSpecs.*, <<: *role, gang: *elastic}]
      ttls: [{of: PaddleJob, field: spec.runPolicy.ttlSecondsAfterFinished}]
      deadlines:
        - {of: PaddleJob, field: spec.runPolicy.activeDeadlineSeconds}
        - {of: Pod, field: spec.paddleReplicaSpecs.*.template.spec.activeDeadlineSeconds}
      counts: [spec.paddleReplicaSpecs.*.replicas]
      types: {spec.paddleReplicaSpecs.*.replicas: integer}
      <<: *trainingOperator
  - apiVersion: traingate.dev/v1alpha1
    kind: WorkloadKind
    metadata:
      name: jaxjobs.kubeflow.org
    spec:
      kind: JAXJob
      plural: jaxjobs
      podSets: [{each: spec.jaxReplicaSpecs.*, <<: *role, gang: {needEachOther: "true"}}]
      ttls: [{of: JAXJob, field: spec.runPolicy.ttlSecondsAfterFinished}]
      deadlines:
        - {of: JAXJob, field: spec.runPolicy.activeDeadlineSeconds}
        - {of: Pod, field: spec.jaxReplicaSpecs.*.template.spec.activeDeadlineSeconds}
      counts: [spec.jaxReplicaSpecs.*.replicas]
      types: {spec.jaxReplicaSpecs.*.replicas: integer}
      <<: *trainingOperator
