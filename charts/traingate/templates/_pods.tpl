{{/* What every pod that runs traingate has in common, so that an audit judges by the same rules as the webhook. */}}

{{/* Fields of the pod's spec. */}}
{{- define "traingate.podFields" -}}
{{- /* A Service named traingate would otherwise fill the environment with TRAINGATE_* variables. */ -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- range $field := list "affinity" "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with get $.Values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Fields of the container. */}}
{{- define "traingate.containerFields" -}}
{{- $image := .Values.image -}}
{{- if $image.digest -}}
image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
{{- else -}}
image: {{ printf "%s:%v" $image.repository ($image.tag | default .Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
terminationMessagePolicy: FallbackToLogsOnError
{{- end -}}

{{/* The flags that say which policies and configuration to load. */}}
{{- define "traingate.policyArgs" -}}
- --config=/etc/traingate/{{ .Values.existingConfigMap | empty | ternary "rules" "config" }}/config.yaml
- --policies=/etc/traingate/rules
{{- range .Values.policyConfigMaps }}
- --policies=/etc/traingate/policies/{{ . }}
{{- end }}
{{- if not .Values.builtinPolicies }}
- --no-builtin
{{- end }}
{{- if include "traingate.hasClusterPolicies" . }}
- --cluster-policies
{{- end }}
{{- end -}}

{{/* The flags that name the namespaces which the webhook is not called for. */}}
{{- define "traingate.namespaceArgs" -}}
{{- range prepend .Values.webhook.excludeNamespaces .Release.Namespace | uniq }}
- --exclude-namespace={{ . }}
{{- end }}
{{- range .Values.webhook.systemNamespaces }}
- --system-namespace={{ . }}
{{- end }}
{{- end -}}

{{- define "traingate.policyMounts" -}}
- {name: rules, mountPath: /etc/traingate/rules, readOnly: true}
{{- if .Values.existingConfigMap }}
- {name: config, mountPath: /etc/traingate/config, readOnly: true}
{{- end }}
{{- range $index, $map := .Values.policyConfigMaps }}
- {name: policies-{{ $index }}, mountPath: /etc/traingate/policies/{{ $map }}, readOnly: true}
{{- end }}
{{- end -}}

{{- define "traingate.policyVolumes" -}}
- {name: rules, configMap: {name: {{ include "traingate.name" . }}-rules}}
{{- with .Values.existingConfigMap }}
- {name: config, configMap: {name: {{ quote . }}}}
{{- end }}
{{- range $index, $map := .Values.policyConfigMaps }}
- {name: policies-{{ $index }}, configMap: {name: {{ quote $map }}}}
{{- end }}
{{- end -}}
