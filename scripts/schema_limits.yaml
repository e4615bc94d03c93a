# What the CRDs of JobSet 0.12 and Trainer 2.3 say beyond the names and types in the Python models.
# tests/crds/test_upstream.py compares the result with those CRDs.

# Whole definitions.
replace:
  IntOrString: {x-kubernetes-int-or-string: true}
  Quantity:
    x-kubernetes-int-or-string: true
    # The CRDs also allow a fraction in the exponent, which every upstream webhook then fails to decode.
    pattern: '^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
  # A CRD keeps only these fields of a template's metadata.
  ObjectMeta:
    type: object
    properties:
      annotations: {type: object, additionalProperties: {type: string}}
      finalizers: {type: array, items: {type: string}}
      labels: {type: object, additionalProperties: {type: string}}
      name: {type: string}
      namespace: {type: string}

# Every other integer has 32 bits.
int64: [activeDeadlineSeconds, expirationSeconds, fsGroup, runAsGroup, runAsUser, seconds,
        terminationGracePeriodSeconds, tolerationSeconds]

shared:
  - &frozen {x-kubernetes-validations: [&unchanged {rule: self == oldSelf, message: cannot change once set}]}
  - &name {minLength: 1, maxLength: 253}
  - &unnamed {.name: {default: ""}}
  - &exitCodes {.values: {x-kubernetes-list-type: set, items: {format: int32}}}
  - &anyStatus {.status: {type: object, x-kubernetes-preserve-unknown-fields: true}}
  - &initializer
    .env: {maxItems: 128}
    .storageUri:
      maxLength: 2048
      x-kubernetes-validations:
        - {rule: "self == '' || self.matches('^[A-Za-z][A-Za-z0-9+.-]*://.+$')", message: "must look like scheme://..."}

