{{/* CEL for the writes that account-limits.yaml leaves to the chart's accounts. */}}

{{/*
Two objects are equal but for some keys. No other key is named, so this covers the fields that Kubernetes adds later.
Takes a list: the two objects as CEL, and then the keys.
*/}}
{{- define "traingate.equalExcept" -}}
{{- $new := printf "dyn(%s)" (index . 0) -}}
{{- $old := printf "dyn(%s)" (index . 1) -}}
[{{ $new }}, {{ $old }}].all(side, side.all(key,
  key in {{ slice . 2 | toJson }} || key in {{ $new }} && key in {{ $old }} && {{ $new }}[key] == {{ $old }}[key]))
{{- end -}}

{{/* The API server updates these three itself when anything else changes. */}}
{{- define "traingate.keepsMetadata" -}}
{{ include "traingate.equalExcept" (list "object.metadata" "oldObject.metadata" "generation" "managedFields" "resourceVersion") }}
{{- end -}}

{{/*
Names are unique among a configuration's webhooks. So with the same names in the same order, each webhook has exactly
one earlier version to be compared with.
*/}}
{{- define "traingate.onlyChangesCABundles" -}}
request.operation == 'UPDATE' &&
{{ include "traingate.equalExcept" (list "object" "oldObject" "metadata" "webhooks") }} &&
{{ include "traingate.keepsMetadata" . }} &&
object.?webhooks.orValue([]).map(hook, hook.name) == oldObject.?webhooks.orValue([]).map(hook, hook.name) &&
object.?webhooks.orValue([]).all(hook, oldObject.webhooks.exists(old, old.name == hook.name &&
  {{ include "traingate.equalExcept" (list "hook" "old" "clientConfig") }} &&
  {{ include "traingate.equalExcept" (list "hook.clientConfig" "old.clientConfig" "caBundle") }}))
{{- end -}}

{{- define "traingate.onlyWritesSecretData" -}}
request.operation == 'CREATE' ? (
  object.type == 'Opaque' && !has(object.immutable) &&
  dyn(object.metadata).all(key, !(key in ['annotations', 'finalizers', 'labels', 'ownerReferences']))
) : (
  request.operation == 'UPDATE' &&
  {{ include "traingate.equalExcept" (list "object" "oldObject" "metadata" "data") }} &&
  {{ include "traingate.keepsMetadata" . }})
{{- end -}}

{{/* A report that is being created has no old version, and one that is being deleted has no new one. */}}
{{- define "traingate.onlyWritesOwnReports" -}}
[object, oldObject].all(report, report == null ||
  report.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'traingate' &&
  report.metadata.?labels[?'traingate.dev/reporter'].orValue('') == '{{ include "traingate.name" . }}')
{{- end -}}

{{- define "traingate.onlyWritesOwnEvents" -}}
[object, oldObject].all(event, event == null ||
  event.?source.?component.orValue('') == 'traingate' && event.?reportingComponent.orValue('') == 'traingate' &&
  event.?reason.orValue('') in ['CannotStart', 'PolicyWarning'])
{{- end -}}
