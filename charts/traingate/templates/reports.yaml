{{- if (.Values.reports).enabled }}
{{- $reports := .Values.reports }}
{{- $reporter := include "traingate.name" . }}
{{- $name := printf "%s-reports" $reporter }}
{{- /* Under the webhook's own name, these pods would be selected by its Service, its Deployment and its PDB. */}}
{{- $selector := merge (dict "app.kubernetes.io/name" "traingate-reports") (include "traingate.selector" . | fromYaml) }}
{{- $podLabels := merge (deepCopy $selector) (include "traingate.labels" . | fromYaml) (.Values.podLabels | default dict) }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- /* A CronJob's name has at most 52 characters. */}}
  name: {{ $reporter | trunc 44 | trimSuffix "-" }}-reports
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "traingate.labels" . | nindent 4 }}
spec:
  {{- /* The defaults are repeated here because `helm upgrade --reuse-values` does not take those of a newer chart. */}}
  schedule: {{ $reports.schedule | default "17 * * * *" | quote }}
  {{- with $reports.timeZone }}
  timeZone: {{ quote . }}
  {{- end }}
  suspend: {{ $reports.suspend | default false }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      activeDeadlineSeconds: {{ $reports.activeDeadlineSeconds | default 3000 | int64 }}
      backoffLimit: 1
      template:
        metadata:
          labels: {{- toYaml $podLabels | nindent 12 }}
          {{- with .Values.podAnnotations }}
          annotations: {{- toYaml . | nindent 12 }}
          {{- end }}
        spec:
          serviceAccountName: {{ $name }}
          restartPolicy: Never
          {{- include "traingate.podFields" . | nindent 10 }}
          containers:
            - name: audit
              {{- include "traingate.containerFields" . | nindent 14 }}
              args:
                - audit
                - --all-namespaces
                - --write-reports
                - --no-cluster-config
                - --reporter={{ $reporter }}
                {{- include "traingate.policyArgs" . | nindent 16 }}
                {{- include "traingate.namespaceArgs" . | trim | nindent 16 }}
              resources: {{- $reports.resources | default .Values.resources | toYaml | nindent 16 }}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
                {{- include "traingate.policyMounts" . | nindent 16 }}
          volumes:
            - {name: tmp, emptyDir: {sizeLimit: 64Mi}}
            {{- include "traingate.policyVolumes" . | nindent 12 }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "traingate.metadata" (list . "-reports" dict) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "traingate.labels" . | nindent 4 }}
rules:
  {{- include "traingate.readRules" (list . (list "list")) | nindent 2 }}
  {{- $always := (.Files.Get "files/kinds.json" | fromJson).always }}
  {{- range concat $always (include "traingate.moreKinds" . | fromJsonArray) }}
  - apiGroups: [{{ quote .group }}]
    resources: [{{ quote .plural }}]
    verbs: [list]
  {{- end }}
  - apiGroups: [wgpolicyk8s.io]
    resources: [policyreports, clusterpolicyreports]
    verbs: [list, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "traingate.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "traingate.metadata" (list . "-reports" dict) }}
spec:
  podSelector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress:
    - ports:
        {{- range .Values.networkPolicy.apiServerPorts }}
        - port: {{ . }}
        {{- end }}
      {{- with .Values.networkPolicy.to }}
      to: {{ toJson . }}
      {{- end }}
{{- end }}
{{- end }}
