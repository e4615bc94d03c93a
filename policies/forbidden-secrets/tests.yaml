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
              parallelism: 2
              completions: 2
              template:
                spec:
                  containers: [{name: train, image: "trainer:1"}]
  - &runtime
    apiVersion: trainer.kubeflow.org/v1alpha1
    kind: ClusterTrainingRuntime
    metadata: {name: torch}
    spec:
      mlPolicy: {numNodes: 1, torch: {}}
      template:
        spec:
          replicatedJobs:
            - name: node
              template:
                metadata:
                  labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
                spec:
                  template:
                    spec:
                      containers: [{name: node, image: "torch:2"}]
  - &trainjob
    apiVersion: trainer.kubeflow.org/v1alpha1
    kind: TrainJob
    metadata: {name: tune, namespace: ml}
    spec:
      runtimeRef: {name: torch}
context: [*runtime]
cases:
  - name: other Secrets are fine, however alike
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.imagePullSecrets: [{name: mlrun-auth-secrets}, {name: mlrun-auth-secrets-x}, {name: mlrun-project-secrets-a}, {}]
  - name: a forbidden Secret is denied
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].env: [{name: T, valueFrom: {secretKeyRef: {name: mlrun-auth-secrets.x, key: k}}}]
    findings:
      - rule: reference
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].env[0].valueFrom.secretKeyRef.name
        message: >-
          Secret "mlrun-auth-secrets.x" is forbidden; remove the reference at
          spec.replicatedJobs[0].template.spec.template.spec.containers[0].env[0].valueFrom.secretKeyRef.name
  - name: unless the requester is exempt
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].env: [{name: T, valueFrom: {secretKeyRef: {name: mlrun-auth-secrets.x, key: k}}}]
    params: {exemptUsers: [mlrun]}
    user: mlrun
  - name: patterns are globs
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.imagePullSecrets: [{name: root-1}, {name: root-12}]
    params: {patterns: ["root-?"]}
    findings:
      - rule: reference
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.imagePullSecrets[0].name
        message: >-
          Secret "root-1" is forbidden; remove the reference at
          spec.replicatedJobs[0].template.spec.template.spec.imagePullSecrets[0].name
  - name: with no patterns nothing is forbidden
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers[0].env: [{name: T, valueFrom: {secretKeyRef: {name: mlrun-auth-secrets.x, key: k}}}]
    params: {patterns: []}
  - name: all 18 places of a pod spec are covered
    object: *job
    set:
      spec.replicatedJobs[0].template.spec.template.spec.containers:
        - name: c
          env: [{name: T, valueFrom: {secretKeyRef: {name: mlrun-auth-secrets.x, key: k}}}]
          envFrom: [{secretRef: {name: mlrun-auth-secrets.x}}]
      spec.replicatedJobs[0].template.spec.template.spec.initContainers:
        - name: c
          env: [{name: T, valueFrom: {secretKeyRef: {name: mlrun-auth-secrets.x, key: k}}}]
          envFrom: [{secretRef: {name: mlrun-auth-secrets.x}}]
      spec.replicatedJobs[0].template.spec.template.spec.ephemeralContainers:
        - name: c
          env: [{name: T, valueFrom: {secretKeyRef: {name: mlrun-auth-secrets.x, key: k}}}]
          envFrom: [{secretRef: {name: mlrun-auth-secrets.x}}]
      spec.replicatedJobs[0].template.spec.template.spec.imagePullSecrets: [{name: mlrun-auth-secrets.x}]
      spec.replicatedJobs[0].template.spec.template.spec.volumes:
        - {name: v0, secret: {secretName: mlrun-auth-secrets.x}}
        - {name: v1, azureFile: {secretName: mlrun-auth-secrets.x}}
        - {name: v2, projected: {sources: [{secret: {name: mlrun-auth-secrets.x}}]}}
        - {name: v3, csi: {nodePublishSecretRef: {name: mlrun-auth-secrets.x}}}
        - {name: v4, cephfs: {secretRef: {name: mlrun-auth-secrets.x}}}
        - {name: v5, cinder: {secretRef: {name: mlrun-auth-secrets.x}}}
        - {name: v6, flexVolume: {secretRef: {name: mlrun-auth-secrets.x}}}
        - {name: v7, iscsi: {secretRef: {name: mlrun-auth-secrets.x}}}
        - {name: v8, rbd: {secretRef: {name: mlrun-auth-secrets.x}}}
        - {name: v9, scaleIO: {secretRef: {name: mlrun-auth-secrets.x}}}
        - {name: v10, storageos: {secretRef: {name: mlrun-auth-secrets.x}}}
    findings:
      - rule: reference
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].env[0].valueFrom.secretKeyRef.name
      - rule: reference
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.containers[0].envFrom[0].secretRef.name
      - rule: reference
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.initContainers[0].env[0].valueFrom.secretKeyRef.name
      - rule: reference
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.initContainers[0].envFrom[0].secretRef.name
      - rule: reference
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.ephemeralContainers[0].env[0].valueFrom.secretKeyRef.name
      - rule: reference
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.ephemeralContainers[0].envFrom[0].secretRef.name
      - rule: reference
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.imagePullSecrets[0].name
      - rule: reference
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.volumes[0].secret.secretName
      - rule: reference
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.volumes[1].azureFile.secretName
      - rule: reference
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.volumes[2].projected.sources[0].secret.name
      - rule: reference
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.volumes[3].csi.nodePublishSecretRef.name
      - rule: reference
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.volumes[4].cephfs.secretRef.name
      - rule: reference
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.volumes[5].cinder.secretRef.name
      - rule: reference
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.volumes[6].flexVolume.secretRef.name
      - rule: reference
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.volumes[7].iscsi.secretRef.name
      - rule: reference
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.volumes[8].rbd.secretRef.name
      - rule: reference
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.volumes[9].scaleIO.secretRef.name
      - rule: reference
        action: Deny
        field: spec.replicatedJobs[0].template.spec.template.spec.volumes[10].storageos.secretRef.name
  - name: a TrainJob's own references are checked even without its runtime
    object: *trainjob
    set:
      spec.trainer.env: [{name: T, valueFrom: {secretKeyRef: {name: mlrun-auth-secrets.x, key: k}}}]
      spec.initializer.model.secretRef.name: mlrun-auth-secrets.x
    context: []
    unchecked: true
    findings:
      - rule: reference
        action: Deny
        field: spec.trainer.env[0].valueFrom.secretKeyRef.name
        message: >-
          Secret "mlrun-auth-secrets.x" is forbidden; remove the reference at
          spec.trainer.env[0].valueFrom.secretKeyRef.name
      - rule: reference
        action: Deny
        field: spec.initializer.model.secretRef.name
        message: >-
          Secret "mlrun-auth-secrets.x" is forbidden; remove the reference at spec.initializer.model.secretRef.name
  - name: so is a patch
    object: *trainjob
    set:
      spec.runtimePatches:
        - manager: example.com/me
          trainingRuntimeSpec:
            template:
              spec:
                replicatedJobs:
                  - name: node
                    template: {spec: {template: {spec: {imagePullSecrets: [{name: mlrun-auth-secrets.x}]}}}}
    findings:
      - rule: reference
        action: Deny
        field: spec.runtimePatches[0].trainingRuntimeSpec.template.spec.replicatedJobs[0].template.spec.template.spec.imagePullSecrets[0].name
        message: >-
          Secret "mlrun-auth-secrets.x" is forbidden; remove the reference at
          spec.runtimePatches[0].trainingRuntimeSpec.template.spec.replicatedJobs[0].template.spec.template.spec.imagePullSecrets[0].name
  - name: so are the overrides of Trainer 2.0 and 2.1
    object: *trainjob
    set:
      spec.podSpecOverrides: [{targetJobs: [{name: node}], volumes: [{name: a, secret: {secretName: mlrun-auth-secrets.x}}]}]
      spec.podTemplateOverrides: [{targetJobs: [{name: node}], spec: {imagePullSecrets: [{name: mlrun-auth-secrets.x}]}}]
    findings:
      - rule: reference
        action: Deny
        field: spec.podSpecOverrides[0].volumes[0].secret.secretName
        message: >-
          Secret "mlrun-auth-secrets.x" is forbidden; remove the reference at
          spec.podSpecOverrides[0].volumes[0].secret.secretName
      - rule: reference
        action: Deny
        field: spec.podTemplateOverrides[0].spec.imagePullSecrets[0].name
        message: >-
          Secret "mlrun-auth-secrets.x" is forbidden; remove the reference at
          spec.podTemplateOverrides[0].spec.imagePullSecrets[0].name

  - name: a CSI driver is told of a Secret by its name in any case, or by that of a storage account
    object: *job
    params: {patterns: ["mlrun-auth-secrets.*", azure-storage-account-prod-secret]}
    set:
      spec.replicatedJobs[0].template.spec.template.spec.volumes:
        - {name: a, csi: {driver: smb.csi.k8s.io, volumeAttributes: {SECRETNAME: mlrun-auth-secrets.x}}}
        - {name: b, csi: {driver: file.csi.azure.com, volumeAttributes: {storageAccount: prod}}}
        - {name: c, csi: {driver: blob.csi.azure.com, volumeAttributes: {storageAccount: prod, secretName: own}}}
    findings:
      - {rule: reference, action: Deny, field: "spec.replicatedJobs[0].template.spec.template.spec.volumes[0].csi.volumeAttributes.SECRETNAME"}
      - {rule: reference, action: Deny, field: "spec.replicatedJobs[0].template.spec.template.spec.volumes[1].csi.volumeAttributes.storageAccount"}
