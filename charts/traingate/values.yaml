# `make generate` makes docs/reference/chart-values.md from the comment above each value.

image:
  # The image. Build the Dockerfile, push the result to your registry, and name it here.
  repository: traingate
  # The image's tag. If it is empty, the chart's `appVersion` is used.
  tag: ""
  # The image's digest. If it is set, the tag is ignored.
  digest: ""
  # `Always`, `IfNotPresent` or `Never`.
  pullPolicy: IfNotPresent
# The pods' `imagePullSecrets`, such as `[{name: registry}]`.
imagePullSecrets: []
# The name of the chart's objects. If it is empty, the name is made from the release's name.
fullnameOverride: ""

# The Config, without its `apiVersion` and `kind`. Its keys are in docs/reference/config-keys.md.
# A change needs no restart. By default it names only the usual accounts of Trainer and Kueue.
config:
  # workloadKinds: [Job, CronJob, PyTorchJob, RayJob, RayCluster]
  controllers:
    trainer:
      - system:serviceaccount:kubeflow-system:kubeflow-trainer-controller-manager
      - system:serviceaccount:kubeflow:kubeflow-trainer-controller-manager
    kueue: [system:serviceaccount:kueue-system:kueue-controller-manager]
    multikueue: []
# The name of a ConfigMap of your own, whose key `config.yaml` the webhook reads in place of `config`.
# Keep `config.controllers` and `config.workloadKinds` the same as in that file, because the chart makes the webhook
# configurations from them.
existingConfigMap: ""

# Your own policies, by name. Each value is the text of a file or one YAML document, as with
# `--set-file policies.gpu-limit=policy.yaml`.
policies: {}
# The names of ConfigMaps of your own. Each key in them that ends in `.yaml`, `.yml` or `.json` is loaded as a policy file.
policyConfigMaps: []
# Whether to load the built-in policies.
builtinPolicies: true

clusterPolicies:
  # Whether to load the policies that are stored in the cluster: Policy and NamespacedPolicy resources, and the cluster's
  # own policies for Pods and Jobs. See docs/reference/cluster-policies.md.
  enabled: false
  # Whether to install the CRDs of Policy and NamespacedPolicy. Uninstalling the chart keeps the CRDs and the policies.
  installCRDs: true
  # Whether the roles `admin` and `edit` may write NamespacedPolicies, and the role `view` may read them.
  aggregateRoles: true
  # Whether traingate may list and watch all ConfigMaps, for policies that look one up or take one as params.
  readConfigMaps: true

rbac:
  # More kinds that traingate may list and watch, for policies that look them up or take them as params.
  # An example is `[{apiGroups: [example.com], resources: [budgets]}]`.
  reads: []
  # The groups that may read this release's Config and policy files, such as `[system:authenticated]`. Commands such as
  # `traingate explain` then use the same rules as the webhook.
  configReaders: []

inventory:
  # The built-in policies whose kinds traingate may list and watch, such as `[queue, node-fit]`. `auto` means those that
  # `config` leaves on in any namespace. With `existingConfigMap`, it means those that are on by default.
  # See docs/reference/will-it-start/reads.md.
  policies: auto
  # Whether the `references` policy looks for missing Secrets. traingate asks only for their metadata, but the permission
  # that it needs for this would let it read every Secret in the cluster.
  secrets: false

events:
  # Whether a stored job gets a Warning Event for each of its warnings. traingate may then read every job of the kinds
  # that are switched on. See docs/reference/events.md.
  enabled: true

webhook:
  # Whether to install the webhook configurations. With `false`, nothing is checked.
  enabled: true
  # What happens to a write while the webhook is down. `Ignore` admits it unchecked. `Fail` refuses it, unless it is one
  # of those in docs/reference/guarantees.md#what-an-outage-does.
  failurePolicy: Fail
  # How long the API server waits for an answer, from 1 to 30 seconds.
  timeoutSeconds: 5
  # The namespaces in which no job is checked. The release's own namespace is always excluded too.
  excludeNamespaces: []
  # The namespaces in which the kinds of `config.workloadKinds` are not checked.
  systemNamespaces: [kube-system, kube-public, kube-node-lease]
  # More users whose updates pass while the webhook is down. The defaults are the usual accounts of JobSet's controller.
  # See docs/reference/operations.md#controller-accounts.
  outageUsers:
    - system:serviceaccount:jobset-system:jobset-controller-manager
    - system:serviceaccount:jobset-system:jobset-controller
    - system:serviceaccount:kubeflow-system:jobset-controller-manager
    - system:serviceaccount:kubeflow-system:jobset-controller
    - system:serviceaccount:kubeflow:jobset-controller-manager
  # Annotations for both webhook configurations. For AKS, the chart adds `admissions.enforcer/disabled: "true"` unless you
  # set that key here.
  annotations: {}

