# The two runtimes differ only in their names and their scope.
apiVersion: v1
kind: List
items:
  - apiVersion: traingate.dev/v1alpha1
    kind: WorkloadKind
    metadata:
      name: trainingruntimes.trainer.kubeflow.org
    spec:
      kind: TrainingRuntime
      plural: trainingruntimes
      scope: Namespaced
      <<: &runtime
        group: trainer.kubeflow.org
        versions: [v1alpha1]
        isTemplate: true
        hasEditableTemplates: true
        # A runtime's own spec is left to its CRD, which in some distributions has a TTL.
        holds:
          kind: JobSet
          at: spec.template
          specFields:
            [replicatedJobs, network, successPolicy, failurePolicy, startupPolicy, coordinator, volumeClaimPolicies]
        ttls:
          - {of: Runtime, field: spec.ttlSecondsAfterFinished}
        types:
          spec.mlPolicy.numNodes: integer
          spec.mlPolicy.mpi: map
  - apiVersion: traingate.dev/v1alpha1
    kind: WorkloadKind
    metadata:
      name: clustertrainingruntimes.trainer.kubeflow.org
    spec:
      kind: ClusterTrainingRuntime
      plural: clustertrainingruntimes
      scope: Cluster
      <<: *runtime
