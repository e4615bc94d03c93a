{{- if .Values.webhook.enabled }}
{{- $name := include "traingate.name" . }}
{{- $hook := .Values.webhook }}
{{- $tls := .Values.tls }}

{{- $annotations := $hook.annotations | default dict | deepCopy }}
{{- /* AKS would otherwise rewrite each namespaceSelector, and Helm's next server-side apply would conflict with that. */}}
{{- $annotations = merge $annotations (dict "admissions.enforcer/disabled" "true") }}
{{- $_ := set $annotations "traingate.dev/outage-accounts" (include "traingate.outageAccounts" .) }}
{{- $_ := set $annotations "traingate.dev/rules" (include "traingate.whereRulesAre" .) }}
{{- if eq $tls.mode "certManager" }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace $name) }}
{{- else if and (eq $tls.mode "existingSecret") (not $tls.existingSecret.caBundle) (not (include "traingate.isInjected" .)) }}
{{- fail "set tls.existingSecret.caBundle (--set-file), or tls.existingSecret.caBundleInjected if something else writes it" }}
{{- end }}

{{- /*
The webhooks come in pairs, and each write matches exactly one. The second takes the writes that an outage must not
block; while traingate is up, it judges them like any other. Kinds besides the four have a pair of their own, which
also keeps out of the system's namespaces, because the system runs Jobs.
*/}}
{{- $excluded := prepend $hook.excludeNamespaces .Release.Namespace }}
{{- $pairs := list (dict
  "prefix" ""
  "essential" (include "traingate.essential" .)
  "excluded" $excluded
  "kinds" (list
    (dict "group" "jobset.x-k8s.io" "versions" (list "v1alpha2") "resources" (list "jobsets"))
    (dict "group" "trainer.kubeflow.org" "versions" (list "v1alpha1")
      "resources" (list "trainjobs" "trainingruntimes" "clustertrainingruntimes")))) }}
{{- with include "traingate.moreKinds" . | fromJsonArray }}
{{- $pairs = append $pairs (dict
  "prefix" "more-kinds."
  "essential" (include "traingate.essentialForMoreKinds" $)
  "excluded" (concat $excluded $hook.systemNamespaces)
  "kinds" .) }}
{{- end }}

{{- range $phase, $kind := dict "mutate" "Mutating" "validate" "Validating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  name: {{ $name }}
  labels: {{- include "traingate.labels" $ | nindent 4 }}
  annotations: {{- toYaml $annotations | nindent 4 }}
webhooks:
  {{- range $pair := $pairs }}
  {{- $essential := regexReplaceAll "\\s+" $pair.essential " " }}
  {{- range $isEssential := list false true }}
  - name: {{ $isEssential | ternary "essential." "" }}{{ $pair.prefix }}{{ $phase }}.traingate.dev
    failurePolicy: {{ $isEssential | ternary "Ignore" $hook.failurePolicy }}
    matchConditions:
      - name: {{ $isEssential | ternary "essential" "ordinary" }}
        expression: {{ $isEssential | ternary $essential (printf "!(%s)" $essential) | quote }}
    {{- include "traingate.clientConfig" (list $ $phase) | nindent 4 }}
    rules:
      {{- range $pair.kinds }}
      {{- $resources := .resources | default (list .plural) }}
      {{- /* Scaling changes how many pods run, and there is nothing in it to mutate. */}}
      {{- if and .scale (eq $phase "validate") }}{{ $resources = append $resources (printf "%s/scale" .plural) }}{{ end }}
      - apiGroups: [{{ quote .group }}]
        apiVersions: {{ toJson .versions }}
        resources: {{ toJson $resources }}
        operations: [CREATE, UPDATE]
        scope: "*"
      {{- end }}
    matchPolicy: Equivalent
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ $pair.excluded | uniq | toJson }}
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: {{ $hook.timeoutSeconds }}
    {{- if eq $phase "mutate" }}
    reinvocationPolicy: IfNeeded
    {{- end }}
  {{- end }}
  {{- end }}
  {{- if and (eq $phase "validate") (include "traingate.hasClusterPolicies" $) }}
  {{- /* It checks a tenant's rights and limits, so it never fails open. An outage does not keep one from being deleted. */}}
  - name: policies.validate.traingate.dev
    failurePolicy: Fail
    matchConditions:
      - name: changes-spec
        expression: oldObject == null || object.?spec != oldObject.?spec
    {{- include "traingate.clientConfig" (list $ $phase) | nindent 4 }}
    rules:
      - apiGroups: [traingate.dev]
        apiVersions: [v1alpha1]
        resources: [policies, namespacedpolicies]
        operations: [CREATE, UPDATE]
        scope: "*"
    matchPolicy: Equivalent
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: {{ $hook.timeoutSeconds }}
  {{- end }}
{{- end }}
{{- end }}
