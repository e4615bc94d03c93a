# One file for the cluster and for CI:
#   helm upgrade --install traingate charts/traingate -n traingate -f examples/one-config/values.yaml
#   traingate check examples/one-config/jobs -c examples/one-config/values.yaml
config:
  policies:
    forbidden-secrets:
      params: {patterns: ["prod-*"]}
policies:
  team-label:
    apiVersion: traingate.dev/v1alpha1
    kind: Policy
    metadata: {name: team-label}
    spec:
      kinds: [JobSet, TrainJob]
      validations:
        - name: present
          expression: object.metadata.?labels.team.hasValue()
          message: add the label team
rbac:
  configReaders: [researchers]
