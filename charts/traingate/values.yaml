# docs/reference/operations.md explains these. values.schema.json refuses a key that is misspelt.
# As a dependency of another chart, this one also takes `global`, and `enabled` for the dependency's `condition`.

image:
  # Build the Dockerfile, push it to your registry, and name it here.
  repository: traingate
  # Default: the chart's appVersion.
  tag: ""
  # Wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
fullnameOverride: ""

# The Config document (docs/reference/configuration.md) without its apiVersion and kind. A change needs no restart.
config:
  # Kinds to judge besides JobSet, TrainJob and the runtimes (docs/reference/kinds.md):
  # workloadKinds: [Job, CronJob, PyTorchJob, RayJob, RayCluster]

  # These users' updates also go through while the webhook is down, except that Trainer cannot start a JobSet then.
  # A default account, here or in outageUsers, counts only if it may patch JobSets in every namespace.
  controllers:
    trainer:
      - system:serviceaccount:kubeflow-system:kubeflow-trainer-controller-manager
      - system:serviceaccount:kubeflow:kubeflow-trainer-controller-manager
    kueue: [system:serviceaccount:kueue-system:kueue-controller-manager]
    multikueue: []
# A ConfigMap of your own with the key config.yaml, in place of `config`. Keep `config.controllers` and
# `config.workloadKinds` equal to its own, because the webhook configurations follow them.
existingConfigMap: ""

# More policies by name, each a file's text or one document: --set-file policies.gpu-limit=policy.yaml
policies: {}
# ConfigMaps of your own, in which each .yaml, .yml or .json key is a policy file.
policyConfigMaps: []
builtinPolicies: true

# Policy and NamespacedPolicy resources, and the cluster's own policies for Pods and Jobs (docs/reference/cluster-policies.md).
clusterPolicies:
  enabled: false
  # They are kept when the chart is uninstalled, and so are the policies.
  installCRDs: true
  # Whether the roles admin and edit may write NamespacedPolicies, and view may read them.
  aggregateRoles: true
  # Whether traingate may list and watch all ConfigMaps, for policies that look one up or take one as params.
  readConfigMaps: true

rbac:
  # More kinds that policies look up or take as params, as in [{apiGroups: [example.com], resources: [budgets]}].
  reads: []
  # Groups whose commands may read this release's Config and policy files, such as [system:authenticated].
  configReaders: []

# What the webhook may list and watch in order to say why a job would never start (docs/reference/will-it-start/reads.md).
inventory:
  # The built-in policies whose reads are allowed, such as [queue, node-fit]. `auto` means those that `config` leaves on
  # in any namespace, and with existingConfigMap those that are on by default.
  policies: auto
  # Whether `references` looks for Secrets. traingate asks only for their metadata, but the permission that this takes
  # would let it read every Secret in the cluster.
  secrets: false

# A stored job gets a Warning Event for each of its warnings, which SDKs, Argo CD and Flux would not show otherwise
# (docs/reference/events.md). traingate may then read every job of the kinds that are on.
events:
  enabled: true

webhook:
  # false removes the webhook configurations, so that nothing is checked.
  enabled: true
  # For users' writes. Ignore admits them unchecked while the webhook is down.
  failurePolicy: Fail
  timeoutSeconds: 5
  # The release's own namespace is always excluded.
  excludeNamespaces: []
  # These are excluded too, but only for the kinds in config.workloadKinds.
  systemNamespaces: [kube-system, kube-public, kube-node-lease]
  # More users whose updates go through while the webhook is down: JobSet's controller, alone or as Trainer installs it.
  outageUsers:
    - system:serviceaccount:jobset-system:jobset-controller-manager
    - system:serviceaccount:jobset-system:jobset-controller
    - system:serviceaccount:kubeflow-system:jobset-controller-manager
    - system:serviceaccount:kubeflow-system:jobset-controller
    - system:serviceaccount:kubeflow:jobset-controller-manager
  # For both webhook configurations. They have admissions.enforcer/disabled: "true", for AKS, unless it is set here.
  annotations: {}

# See certs/README.md.
tls:
  # selfManaged, certManager or existingSecret.
  mode: selfManaged
  # How long a serving certificate lasts, unless you supply it.
  days: 365
  certManager:
    # Default: a CA of the release's own.
    issuerRef: {}
  existingSecret:
    # With the keys tls.crt and tls.key.
    name: ""
    # In PEM. Leave it empty only if something else injects it.
    caBundle: ""
    # Says that something does. It is not needed if webhook.annotations asks cert-manager or OpenShift to.
    caBundleInjected: false
  # With this, only the API server can call, and answers have the full messages (docs/reference/answers.md).
  clientAuth:
    # A ConfigMap with the key ca.crt. If set, reviews need a client certificate from that CA.
    caConfigMap: ""
    # The common names to accept. Default: any.
    names: []

replicas: 2
# Processes per replica. Each can use one core.
workers: 2
# How long a replica keeps serving after SIGTERM, while API servers learn that it is going.
drainSeconds: 10
# "[::]" in an IPv6 cluster.
bindAddress: 0.0.0.0
# 10250 on a private GKE cluster, and never that on Fargate or with hostNetwork (docs/reference/managed-clusters.md).
containerPort: 8443
# For a control plane that cannot reach pods' addresses, as on EKS with an overlay CNI. Each replica needs its own node.
hostNetwork: false
service:
  port: 443

# No CPU limit: throttling makes reviews miss their deadline.
resources:
  requests: {cpu: 250m, memory: 256Mi}
  limits: {memory: 512Mi}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 6
  targetCPUUtilizationPercentage: 80

networkPolicy:
  enabled: false
  # Peers that may connect: the API servers and Prometheus. Default: any, on the webhook's port alone.
  from: []
  # Where the API server is. Default: anywhere, on these ports alone.
  to: []
  apiServerPorts: [443, 6443]

# A CronJob that keeps a PolicyReport for each object with findings (docs/reference/reports.md). It needs the reports' CRDs.
reports:
  enabled: false
  schedule: "17 * * * *"
  # Such as Europe/Paris. Default: that of kube-controller-manager.
  timeZone: ""
  # true starts no more runs, and leaves the reports as they are.
  suspend: false
  # A run that takes longer is ended, and counts as failed.
  activeDeadlineSeconds: 3000
  # Default: the webhook's `resources`.
  resources: {}

# The first two need the Prometheus Operator's CRDs, and the third Grafana's dashboard sidecar.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
alerts:
  enabled: false
  labels: {}
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
