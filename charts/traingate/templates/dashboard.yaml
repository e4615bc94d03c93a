{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
{{ include "traingate.metadata" (list . "-dashboard" .Values.dashboard.labels) }}
data:
  traingate.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
