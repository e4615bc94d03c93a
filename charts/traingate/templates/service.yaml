apiVersion: v1
kind: Service
{{ include "traingate.metadata" (list . "" dict) }}
spec:
  selector: {{- include "traingate.selector" . | nindent 4 }}
  ports:
    - {name: https, port: {{ .Values.service.port }}, targetPort: https}
