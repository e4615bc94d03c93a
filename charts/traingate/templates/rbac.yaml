{{- $name := include "traingate.name" . }}
{{- $selfManaged := eq .Values.tls.mode "selfManaged" }}
apiVersion: v1
kind: ServiceAccount
{{ include "traingate.metadata" (list . "" dict) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "traingate.labels" . | nindent 4 }}
rules:
  {{- include "traingate.readRules" (list . (list "list" "watch")) | nindent 2 }}
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- if include "traingate.hasClusterPolicies" . }}
  - apiGroups: [traingate.dev]
    resources: [policies/status, namespacedpolicies/status]
    verbs: [patch]
  {{- end }}
  {{- /* A write to the scale subresource does not show the object, so that is read. */}}
  {{- range include "traingate.moreKinds" . | fromJsonArray }}
  {{- if .scale }}
  - apiGroups: [{{ quote .group }}]
    resources: [{{ quote .plural }}]
    verbs: [get]
  {{- end }}
  {{- end }}
  {{- if include "traingate.hasEvents" . }}
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, list, watch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [watch]
  {{- range include "traingate.moreKinds" . | fromJsonArray }}
  - apiGroups: [{{ quote .group }}]
    resources: [{{ quote .plural }}]
    verbs: [get, list, watch]
  {{- end }}
  {{- /* account-limits.yaml narrows the writes to traingate's own Events. */}}
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create, update, delete]
  {{- end }}
  {{- if $selfManaged }}
  {{- /* account-limits.yaml narrows this to the caBundle, and the Role below to the Secret's data. */}}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "traingate.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
{{- if $selfManaged }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "traingate.metadata" (list . "" dict) }}
rules:
  {{- /* create and patch bring the Secret back, by apply, if it is deleted. They reach no other name. */}}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "traingate.secret" . }}]
    verbs: [get, update, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "traingate.metadata" (list . "" dict) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
