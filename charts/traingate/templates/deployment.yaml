{{- $name := include "traingate.name" . }}
{{- $tls := .Values.tls }}
{{- if and .Chart.IsRoot (eq (toString .Values.enabled) "false") }}
{{- fail "enabled=false works only when this chart is a dependency of another; to switch the checks off, set webhook.enabled=false" }}
{{- end }}
{{- if and .Values.hostNetwork (has (int .Values.containerPort) (list 10248 10249 10250 10256)) }}
{{- fail "with hostNetwork, this containerPort is the kubelet's or kube-proxy's; choose one that is free on the nodes" }}
{{- end }}
{{- /*
On the host's network a new pod cannot start on the node of an old one, and there may be no other node. So an old pod
makes way first, unless it is the only one.
*/}}
{{- $fewestReplicas := .Values.replicas }}
{{- if .Values.autoscaling.enabled }}
{{- $fewestReplicas = .Values.autoscaling.minReplicas }}
{{- end }}
{{- $maxUnavailable := 0 }}
{{- if and .Values.hostNetwork (gt (int $fewestReplicas) 1) }}
{{- $maxUnavailable = 1 }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
{{ include "traingate.metadata" (list . "" dict) }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: {{ $maxUnavailable }}, maxSurge: 1}
  selector:
    matchLabels: {{- include "traingate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "traingate.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- if .Values.hostNetwork }}
      {{- /* The port then counts as a hostPort, so the scheduler keeps the replicas apart without an anti-affinity. */}}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 20 }}
      {{- include "traingate.podFields" . | nindent 6 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "traingate.selector" $ | nindent 14 }}
        {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      containers:
        - name: traingate
          {{- include "traingate.containerFields" . | nindent 10 }}
          args:
            - serve
            - {{ printf "--bind=%s:%d" .Values.bindAddress (int .Values.containerPort) | quote }}
            - --workers={{ .Values.workers }}
            - --drain-seconds={{ .Values.drainSeconds }}
            {{- include "traingate.policyArgs" . | nindent 12 }}
            {{- if include "traingate.hasEvents" . }}
            - --events
            {{- include "traingate.namespaceArgs" . | trim | nindent 12 }}
            {{- end }}
            {{- if (.Values.inventory).secrets }}
            - --list-secrets
            {{- end }}
            {{- if eq $tls.mode "selfManaged" }}
            - --tls-secret={{ .Release.Namespace }}/{{ include "traingate.secret" . }}
            - --tls-host={{ include "traingate.host" . }}
            - --tls-days={{ $tls.days }}
            - --webhook-config={{ $name }}
            {{- else }}
            - --tls-cert=/etc/traingate/tls/tls.crt
            - --tls-key=/etc/traingate/tls/tls.key
            {{- end }}
            {{- if $tls.clientAuth.caConfigMap }}
            - --client-ca=/etc/traingate/client-ca/ca.crt
            {{- range $tls.clientAuth.names }}
            - {{ printf "--client-name=%s" . | quote }}
            {{- end }}
            {{- else if $tls.clientAuth.names }}
            {{- fail "tls.clientAuth.names needs tls.clientAuth.caConfigMap" }}
            {{- end }}
          ports:
            - {name: https, containerPort: {{ .Values.containerPort }}}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- include "traingate.policyMounts" . | nindent 12 }}
            {{- if ne $tls.mode "selfManaged" }}
            - {name: tls, mountPath: /etc/traingate/tls, readOnly: true}
            {{- end }}
            {{- if $tls.clientAuth.caConfigMap }}
            - {name: client-ca, mountPath: /etc/traingate/client-ca, readOnly: true}
            {{- end }}
      volumes:
        {{- /* In memory, since it holds the self-managed key. */}}
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 64Mi}}
        {{- include "traingate.policyVolumes" . | nindent 8 }}
        {{- if ne $tls.mode "selfManaged" }}
        - {name: tls, secret: {secretName: {{ include "traingate.secret" . | quote }}}}
        {{- end }}
        {{- with $tls.clientAuth.caConfigMap }}
        - {name: client-ca, configMap: {name: {{ quote . }}}}
        {{- end }}
