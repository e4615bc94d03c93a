apiVersion: v1
kind: List
items:
  - apiVersion: traingate.dev/v1alpha1
    kind: WorkloadKind
    metadata:
      name: rayclusters.ray.io
    spec:
      kind: RayCluster
      plural: rayclusters
      <<: &ray
        group: ray.io
        versions: [v1, v1alpha1]
        scope: Namespaced
        podSetNoun: group
        pods:
          creator: system:serviceaccount:default:kuberay-operator
          owner: {apiVersion: ray.io/v1, kind: RayCluster, name: "{name}"}
          generateName: "{name}-{podSet}-"
          addedVolumes: [ray-tls, ray-token]
        hasEditableTemplates: true
        managedBy: {field: spec.managedBy, own: [ray.io/kuberay-operator]}
        suspend: spec.suspend
        mutableWhileSuspended:
          [metadata.labels, metadata.annotations, spec.nodeSelector, spec.tolerations, spec.schedulingGates]
      podSets:
        - {each: spec.headGroupSpec, template: template, name: "'head'", count: "1"}
        - each: spec.workerGroupSpecs[*]
          <<: &workerGroup
            template: template
            name: item.?groupName.orValue('')
            # KubeRay keeps `replicas` within the group's bounds, and each replica is `numOfHosts` pods, or one at least.
            count: >-
              item.?suspend.orValue(false) ? 0 : [item.?numOfHosts.orValue(1), 1].max() *
                [[item.?replicas.orValue(0), item.?minReplicas.orValue(0)].max(), ?item.?maxReplicas].min()
      controller:
        name: kuberay
        accounts: &accounts [system:serviceaccount:default:kuberay-operator]
        # This Job cleans Redis up when the cluster is deleted.
        makes: [{apiVersion: batch/v1, kind: Job, plural: jobs}]
      kueue: {takes: "true", alsoWrites: [metadata.annotations]}
      deadlines:
        - {of: Pod, field: spec.headGroupSpec.template.spec.activeDeadlineSeconds}
        - {of: Pod, field: "spec.workerGroupSpecs[*].template.spec.activeDeadlineSeconds"}
      secretNames:
        - spec.authOptions.secretName
        - spec.autoscalerOptions.env[*].valueFrom.secretKeyRef.name
        - spec.autoscalerOptions.envFrom[*].secretRef.name
        - spec.gcsFaultToleranceOptions.redisPassword.valueFrom.secretKeyRef.name
        - spec.gcsFaultToleranceOptions.redisUsername.valueFrom.secretKeyRef.name
        - spec.headGroupSpec.ingressOptions.tls[*].secretName
        - spec.historyServerOptions.collectorOptions.env[*].valueFrom.secretKeyRef.name
      counts:
        - spec.workerGroupSpecs[*].replicas
        - spec.workerGroupSpecs[*].minReplicas
        - spec.workerGroupSpecs[*].maxReplicas
        - spec.workerGroupSpecs[*].suspend
      # The autoscaler lists here the pods that it wants gone.
      ignoredFields: ["spec.workerGroupSpecs[*].scaleStrategy"]
      types:
        spec.workerGroupSpecs[*].groupName: string
        spec.workerGroupSpecs[*].replicas: integer
        spec.workerGroupSpecs[*].minReplicas: integer
        spec.workerGroupSpecs[*].maxReplicas: integer
        spec.workerGroupSpecs[*].numOfHosts: integer
        spec.workerGroupSpecs[*].suspend: boolean

  - apiVersion: traingate.dev/v1alpha1
    kind: WorkloadKind
    metadata:
      name: rayjobs.ray.io
    spec:
      kind: RayJob
      plural: rayjobs
      <<: *ray
      podSets:
        - {each: spec.rayClusterSpec.headGroupSpec, template: template, name: "'head'", count: "1"}
        - {each: "spec.rayClusterSpec.workerGroupSpecs[*]", <<: *workerGroup}
        - each: spec.submitterPodTemplate
          name: "'submitter'"
          count: "object.spec.?submissionMode.orValue('K8sJobMode') == 'K8sJobMode' ? 1 : 0"
      implied:
        # KubeRay runs this pod if the job has no template for it, and Kueue writes it into the job on admission.
        - field: spec.submitterPodTemplate
          value: >-
            object.?spec.?submissionMode.orValue('K8sJobMode') != 'K8sJobMode' ? null :
            object.?spec.?rayClusterSpec.?headGroupSpec.?template.?spec.?containers[?0].?image.optMap(image, {
              'spec': {
                'restartPolicy': 'Never',
                'containers': [{
                  'name': 'ray-job-submitter',
                  'image': image,
                  'resources': {
                    'requests': {'cpu': '500m', 'memory': '200Mi'},
                    'limits': {'cpu': '1', 'memory': '1Gi'}
                  }
                }]
              }
            }).orValue(null)
      controller:
        name: kuberay
        accounts: *accounts
        makes:
          - {apiVersion: ray.io/v1, kind: RayCluster, plural: rayclusters, copyOf: spec.rayClusterSpec}
          # This Job runs the submitter.
          - {apiVersion: batch/v1, kind: Job, plural: jobs}
      kueue:
        takes: size(object.?spec.?clusterSelector.orValue({})) == 0
        alsoWrites: [metadata.annotations, spec.submitterPodTemplate]
      ttls:
        # The CRD fills in 0. The TTL removes the cluster, and the RayJob stays.
        - {of: RayJob, field: spec.ttlSecondsAfterFinished, seconds: "item == 0 ? null : item"}
      deadlines:
        - {of: RayJob, field: spec.activeDeadlineSeconds}
        - {of: Pod, field: spec.rayClusterSpec.headGroupSpec.template.spec.activeDeadlineSeconds}
        - {of: Pod, field: "spec.rayClusterSpec.workerGroupSpecs[*].template.spec.activeDeadlineSeconds"}
        - {of: Pod, field: spec.submitterPodTemplate.spec.activeDeadlineSeconds}
      secretNames:
        - spec.rayClusterSpec.authOptions.secretName
        - spec.rayClusterSpec.autoscalerOptions.env[*].valueFrom.secretKeyRef.name
        - spec.rayClusterSpec.autoscalerOptions.envFrom[*].secretRef.name
        - spec.rayClusterSpec.gcsFaultToleranceOptions.redisPassword.valueFrom.secretKeyRef.name
        - spec.rayClusterSpec.gcsFaultToleranceOptions.redisUsername.valueFrom.secretKeyRef.name
        - spec.rayClusterSpec.headGroupSpec.ingressOptions.tls[*].secretName
        - spec.rayClusterSpec.historyServerOptions.collectorOptions.env[*].valueFrom.secretKeyRef.name
      counts:
        - spec.rayClusterSpec.workerGroupSpecs[*].replicas
        - spec.rayClusterSpec.workerGroupSpecs[*].minReplicas
        - spec.rayClusterSpec.workerGroupSpecs[*].maxReplicas
        - spec.rayClusterSpec.workerGroupSpecs[*].suspend
      types:
        spec.rayClusterSpec.workerGroupSpecs[*].groupName: string
        spec.rayClusterSpec.workerGroupSpecs[*].replicas: integer
        spec.rayClusterSpec.workerGroupSpecs[*].minReplicas: integer
        spec.rayClusterSpec.workerGroupSpecs[*].maxReplicas: integer
        spec.rayClusterSpec.workerGroupSpecs[*].numOfHosts: integer
        spec.rayClusterSpec.workerGroupSpecs[*].suspend: boolean
        spec.submissionMode: string
        spec.clusterSelector: map
