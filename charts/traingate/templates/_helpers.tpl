{{/* The alias under which another chart has this one as a dependency, if any. */}}
{{- define "traingate.alias" -}}
{{- if ne .Chart.Name "traingate" }}{{ .Chart.Name | lower | replace "_" "-" }}{{ end -}}
{{- end -}}

{{/* At most 52 characters, which leaves room for the suffixes. */}}
{{- define "traingate.name" -}}
{{- $derived := contains "traingate" .Release.Name | ternary .Release.Name (printf "%s-traingate" .Release.Name) -}}
{{- with include "traingate.alias" . }}{{ $derived = printf "%s-%s" $.Release.Name . }}{{ end -}}
{{- .Values.fullnameOverride | default $derived | replace "." "-" | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{/* The name by which an API server calls, and so the one to certify. */}}
{{- define "traingate.host" -}}
{{ include "traingate.name" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{/* Each mode has its own, so that a change of mode never hands a Secret from one writer to another. */}}
{{- define "traingate.secret" -}}
{{- if eq .Values.tls.mode "existingSecret" -}}
{{ required "set tls.existingSecret.name, or choose another tls.mode" .Values.tls.existingSecret.name }}
{{- else -}}
{{ include "traingate.name" . }}-{{ eq .Values.tls.mode "selfManaged" | ternary "tls" "serving" }}
{{- end -}}
{{- end -}}

{{/*
Not empty if something else writes the caBundle. The pattern covers cert-manager's inject-ca-from, inject-ca-from-secret
and inject-apiserver-ca, and OpenShift's inject-cabundle.
*/}}
{{- define "traingate.isInjected" -}}
{{- if .Values.tls.existingSecret.caBundleInjected }}true{{ end -}}
{{- range $key, $value := .Values.webhook.annotations -}}
{{- if and (regexMatch "/inject-(apiserver-)?ca" $key) (not (has $value (list "" "false"))) }}true{{ end -}}
{{- end -}}
{{- end -}}

{{/* One release may have the chart under several aliases, and each must select only its own pods. */}}
{{- define "traingate.selector" -}}
app.kubernetes.io/name: traingate
app.kubernetes.io/instance: {{ include "traingate.alias" . | empty | ternary .Release.Name (include "traingate.name" .) | quote }}
{{- end -}}

{{- define "traingate.labels" -}}
{{ include "traingate.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* The metadata of a namespaced object. Takes a list: the context, a suffix for the name, and more labels. */}}
{{- define "traingate.metadata" -}}
{{- $root := index . 0 -}}
metadata:
  name: {{ include "traingate.name" $root }}{{ index . 1 }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels: {{- merge (include "traingate.labels" $root | fromYaml) (index . 2) | toYaml | nindent 4 }}
{{- end -}}

{{/* How the API server reaches a webhook. Takes a list: the context, and the phase. */}}
{{- define "traingate.clientConfig" -}}
{{- $root := index . 0 -}}
{{- $tls := $root.Values.tls -}}
clientConfig:
  service:
    name: {{ include "traingate.name" $root }}
    namespace: {{ quote $root.Release.Namespace }}
    port: {{ $root.Values.service.port }}
    path: /{{ index . 1 }}
  {{- /* In the other modes the field is someone else's to write, and naming it here would conflict. */}}
  {{- if and (eq $tls.mode "existingSecret") $tls.existingSecret.caBundle }}
  caBundle: {{ b64enc $tls.existingSecret.caBundle }}
  {{- end }}
{{- end -}}
