fixtures:
  - &job
    apiVersion: jobset.x-k8s.io/v1alpha2
    kind: JobSet
    metadata: {name: llm, namespace: ml}
    spec:
      replicatedJobs:
        - name: workers
          template:
            spec:
              parallelism: 4
              completions: 4
              template:
                spec:
                  containers:
                    - name: train
                      image: "trainer:1"
cases:
  - name: nothing is said of a kind that cannot be seen
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.serviceAccountName: trainr
    context:
      - apiVersion: v1
        kind: ConfigMap
        metadata: {name: settings, namespace: ml}
        data: {epochs: '3'}
  - name: a mistyped ServiceAccount
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.serviceAccountName: trainr
    context:
      - apiVersion: v1
        kind: ServiceAccount
        metadata: {name: trainer, namespace: ml}
    findings:
      - rule: service-account
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.serviceAccountName
        message: >-
          there is no ServiceAccount "trainr" in namespace "ml"; did you mean 'trainer'?
  - name: a mistyped PriorityClass
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.priorityClassName: hihg
    context:
      - apiVersion: scheduling.k8s.io/v1
        kind: PriorityClass
        metadata: {name: high}
        value: 1000
    findings:
      - rule: priority-class
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.priorityClassName
        message: >-
          there is no PriorityClass "hihg"; did you mean 'high'?
  - name: a missing RuntimeClass
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.runtimeClassName: nvidia
    context:
      - apiVersion: node.k8s.io/v1
        kind: RuntimeClass
        metadata: {name: kata}
        handler: kata
    findings:
      - rule: runtime-class
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.runtimeClassName
        message: >-
          there is no RuntimeClass "nvidia"; create it, or name another
  - name: a missing claim may still come, so it is never certain
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.volumes:
        [{name: data, persistentVolumeClaim: {claimName: datasets}}]
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].volumeMounts: [{name: data, mountPath: /data}]
    config: {cannotStart: Deny}
    context:
      - apiVersion: v1
        kind: PersistentVolumeClaim
        metadata: {name: dataset, namespace: ml}
        spec: {accessModes: [ReadWriteMany]}
    findings:
      - rule: claim
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.volumes[0].persistentVolumeClaim.claimName
        message: >-
          there is no PersistentVolumeClaim "datasets" in namespace "ml"; did you mean 'dataset'?
  - name: a claim for one node
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.volumes:
        [{name: data, persistentVolumeClaim: {claimName: dataset}}]
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].volumeMounts: [{name: data, mountPath: /data}]
    context:
      - apiVersion: v1
        kind: PersistentVolumeClaim
        metadata: {name: dataset, namespace: ml}
        spec: {accessModes: [ReadWriteOnce]}
    findings:
      - rule: shared-claim
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.volumes[0].persistentVolumeClaim.claimName
        message: >-
          4 pods share PersistentVolumeClaim "dataset", which is ReadWriteOnce, so only those on one node can mount it;
          use a ReadWriteMany claim
  - name: a claim for many nodes is fine
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.volumes:
        [{name: data, persistentVolumeClaim: {claimName: dataset}}]
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].volumeMounts: [{name: data, mountPath: /data}]
    context:
      - apiVersion: v1
        kind: PersistentVolumeClaim
        metadata: {name: dataset, namespace: ml}
        spec: {accessModes: [ReadWriteMany]}
  - name: a mistyped ConfigMap
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].envFrom: [{configMapRef: {name: setting}}]
    context:
      - apiVersion: v1
        kind: ConfigMap
        metadata: {name: settings, namespace: ml}
        data: {epochs: '3'}
    findings:
      - rule: config-map
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].envFrom[0].configMapRef.name
        message: >-
          there is no ConfigMap "setting" in namespace "ml"; did you mean 'settings'?
  - name: a mistyped key
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].env:
        [{name: EPOCHS, valueFrom: {configMapKeyRef: {name: settings, key: epoch}}}]
    context:
      - apiVersion: v1
        kind: ConfigMap
        metadata: {name: settings, namespace: ml}
        data: {epochs: '3'}
    findings:
      - rule: key
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].env[0].valueFrom.configMapKeyRef.key
        message: >-
          ConfigMap "settings" has no key "epoch"; did you mean 'epochs'?
  - name: a mistyped Secret
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].envFrom: [{secretRef: {name: hf-tokn}}]
    context:
      - apiVersion: v1
        kind: Secret
        metadata: {name: hf-token, namespace: ml}
    findings:
      - rule: secret
        action: Warn
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].envFrom[0].secretRef.name
        message: >-
          there is no Secret "hf-tokn" in namespace "ml"; did you mean 'hf-token'?

  - name: a misspelt template for devices, and a class that is not installed
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.resourceClaims:
        - {name: first, resourceClaimTemplateName: one-gup}
        - {name: second, resourceClaimTemplateName: one-gpu}
    context:
      - apiVersion: resource.k8s.io/v1
        kind: ResourceClaimTemplate
        metadata: {name: one-gpu, namespace: ml}
        spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com}}]}}}
      - {apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu.amd.com}}
    findings:
      - rule: resource-claim-template
        action: Warn
        message: there is no ResourceClaimTemplate "one-gup" in namespace "ml"; did you mean 'one-gpu'?
      - rule: device-class
        action: Warn
        message: >-
          ResourceClaimTemplate "one-gpu" asks for DeviceClass "gpu.nvidia.com", which does not exist; did you mean
          'gpu.amd.com'?

  - name: a misspelt StorageClass, beside a claim for a volume that exists
    object: *job
    set:
      spec.volumeClaimPolicies:
        - templates:
            - {metadata: {name: data}, spec: {storageClassName: standrad}}
            - {metadata: {name: models}, spec: {storageClassName: manual, volumeName: models}}
    context:
      - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: standard}}
    findings:
      - rule: storage-class
        action: Warn
        field: spec.volumeClaimPolicies[0].templates[0].spec.storageClassName
        message: there is no StorageClass "standrad"; did you mean 'standard'?
