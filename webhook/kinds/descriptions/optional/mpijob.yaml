# v2beta1 is the MPI Operator's, and v1 the Training Operator's. They share a CRD name, so a cluster has only one.
apiVersion: traingate.dev/v1alpha1
kind: WorkloadKind
metadata:
  name: mpijobs.kubeflow.org
spec:
  group: kubeflow.org
  versions: [v2beta1, v1]
  kind: MPIJob
  plural: mpijobs
  scope: Namespaced

  podSetNoun: role
  podSets:
    - each: spec.mpiReplicaSpecs.*
      template: template
      name: key.lowerAscii()
      count: "item.?replicas.orValue(key == 'Worker' && object.apiVersion == 'kubeflow.org/v2beta1' ? 0 : 1)"
      gang: {needEachOther: "true"}
  pods:
    creator: system:serviceaccount:mpi-operator:mpi-operator
    generateName: "{name}-{podSet}-"
    addedVolumes: [ssh-auth, mpi-job-config, mpi-job-kubectl]
  hasEditableTemplates: true

  controller:
    name: mpi
    accounts: [system:serviceaccount:mpi-operator:mpi-operator, system:serviceaccount:kubeflow:mpi-operator]
    # This Job runs the launcher.
    makes: [{apiVersion: batch/v1, kind: Job, plural: jobs}]
  managedBy: {field: spec.runPolicy.managedBy, own: [kubeflow.org/mpi-operator, kubeflow.org/training-operator]}
  suspend: spec.runPolicy.suspend
  mutableWhileSuspended:
    [metadata.labels, metadata.annotations, spec.nodeSelector, spec.tolerations, spec.schedulingGates]
  kueue:
    takes: &isMpiOperators object.apiVersion == 'kubeflow.org/v2beta1'
    canTake: *isMpiOperators
    alsoWrites: [metadata.annotations]
  counts: [spec.mpiReplicaSpecs.*.replicas]
  ttls:
    - {of: MPIJob, field: spec.runPolicy.ttlSecondsAfterFinished}
  deadlines:
    - {of: MPIJob, field: spec.runPolicy.activeDeadlineSeconds}
    - {of: Pod, field: spec.mpiReplicaSpecs.*.template.spec.activeDeadlineSeconds}

  types:
    spec.mpiReplicaSpecs.*.replicas: integer
