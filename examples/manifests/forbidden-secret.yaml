# Denied: it reads a Secret that holds another user's credentials.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: forbidden-secret
spec:
  ttlSecondsAfterFinished: 3600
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
                  image: registry.example.com/ml/trainer:1.4.2
                  resources:
                    limits: {nvidia.com/gpu: 8}
                  envFrom:
                    - secretRef:
                        name: mlrun-auth-secrets.5f3a
