apiVersion: traingate.dev/v1alpha1
kind: Config
policies:
  ttl:
    params: {minimumSeconds: 10}
preemption:
  providers: [gke]
overrides:
  - namespaces: ["prod-*"]
    preemption: {defaultMode: prevent, allowedModes: [prevent]}
