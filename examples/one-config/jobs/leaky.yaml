# The Config forbids its Secret, and the policy beside that wants a label.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: leaky
spec:
  replicatedJobs:
    - name: workers
      template:
        spec:
          template:
            spec:
              containers:
                - name: train
                  image: registry.example.com/trainer:1
                  envFrom:
                    - secretRef: {name: prod-db}
