apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata: {name: allowed-registries}
spec:
  description: >-
    Every image must come from a registry in `allowed`. An entry is a registry, with or without a path, and matches
    whole segments of an image's name. An image that names no registry is from `docker.io`.
  kinds: ["*"]
  enabled: false
  params: {allowed: []}
  validations:
    - name: registry
      forEach: workload.images
      expression: >-
        params.allowed.exists(entry,
          (item.registry + '/' + item.repository + '/').startsWith(entry.endsWith('/') ? entry : entry + '/'))
      messageExpression: >-
        'image %s is not from an allowed registry; %s'.format([item.text, size(params.allowed) == 0 ?
          'an administrator must list some in the param `allowed`' : 'use one from ' + params.allowed.join(' or ')])
