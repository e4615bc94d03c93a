{{- if include "traingate.hasClusterPolicies" . }}
{{- $name := include "traingate.name" . }}
{{- /* A release that is upgraded with --reuse-values has none of this section's defaults. */}}
{{- if ne .Values.clusterPolicies.installCRDs false }}
{{- range $crd, $spec := .Files.Get "files/crds.json" | fromJson }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $crd }}
  labels: {{- include "traingate.labels" $ | nindent 4 }}
  {{- /* Deleting a CRD deletes every policy of its kind. */}}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- end }}
{{- if ne .Values.clusterPolicies.aggregateRoles false }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-aggregate-to-view
  labels:
    {{- include "traingate.labels" . | nindent 4 }}
    {{- range list "view" "edit" "admin" }}
    rbac.authorization.k8s.io/aggregate-to-{{ . }}: "true"
    {{- end }}
rules:
  - apiGroups: [traingate.dev]
    resources: [policies, namespacedpolicies]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-aggregate-to-edit
  labels:
    {{- include "traingate.labels" . | nindent 4 }}
    {{- range list "edit" "admin" }}
    rbac.authorization.k8s.io/aggregate-to-{{ . }}: "true"
    {{- end }}
rules:
  - apiGroups: [traingate.dev]
    resources: [namespacedpolicies]
    verbs: [create, update, patch, delete, deletecollection]
{{- end }}
---
{{- /* What `check --live --cluster-policies` needs besides the rights in a namespace. The chart binds it to nobody. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-policy-viewer
  labels: {{- include "traingate.labels" . | nindent 4 }}
rules:
  - apiGroups: [traingate.dev]
    resources: [policies]
    verbs: [get, list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
      - mutatingadmissionpolicies
      - mutatingadmissionpolicybindings
    verbs: [get, list, watch]
  - apiGroups: [policies.kyverno.io]
    resources: [mutatingpolicies]
    verbs: [get, list, watch]
{{- end }}
