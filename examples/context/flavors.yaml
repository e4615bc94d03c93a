apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: spot
spec:
  nodeLabels: {cloud.google.com/gke-spot: "true"}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: reserved
spec:
  nodeLabels: {cloud.google.com/gke-nodepool: reserved}
