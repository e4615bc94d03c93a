{{- $builtin := .Files.Get "files/kinds.json" | fromJson }}
{{- $roles := list "trainer" "kueue" "multikueue" }}
{{- range concat $builtin.always $builtin.optional (include "traingate.moreKinds" . | fromJsonArray) }}
{{- with .controller }}{{ $roles = append $roles .name }}{{ end }}
{{- end }}
{{- /* A WorkloadKind in a ConfigMap of the user's own may name a controller that cannot be seen from here. */}}
{{- range $role, $_ := empty .Values.policyConfigMaps | ternary .Values.config.controllers dict }}
{{- if not (has $role $roles) }}
{{- fail (printf "config.controllers: unknown key '%s'; use one of: %s" $role (uniq $roles | join ", ")) }}
{{- end }}
{{- end }}
{{- include "traingate.checkConfig" . }}
{{- $files := dict }}
{{- if not .Values.existingConfigMap }}
{{- $identity := dict "apiVersion" "traingate.dev/v1alpha1" "kind" "Config" }}
{{- $_ := set $files "config.yaml" (merge $identity .Values.config | toYaml) }}
{{- else if omit .Values.config "controllers" "workloadKinds" }}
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
