{{/*
Fails on a Config that names a policy, a rule or a param which does not exist, or has a date that is none. The replicas
would keep their old rules, and Helm would say that all is well. values.schema.json has checked the other keys.

A policy in a ConfigMap of the user's own cannot be seen from here. It may have any name, even that of a built-in one.
*/}}
{{- define "traingate.checkConfig" -}}
{{- range $index, $exception := .Values.config.exceptions -}}
  {{- if and .expires (ne (toDate "2006-01-02" .expires | date "2006-01-02") .expires) -}}
    {{- fail (printf "config.exceptions[%d]: expires must be a date such as 2027-03-31" $index) -}}
  {{- end -}}
{{- end -}}
{{- range $index, $override := .Values.config.overrides -}}
  {{- if and (kindIs "invalid" .namespaces) (kindIs "invalid" .namespaceSelector) -}}
    {{- fail (printf "config.overrides[%d]: an override needs namespaces or a namespaceSelector" $index) -}}
  {{- end -}}
{{- end -}}
{{- if not .Values.policyConfigMaps -}}
  {{- $builtin := .Values.builtinPolicies | ternary (.Files.Get "files/policies.json" | fromJson) dict -}}
  {{- $own := list -}}
  {{- range include "traingate.ownDocuments" . | fromJsonArray -}}
    {{- if and (kindIs "map" .metadata) (hasSuffix "Policy" (toString .kind)) -}}
      {{- $own = append $own (toString .metadata.name) -}}
      {{- if not (hasPrefix "Namespaced" .kind) }}{{ $_ := unset $builtin (toString .metadata.name) }}{{ end -}}
    {{- end -}}
  {{- end -}}

  {{- $uses := list -}}
  {{- range $index, $layer := prepend (.Values.config.overrides | default list) .Values.config -}}
    {{- $root := eq $index 0 | ternary "config" (printf "config.overrides[%d]" (sub $index 1)) -}}
    {{- range $name, $settings := $layer.policies -}}
      {{- if not (kindIs "invalid" $settings) -}}
        {{- $uses = append $uses (dict "at" (printf "%s.policies" $root) "name" $name "settings" $settings) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- range $index, $exception := .Values.config.exceptions -}}
    {{- $at := printf "config.exceptions[%d]" $index -}}
    {{- $uses = append $uses (dict "at" $at "name" .policy "settings" dict "rule" .rule) -}}
  {{- end -}}

  {{- range $use := $uses -}}
    {{- with get $builtin $use.name -}}
      {{- include "traingate.checkSettings" (list $use .) -}}
    {{- else -}}
      {{- /* The name of a namespace's own policy starts with that namespace. */ -}}
      {{- if not (or (has (regexReplaceAll "^.*[:/]" $use.name "") $own) (include "traingate.hasClusterPolicies" $)) -}}
        {{- fail (printf "%s: unknown policy '%s'; use one of: %s" $use.at $use.name (concat (keys $builtin) $own | sortAlpha | join ", ")) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Takes a list: a place in the Config that names a built-in policy, and what files/policies.json has of that. */}}
{{- define "traingate.checkSettings" -}}
{{- $use := index . 0 -}}
{{- $policy := index . 1 -}}
{{- range $param, $value := $use.settings.params -}}
  {{- if not (hasKey $policy.params $param) -}}
    {{- fail (printf "%s: policy '%s' has no param '%s'; it has: %s" $use.at $use.name $param (keys $policy.params | sortAlpha | join ", " | default "none")) -}}
  {{- end -}}
  {{- $default := get $policy.params $param -}}
  {{- /* A number is a float64 if it comes from a file, and an int64 if it comes from --set. */ -}}
  {{- if not (or (kindIs "invalid" $default) (eq (kindOf $default) (kindOf $value | replace "int64" "float64"))) -}}
    {{- fail (printf "%s: the param '%s' of policy '%s' must be of the same type as its default, %s" $use.at $param $use.name (toJson $default)) -}}
  {{- end -}}
{{- end -}}
{{- $known := $use.rule | empty | ternary $policy.rules (concat $policy.rules $policy.mutations) -}}
{{- range $rule := append (keys ($use.settings.rules | default dict)) $use.rule | compact -}}
  {{- if not (has $rule $known) -}}
    {{- fail (printf "%s: policy '%s' has no rule '%s'; it has: %s" $use.at $use.name $rule (join ", " $known | default "none")) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* The documents in `policies`, as JSON. */}}
{{- define "traingate.ownDocuments" -}}
{{- $documents := list -}}
{{- range $policy := .Values.policies -}}
  {{- range regexSplit "(?m)^---" (kindIs "string" $policy | ternary $policy (toYaml $policy)) -1 -}}
    {{- $document := fromYaml . -}}
    {{- $documents = concat $documents ($document.items | default (list $document)) -}}
  {{- end -}}
{{- end -}}
{{- toJson $documents -}}
{{- end -}}

{{/* Where the rules are, as JSON, so that the commands can use them too. */}}
{{- define "traingate.whereRulesAre" -}}
{{- $own := printf "%s-rules" (include "traingate.name" .) -}}
{{- dict
  "namespace" .Release.Namespace
  "config" (.Values.existingConfigMap | default $own)
  "policies" (prepend (.Values.policyConfigMaps | default list) $own)
  "builtinPolicies" .Values.builtinPolicies
  "clusterPolicies" (include "traingate.hasClusterPolicies" . | empty | not)
  "selector" (include "traingate.selector" . | fromYaml) | toJson -}}
{{- end -}}
