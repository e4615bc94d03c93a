{{- $files := dict }}
{{- if not .Values.existingConfigMap }}
{{- $identity := dict "apiVersion" "traingate.dev/v1alpha1" "kind" "Config" }}
{{- $_ := set $files "config.yaml" (merge $identity .Values.config | toYaml) }}
{{- else if omit .Values.config "controllers" }}
{{- fail "config and existingConfigMap exclude each other; move the settings into the ConfigMap" }}
{{- end }}
{{- range $name, $policy := .Values.policies }}
{{- $_ := set $files (printf "policy-%s.yaml" $name) (kindIs "string" $policy | ternary $policy (toYaml $policy)) }}
{{- end }}
{{- /* One ConfigMap, so that a policy and the configuration that names it reach a pod together. */}}
apiVersion: v1
kind: ConfigMap
{{ include "traingate.metadata" (list . "-rules" dict) }}
data: {{- toYaml $files | nindent 2 }}
