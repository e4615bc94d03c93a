{{/*
The descriptions of the kinds that are on besides the four, as JSON: those in config.workloadKinds, and each
WorkloadKind in `policies`. Of one that lies in a ConfigMap of the user's own, only its full name is known here.
*/}}
{{- define "traingate.moreKinds" -}}
{{- $builtin := .Files.Get "files/kinds.json" | fromJson -}}
{{- $own := list -}}
{{- range include "traingate.ownDocuments" . | fromJsonArray -}}
  {{- if and (eq (toString .kind) "WorkloadKind") (kindIs "map" .spec) }}{{ $own = append $own .spec }}{{ end -}}
{{- end -}}

{{- $byName := dict -}}
{{- range concat $own $builtin.optional $builtin.always -}}
  {{- $_ := set $byName (toString .kind) . -}}
  {{- $_ := set $byName (printf "%s.%s" .plural .group) . -}}
{{- end -}}

{{- $on := dict -}}
{{- range $name := .Values.config.workloadKinds -}}
  {{- $kind := get $byName $name -}}
  {{- if and (not $kind) (contains "." $name) -}}
    {{- $parts := splitn "." 2 $name -}}
    {{- $kind = dict "plural" $parts._0 "group" $parts._1 "versions" (list "*") -}}
  {{- else if not $kind -}}
    {{- fail (printf "config.workloadKinds: unknown kind %q; use a built-in one such as Job or RayJob, or for one of your own its full name, such as jobs.batch.volcano.sh" $name) -}}
  {{- end -}}
  {{- if not (has $kind $builtin.always) }}{{ $_ := set $on (printf "%s.%s" $kind.plural $kind.group) $kind }}{{ end -}}
{{- end -}}
{{- range $own }}{{ $_ := set $on (printf "%s.%s" .plural .group) . }}{{ end -}}

{{- $sorted := list -}}
{{- range $on }}{{ $sorted = append $sorted . }}{{ end -}}
{{- toJson $sorted -}}
{{- end -}}

{{/* CEL for whether a request is about the kind that it takes. */}}
{{- define "traingate.isKind" -}}
request.resource.group == '{{ .group }}' && request.resource.resource == '{{ .plural }}'
{{- end -}}
