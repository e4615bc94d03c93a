{{/*
The rules of a ClusterRole for what policies read. Takes a list: the context, and the verbs by which the account keeps
a copy of a kind. The webhook lists and watches; an audit only lists.
*/}}
{{- define "traingate.readRules" -}}
{{- $root := index . 0 -}}
{{- $copying := index . 1 -}}
- apiGroups: [""]
  resources: [namespaces]
  verbs: {{ prepend $copying "get" | toJson }}
- apiGroups: [trainer.kubeflow.org]
  resources: [trainingruntimes, clustertrainingruntimes]
  verbs: {{ prepend $copying "get" | toJson }}
- apiGroups: [kueue.x-k8s.io]
  resources: [resourceflavors]
  verbs: {{ prepend $copying "get" | toJson }}
- apiGroups: [trainer.kubeflow.org]
  resources: [trainjobs]
  verbs: [get, list]
- apiGroups: [kueue.x-k8s.io]
  resources: [workloads]
  verbs: [get, list]
{{- range $group, $resources := include "traingate.inventory" $root | fromJson }}
- apiGroups: [{{ quote $group }}]
  resources: {{ toJson $resources }}
  verbs: {{ toJson $copying }}
{{- end }}
{{- if include "traingate.hasClusterPolicies" $root }}
- apiGroups: [traingate.dev]
  resources: [policies, namespacedpolicies]
  verbs: {{ toJson $copying }}
- apiGroups: [admissionregistration.k8s.io]
  resources:
    - validatingadmissionpolicies
    - validatingadmissionpolicybindings
    - mutatingadmissionpolicies
    - mutatingadmissionpolicybindings
  verbs: {{ toJson $copying }}
- apiGroups: [policies.kyverno.io]
  resources: [mutatingpolicies]
  verbs: {{ toJson $copying }}
{{- if ne $root.Values.clusterPolicies.readConfigMaps false }}
- apiGroups: [""]
  resources: [configmaps]
  verbs: {{ toJson $copying }}
{{- end }}
{{- end }}
{{- range ($root.Values.rbac | default dict).reads }}
- apiGroups: {{ toJson .apiGroups }}
  resources: {{ toJson .resources }}
  verbs: {{ toJson $copying }}
{{- end }}
{{- end -}}

{{/* Not empty if policies are read from the cluster. A release from before that value has no such section. */}}
{{- define "traingate.hasClusterPolicies" -}}
{{- if (.Values.clusterPolicies | default dict).enabled }}true{{ end -}}
{{- end -}}

{{/* Not empty if jobs get Events. They do by default, also in a release from before that value. */}}
{{- define "traingate.hasEvents" -}}
{{- if and .Values.webhook.enabled (ne (toString (.Values.events).enabled) "false") }}true{{ end -}}
{{- end -}}
