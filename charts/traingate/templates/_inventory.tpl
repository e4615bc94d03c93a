{{/*
What the policies that are switched on read of the cluster, as JSON: the resources of each API group.
`make generate` writes files/inventory.json from the policies themselves.
*/}}
{{- define "traingate.inventory" -}}
{{- $settings := .Values.inventory | default dict -}}
{{- $reads := .Files.Get "files/inventory.json" | fromJson -}}
{{- $policies := list -}}
{{- if kindIs "slice" $settings.policies -}}
  {{- $policies = $settings.policies -}}
{{- else if .Values.builtinPolicies -}}
  {{- /* With existingConfigMap, `config` names no policy, so each is as it is by default. */ -}}
  {{- $config := .Values.config | default dict -}}
  {{- range $policy := keys $reads -}}
    {{- $isOn := dig "policies" $policy "enabled" (get $reads $policy).enabled $config -}}
    {{- range $override := $config.overrides -}}
      {{- $isOn = or $isOn (dig "policies" $policy "enabled" false $override) -}}
    {{- end -}}
    {{- if $isOn -}}
      {{- $policies = append $policies $policy -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $byGroup := dict -}}
{{- range $policy := $policies -}}
  {{- if not (hasKey $reads $policy) -}}
    {{- fail (printf "inventory.policies has %q; use any of: %s" $policy (keys $reads | sortAlpha | join ", ")) -}}
  {{- end -}}
  {{- range $group, $resources := (get $reads $policy).groups -}}
    {{- $allowed := $settings.secrets | default false | ternary $resources (without $resources "secrets") -}}
    {{- $_ := set $byGroup $group (concat (get $byGroup $group | default list) $allowed | uniq | sortAlpha) -}}
  {{- end -}}
{{- end -}}
{{- toJson $byGroup -}}
{{- end -}}
