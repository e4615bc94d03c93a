{{- /* What a command needs in order to find this release's Config and policy files, and to read them. */}}
{{- with (.Values.rbac).configReaders }}
{{- $name := printf "%s-config" (include "traingate.name" $) }}
{{- $where := include "traingate.whereRulesAre" $ | fromJson }}
{{- $subjects := list }}
{{- range . }}
{{- $subjects = append $subjects (dict "apiGroup" "rbac.authorization.k8s.io" "kind" "Group" "name" .) }}
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "traingate.labels" $ | nindent 4 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "traingate.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: {{ toJson $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "traingate.metadata" (list $ "-config" dict) }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: {{ prepend $where.policies $where.config | uniq | toJson }}
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "traingate.metadata" (list $ "-config" dict) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: {{ toJson $subjects }}
{{- end }}
