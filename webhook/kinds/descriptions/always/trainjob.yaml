apiVersion: traingate.dev/v1alpha1
kind: WorkloadKind
metadata:
  name: trainjobs.trainer.kubeflow.org
spec:
  group: trainer.kubeflow.org
  versions: [v1alpha1]
  kind: TrainJob
  plural: trainjobs
  scope: Namespaced

  # A TrainJob has no pod templates. Its pod sets are those of the JobSet that Trainer makes from it and its runtime.
  becomes:
    kind: JobSet
    at: jobSet
    specFields:
      [replicatedJobs, network, successPolicy, failurePolicy, startupPolicy, coordinator, volumeClaimPolicies,
       ttlSecondsAfterFinished]

  managedBy: {field: spec.managedBy, own: [trainer.kubeflow.org/trainjob-controller]}
  suspend: spec.suspend
  kueue: {takes: "true"}
  deadlines:
    - {of: TrainJob, field: spec.activeDeadlineSeconds}

  secretNames:
    - spec.trainer.env[*].valueFrom.secretKeyRef.name
    - spec.initializer.dataset.env[*].valueFrom.secretKeyRef.name
    - spec.initializer.dataset.secretRef.name
    - spec.initializer.model.env[*].valueFrom.secretKeyRef.name
    - spec.initializer.model.secretRef.name
  partialPodSpecs:
    - spec.runtimePatches[*].trainingRuntimeSpec.template.spec.replicatedJobs[*].template.spec.template.spec
    - spec.podTemplateOverrides[*].spec # Trainer 2.1
    - spec.podSpecOverrides[*] # Trainer 2.0

  defaults:
    spec:
      runtimeRef: {apiGroup: trainer.kubeflow.org, kind: ClusterTrainingRuntime}
      managedBy: trainer.kubeflow.org/trainjob-controller
  # Trainer's webhook stamps each patch with the time of its last change.
  ignoredFields: ["spec.runtimePatches[*].time"]

  types:
    spec.runtimeRef.name: string
    spec.runtimeRef.kind: string
    spec.runtimeRef.apiGroup: string
    spec.labels.*: string
    spec.annotations.*: string
    spec.trainer.env: env
    spec.trainer.image: string
    spec.trainer.numNodes: integer
    spec.trainer.resourcesPerNode: resources
    spec.initializer.dataset.env: env
    spec.initializer.dataset.storageUri: string
    spec.initializer.model.env: env
    spec.initializer.model.storageUri: string
    spec.runtimePatches[*].manager: string
    spec.runtimePatches[*].trainingRuntimeSpec.template: JobSet
    spec.podTemplateOverrides[*].metadata: metadata
    spec.podTemplateOverrides[*].targetJobs[*].name: string
    spec.podSpecOverrides[*].targetJobs[*].name: string
