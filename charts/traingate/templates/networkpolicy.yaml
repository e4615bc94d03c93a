{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "traingate.metadata" (list . "" dict) }}
spec:
  podSelector:
    matchLabels: {{- include "traingate.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: {{ .Values.containerPort }}}]
      {{- with .Values.networkPolicy.from }}
      from: {{ toJson . }}
      {{- end }}
  {{- /* A pod is given the API server's address, so it needs no DNS. */}}
  egress:
    - ports:
        {{- range .Values.networkPolicy.apiServerPorts }}
        - port: {{ . }}
        {{- end }}
      {{- with .Values.networkPolicy.to }}
      to: {{ toJson . }}
      {{- end }}
{{- end }}