# By model. A key with a leading dot is a property.
overlay:
  JobSet: *anyStatus
  JobSetSpec:
    x-kubernetes-validations:
      - rule: >-
          !has(self.startupPolicy) || self.startupPolicy.startupPolicyOrder != 'InOrder' ||
          self.replicatedJobs.all(job, !has(job.dependsOn))
        message: InOrder startup and dependsOn exclude each other
    .failurePolicy: *frozen
    .network: *frozen
    .startupPolicy: *frozen
    .successPolicy: *frozen
    .ttlSecondsAfterFinished: {minimum: 0}
    .volumeClaimPolicies: {<<: *frozen, maxItems: 50}
  ReplicatedJob:
    .dependsOn: {<<: *frozen, maxItems: 5}
    .groupName: {default: default}
    .replicas: {default: 1}
  Coordinator: {.jobIndex: {format: null}, .podIndex: {format: null}}
  DependsOn: {.status: {enum: [Ready, Complete]}}
  FailurePolicy: {.restartStrategy: {default: Recreate, enum: [Recreate, BlockingRecreate, InPlaceRestart]}}
  FailurePolicyRule:
    .action:
      enum: [FailJobSet, RestartJobSet, RestartJobSetAndIgnoreMaxRestarts, RestartJob, RestartJobAndIgnoreMaxRestarts]
  StartupPolicy: {.startupPolicyOrder: {enum: [AnyOrder, InOrder]}}
  SuccessPolicy: {.operator: {enum: [All, Any]}}
  VolumeClaimPolicy:
    x-kubernetes-validations:
      - rule: self.templates.all(claim, !has(claim.metadata.namespace) || claim.metadata.namespace == '')
        message: claim templates cannot name a namespace
    .templates: {maxItems: 50}
  VolumeRetentionPolicy: {.whenDeleted: {default: Delete, enum: [Delete, Retain]}}

  TrainingRuntimeSpec: {minProperties: 1, .template: {minProperties: 1}}
  MLPolicy:
    x-kubernetes-validations:
      - rule: >-
          [has(self.torch), has(self.mpi), has(self.jax), has(self.xgboost), has(self.flux)].filter(set, set).size() < 2
        message: set only one of torch, mpi, jax, xgboost and flux
  EnvInjection: {.targets: {maxItems: 16}}
  EnvInjectionTarget:
    .jobName: *name
    .containerNames:
      {minItems: 1, maxItems: 8, items: {maxLength: 63}, x-kubernetes-list-type: set,
       x-kubernetes-validations: [{rule: "!('node' in self)", message: container node cannot be a target}]}
  FluxMLPolicySource:
    .numProcPerNode: {default: 1, x-kubernetes-validations: [{rule: self >= 1, message: must be at least 1}]}
  NetworkTopologySpec: {.highestTierAllowed: {default: 1, format: null}, .mode: {default: hard, enum: [hard, soft]}}
  MPIMLPolicySource:
    .mpiImplementation: {default: OpenMPI, enum: [OpenMPI, ""]}
    .numProcPerNode: {default: 1}
    .runLauncherAsNode: {default: false}
    .sshAuthMountPath: {default: /root/.ssh, maxLength: 4096}
  CoschedulingPodGroupPolicySource: {.scheduleTimeoutSeconds: {default: 60}}

  TrainJob:
    <<: *anyStatus
    x-kubernetes-validations:
      - rule: "size(self.metadata.name) <= 63 && self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')"
        message: the name must be at most 63 lower-case letters, digits and dashes, and start with a letter
  TrainJobSpec:
    .activeDeadlineSeconds: {<<: *frozen, minimum: 1}
    .initializer: *frozen
    .managedBy:
      default: trainer.kubeflow.org/trainjob-controller
      maxLength: 253
      x-kubernetes-validations:
        - rule: self in ['trainer.kubeflow.org/trainjob-controller', 'kueue.x-k8s.io/multikueue']
          message: must be trainer.kubeflow.org/trainjob-controller or kueue.x-k8s.io/multikueue
        - *unchanged
    .runtimePatches: {maxItems: 16}
    .runtimeRef: *frozen
    .suspend: {default: false}
    .trainer: *frozen
  RuntimeRef:
    .apiGroup: {default: trainer.kubeflow.org, maxLength: 253}
    .kind: {default: ClusterTrainingRuntime, maxLength: 253}
    .name: *name
  Trainer:
    .args: {maxItems: 128, items: {maxLength: 1048576}}
    .command: {maxItems: 128, items: {maxLength: 1048576}}
    .env: {maxItems: 128}
    .image: {maxLength: 500}
  DatasetInitializer: *initializer
  ModelInitializer: *initializer
  RuntimePatch: {.manager: {<<: [*frozen, *name]}, .time: {format: date-time}}
  JobSetSpecPatch: {.replicatedJobs: {maxItems: 100}}
  ReplicatedJobPatch: {.name: *name}
  PodSpecPatch:
    .containers: {<<: *frozen, maxItems: 64}
    .imagePullSecrets: {<<: *frozen, maxItems: 64}
    .initContainers: {<<: *frozen, maxItems: 64}
    .schedulingGates: {maxItems: 16}
    .securityContext: *frozen
    .serviceAccountName: {<<: *frozen, maxLength: 253}
    .terminationGracePeriodSeconds: {<<: *frozen, minimum: 0}
    .tolerations: {maxItems: 128}
    .volumes: {<<: *frozen, maxItems: 128}
  ContainerPatch:
    .name: *name
    .env: {maxItems: 128}
    .volumeMounts: {maxItems: 128, x-kubernetes-list-map-keys: [name]}

  AzureDiskVolumeSource: {.fsType: {default: ext4}, .readOnly: {default: false}}
  ISCSIVolumeSource: {.iscsiInterface: {default: default}}
  RBDVolumeSource: {.keyring: {default: /etc/ceph/keyring}, .pool: {default: rbd}, .user: {default: admin}}
  ScaleIOVolumeSource: {.fsType: {default: xfs}, .storageMode: {default: ThinProvisioned}}
  ContainerRestartRuleOnExitCodes: *exitCodes
  PodFailurePolicyOnExitCodesRequirement: *exitCodes
  PersistentVolumeClaimCondition: {.lastProbeTime: {format: date-time}, .lastTransitionTime: {format: date-time}}
  PodSecurityContext: {.supplementalGroups: {items: {format: int64}}}
  ContainerPort: {.protocol: {default: TCP}}
  FileKeySelector: {.optional: {default: false}}
  GRPCAction: {.service: {default: ""}}
  ConfigMapEnvSource: *unnamed
  ConfigMapKeySelector: *unnamed
  ConfigMapProjection: *unnamed
  ConfigMapVolumeSource: *unnamed
  LocalObjectReference: *unnamed
  SecretEnvSource: *unnamed
  SecretKeySelector: *unnamed
  SecretProjection: *unnamed
