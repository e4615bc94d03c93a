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
          addedVolumes: [ray-tls, ray-token, gcs-storage]
        hasEditableTemplates: true
        managedBy: {field: spec.managedBy, own: [ray.io/kuberay-operator]}
        suspend: spec.suspend
        mutableWhileSuspended:
          [metadata.labels, metadata.annotations, spec.nodeSelector, spec.tolerations, spec.schedulingGates]
      podSets:
        - each: spec.headGroupSpec
          <<: &head
            template: template
            name: "'head'"
            count: "1"
            # The first container gets shared memory unless it has its own. Its logs are shared with those that
            # KubeRay adds.
            addedVolumes: &addedVolumes >-
              [object.spec.?rayClusterSpec.orValue(object.spec)].map(cluster, {
                'shared-mem': 'plasma-directory' in item.?rayStartParams.orValue({}) ||
                  item.?template.?spec.?containers[?0].?volumeMounts.orValue([])
                    .exists(mount, mount.?mountPath.orValue('') == '/dev/shm'),
                'ray-logs': !has(cluster.historyServerOptions) &&
                  !(key == 'headGroupSpec' && cluster.?enableInTreeAutoscaling.orValue(false))
              }).map(isLeftOut, isLeftOut.filter(name, !isLeftOut[name]))[0]
          addedContainers:
            - name: autoscaler
              field: spec.autoscalerOptions
              when: object.spec.?enableInTreeAutoscaling.orValue(false)
            - &collector {name: collector, field: spec.historyServerOptions.collectorOptions}
        - each: spec.workerGroupSpecs[*]
          addedContainers: [*collector]
          # Ray uses each replica as it comes.
          gang: {minimum: "item.?numOfHosts.orValue(1) > 1 ? item.numOfHosts : 0"}
          <<: &workerGroup
            template: template
            addedVolumes: *addedVolumes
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
        spec.enableInTreeAutoscaling: boolean
        spec.headGroupSpec.rayStartParams: map
        spec.workerGroupSpecs[*].rayStartParams: map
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
        - each: spec.rayClusterSpec.headGroupSpec
          <<: *head
          addedContainers:
            - name: autoscaler
              field: spec.rayClusterSpec.autoscalerOptions
              when: object.spec.rayClusterSpec.?enableInTreeAutoscaling.orValue(false)
            - &jobsCollector {name: collector, field: spec.rayClusterSpec.historyServerOptions.collectorOptions}
        - each: spec.rayClusterSpec.workerGroupSpecs[*]
          <<: *workerGroup
          addedContainers: [*jobsCollector]
          # KubeRay submits the job once all pods run, but the autoscaler may take a group down to its minimum first.
          gang:
            minimum: >-
              object.spec.rayClusterSpec.?enableInTreeAutoscaling.orValue(false) ?
                item.?minReplicas.orValue(0) * item.?numOfHosts.orValue(1) : null
        - each: spec.submitterPodTemplate
          name: "'submitter'"
          count: "object.spec.?submissionMode.orValue('K8sJobMode') == 'K8sJobMode' ? 1 : 0"
          isQueued: object.spec.?submissionMode.orValue('K8sJobMode') == 'K8sJobMode'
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
        takes: &hasOwnCluster size(object.?spec.?clusterSelector.orValue({})) == 0
        canTake: *hasOwnCluster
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
        spec.rayClusterSpec.enableInTreeAutoscaling: boolean
        spec.rayClusterSpec.headGroupSpec.rayStartParams: map
        spec.rayClusterSpec.workerGroupSpecs[*].rayStartParams: map
        spec.rayClusterSpec.workerGroupSpecs[*].groupName: string
        spec.rayClusterSpec.workerGroupSpecs[*].replicas: integer
        spec.rayClusterSpec.workerGroupSpecs[*].minReplicas: integer
        spec.rayClusterSpec.workerGroupSpecs[*].maxReplicas: integer
        spec.rayClusterSpec.workerGroupSpecs[*].numOfHosts: integer
        spec.rayClusterSpec.workerGroupSpecs[*].suspend: boolean
        spec.submissionMode: string
        spec.clusterSelector: map