tls:
  # Who provides the certificate: `selfManaged`, `certManager` or `existingSecret`. See certs/README.md.
  mode: selfManaged
  # How many days a serving certificate lasts, unless you supply the certificate.
  days: 365
  certManager:
    # The `name`, `kind` and `group` of your cert-manager issuer. If it is empty, the chart creates a CA for the release.
    issuerRef: {}
  existingSecret:
    # The name of your Secret, which has the keys `tls.crt` and `tls.key`.
    name: ""
    # The certificate of the CA, in PEM. Leave it empty only if something else writes the webhooks' `caBundle`.
    caBundle: ""
    # Whether something else writes the `caBundle`. You need not set it if `webhook.annotations` asks cert-manager or
    # OpenShift to do so.
    caBundleInjected: false
  clientAuth:
    # The name of a ConfigMap with the key `ca.crt`. If it is set, a review needs a client certificate from that CA, and
    # answers have their full messages. See docs/reference/answers.md.
    caConfigMap: ""
    # The common names that a client certificate may have. If the list is empty, any name is accepted.
    names: []

# The number of webhook pods. It is ignored with `autoscaling.enabled`.
replicas: 2
# The number of processes in each pod. Each can use one core.
workers: 2
# How long a pod keeps answering after SIGTERM, so that the API servers can move to the other pods.
drainSeconds: 10
# The address that the webhook listens on. Use `"[::]"` in an IPv6 cluster.
bindAddress: 0.0.0.0
# The port that the webhook listens on. Use 10250 on a private GKE cluster, but never on Fargate or with `hostNetwork`.
# See docs/reference/managed-clusters.md.
containerPort: 8443
# Whether the pods use their nodes' network, for a control plane that cannot reach a pod's address. Each replica then
# needs a node of its own.
hostNetwork: false
service:
  # The port of the Service.
  port: 443

# The container's resources. There is no CPU limit, because throttling makes reviews miss their deadline.
resources:
  requests: {cpu: 250m, memory: 256Mi}
  limits: {memory: 512Mi}
# The PriorityClass of the webhook's pods.
priorityClassName: ""
# The pods' `nodeSelector`.
nodeSelector: {}
# The pods' `tolerations`.
tolerations: []
# The pods' `affinity`.
affinity: {}
# More labels for the webhook's pods.
podLabels: {}
# Annotations for the webhook's pods.
podAnnotations: {}

podDisruptionBudget:
  # Whether to create a PodDisruptionBudget.
  enabled: true
  # How many pods may be evicted at once, as a number or a percentage.
  maxUnavailable: 1

autoscaling:
  # Whether to create a HorizontalPodAutoscaler.
  enabled: false
  # The fewest pods that the autoscaler keeps.
  minReplicas: 2
  # The most pods that the autoscaler starts.
  maxReplicas: 6
  # The CPU use that the autoscaler aims for, as a percentage of the request.
  targetCPUUtilizationPercentage: 80

networkPolicy:
  # Whether to create a NetworkPolicy for the webhook's pods.
  enabled: false
  # The peers that may connect to the webhook's port. List the API servers and Prometheus. An empty list allows any peer.
  from: []
  # The peers to which the webhook may connect. List the API servers. An empty list allows any peer.
  to: []
  # The ports to which the webhook may connect.
  apiServerPorts: [443, 6443]

reports:
  # Whether to create a CronJob that keeps a PolicyReport for each object with findings. It needs the reports' CRDs.
  # See docs/reference/reports.md.
  enabled: false
  # When the CronJob runs.
  schedule: "17 * * * *"
  # The schedule's time zone, such as `Europe/Paris`. If it is empty, that of kube-controller-manager is used.
  timeZone: ""
  # With `true`, no more runs start, and the reports stay as they are.
  suspend: false
  # A run that takes longer than this is ended, and counts as failed.
  activeDeadlineSeconds: 3000
  # The resources of the CronJob's container. If it is empty, the webhook's `resources` are used.
  resources: {}

serviceMonitor:
  # Whether to create a ServiceMonitor. It needs the Prometheus Operator's CRDs.
  enabled: false
  # How often Prometheus scrapes the metrics.
  interval: 30s
  # More labels for the ServiceMonitor, such as those by which your Prometheus selects it.
  labels: {}
alerts:
  # Whether to create a PrometheusRule with the alerts in docs/reference/metrics.md#alerts. It needs the Prometheus
  # Operator's CRDs.
  enabled: false
  # More labels for the PrometheusRule.
  labels: {}
dashboard:
  # Whether to create a ConfigMap with the Grafana dashboard. It needs Grafana's dashboard sidecar.
  enabled: false
  # The labels by which the sidecar finds that ConfigMap.
  labels: {grafana_dashboard: "1"}
