{{- $name := include "traingate.name" . }}
{{- if eq .Values.tls.mode "selfManaged" }}
{{- /* Declared so that uninstalling removes it. It has no data here, so no upgrade conflicts with what replicas write. */}}
apiVersion: v1
kind: Secret
{{ include "traingate.metadata" (list . "-tls" dict) }}
type: Opaque
{{- else if eq .Values.tls.mode "certManager" }}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "traingate.metadata" (list . "" dict) }}
spec:
  secretName: {{ include "traingate.secret" . }}
  dnsNames: [{{ include "traingate.host" . }}]
  duration: {{ mulf .Values.tls.days 24 | ceil | int }}h
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{ .Values.tls.certManager.issuerRef | default (dict "name" (printf "%s-ca" $name)) | toJson }}
{{- if not .Values.tls.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "traingate.metadata" (list . "-root" dict) }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "traingate.metadata" (list . "-ca" dict) }}
spec:
  isCA: true
  commonName: traingate CA
  secretName: {{ $name }}-ca
  duration: {{ mulf .Values.tls.days 240 | ceil | int }}h
  {{- /* A renewed CA with the same key still vouches for the certificates that replicas are serving. */}}
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "traingate.metadata" (list . "-ca" dict) }}
spec:
  ca: {secretName: {{ $name }}-ca}
{{- end }}
{{- end }}
