{{- if .Values.alerts.enabled }}
{{- $ours := printf "job=%q, namespace=%q" (include "traingate.name" .) .Release.Namespace }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "traingate.metadata" (list . "" .Values.alerts.labels) }}
spec:
  groups:
    - name: traingate
      rules:
        - alert: TraingateDown
          expr: 'absent(up{ {{- $ours -}} } == 1)'
          for: 2m
          labels: {severity: critical}
          annotations: {summary: "No replica answers, so users cannot submit training jobs. Check traingate's pods."}
        - alert: TraingateCallsFailing
          expr: >-
            sum(rate(apiserver_admission_webhook_rejection_count{name=~".*traingate.dev",
            error_type="calling_webhook_error"}[5m])) > 0
          for: 5m
          labels: {severity: critical}
          annotations: {summary: "The API server cannot call traingate. Check the caBundle and the network."}
        - alert: TraingateReloadFailing
          expr: 'max by (source) (traingate_reload_failing{ {{- $ours -}} }) > 0'
          for: 5m
          labels: {severity: warning}
          annotations: {summary: "The Config, a policy or a certificate does not load, and a new pod will not start. See the log."}
        - alert: TraingateCacheStale
          expr: 'time() - min by (resource) (traingate_cache_confirmed_timestamp_seconds{ {{- $ours -}} }) > 300'
          for: 5m
          labels: {severity: warning}
          annotations: {summary: "Reviews use an old copy of the cluster. Check RBAC and the API server."}
        - alert: TraingateWatchFailing
          {{- /* A list that works between refused watches clears the gauge for a few seconds. */}}
          expr: 'max by (resource) (max_over_time(traingate_cache_stale{ {{- $ours -}} }[5m])) > 0'
          for: 10m
          labels: {severity: warning}
          annotations: {summary: "A kind cannot be watched, so reviews read it directly or do without. The log says why."}
        - alert: TraingateNamespaceOverBudget
          expr: 'max by (resource) (traingate_cache_namespaces_over_budget{ {{- $ours -}} }) > 0'
          for: 15m
          labels: {severity: warning}
          annotations: {summary: "A namespace's objects are too large to cache, so some checks miss them. The log says which."}
        - alert: TraingateCertificateExpiring
          {{- /* Renewal is due when a third of the lifetime is left. */}}
          expr: >-
            min(traingate_certificate_expiry_timestamp_seconds{ {{- $ours -}} }) - time()
            < {{ mulf .Values.tls.days 21600 | minf 1209600 | int }}
          for: 15m
          labels: {severity: warning}
          annotations: {summary: "The serving certificate should have been renewed by now. See the replicas' log, or its issuer."}
        - alert: TraingateSlow
          expr: >-
            histogram_quantile(0.99, sum by (le) (rate(traingate_review_duration_seconds_bucket{ {{- $ours -}} }[5m])))
            > 1
          for: 10m
          labels: {severity: warning}
          annotations: {summary: "Reviews are nearing their timeout. Check CPU and the API server's latency."}
{{- end }}
