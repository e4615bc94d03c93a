{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "traingate.metadata" (list . "" .Values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels: {{- include "traingate.selector" . | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      interval: {{ .Values.serviceMonitor.interval }}
      tlsConfig:
        serverName: {{ include "traingate.host" . }}
        ca:
          secret: {name: {{ include "traingate.secret" . | quote }}, key: ca.crt}
{{- end }}
