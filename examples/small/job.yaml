# Four pods that need no GPU, so that any cluster admits the job without a warning.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: small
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
                  image: registry.example.com/ml/trainer:1.4.2
                  resources:
                    limits: {memory: 64Mi}
