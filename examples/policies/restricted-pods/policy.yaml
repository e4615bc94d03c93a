# A standard policy for Pods. The same file works with `kubectl apply` and with `traingate check -p`.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: restricted-pods
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([])
  validations:
    - expression: variables.containers.all(c, !c.?securityContext.?privileged.orValue(false))
      message: privileged containers are not allowed; remove securityContext.privileged
    - expression: "!has(object.spec.hostNetwork) && !has(object.spec.hostPID) && !has(object.spec.hostIPC)"
      message: the host's namespaces are not available; remove hostNetwork, hostPID and hostIPC
    - expression: object.spec.?volumes.orValue([]).all(volume, !has(volume.hostPath))
      message: hostPath volumes are not allowed; use a PersistentVolumeClaim
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: restricted-pods
spec:
  policyName: restricted-pods
  validationActions: [Deny]
