{{- /*
RBAC grants a write to the whole of an object, or to every object of a kind. These admission policies, which the API
server itself enforces, narrow each such right of the chart's accounts to what traingate does with it.
*/}}
{{- $name := include "traingate.name" . }}
{{- $limits := list }}

{{- if eq .Values.tls.mode "selfManaged" }}
{{- /* With any other field, the account could have Secrets sent to a URL of its choice, or switch the checks off. */}}
{{- $limits = append $limits (dict
  "suffix" "ca-bundle"
  "account" $name
  "rule" (dict
    "apiGroups" (list "admissionregistration.k8s.io")
    "resources" (list "mutatingwebhookconfigurations" "validatingwebhookconfigurations"))
  "expression" (include "traingate.onlyChangesCABundles" .)
  "message" "traingate's account may change only the caBundle of a webhook") }}
{{- /*
Kubernetes fills a Secret of another type with the token of any account in the namespace. An owner that does not exist
gets the Secret deleted, so that its type can be chosen anew. Labels and annotations give orders to other controllers.
*/}}
{{- $limits = append $limits (dict
  "suffix" "tls-secret"
  "account" $name
  "rule" (dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list (include "traingate.secret" .)))
  "expression" (include "traingate.onlyWritesSecretData" .)
  "message" "traingate's account may write only the data of its Secret, and create it only with the type Opaque") }}
{{- end }}

{{- if include "traingate.hasEvents" . }}
{{- /* The account could otherwise speak in the name of the scheduler or a kubelet, or erase what they have said. */}}
{{- $limits = append $limits (dict
  "suffix" "own-events"
  "account" $name
  "rule" (dict "apiGroups" (list "") "resources" (list "events"))
  "expression" (include "traingate.onlyWritesOwnEvents" .)
  "message" "traingate's account may write only its own Events") }}
{{- end }}

{{- if (.Values.reports).enabled }}
{{- /* Other programs, and other releases, keep their findings in reports of the same kinds. */}}
{{- $limits = append $limits (dict
  "suffix" "own-reports"
  "account" (printf "%s-reports" $name)
  "rule" (dict "apiGroups" (list "wgpolicyk8s.io") "resources" (list "policyreports" "clusterpolicyreports"))
  "expression" (include "traingate.onlyWritesOwnReports" .)
  "message" (printf "this account may write only the reports of the reporter %s" $name)) }}
{{- end }}

{{- range $limits }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-{{ .suffix }}
  labels: {{- include "traingate.labels" $ | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {{ merge (dict "apiVersions" (list "*") "operations" (list "CREATE" "UPDATE" "DELETE")) .rule | toJson }}
  matchConditions:
    - name: is-the-account
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:{{ $.Release.Namespace }}:{{ .account }}'
  validations:
    - expression: {{ regexReplaceAll "\\s+" .expression " " | quote }}
      message: {{ quote .message }}
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-{{ .suffix }}
  labels: {{- include "traingate.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}-{{ .suffix }}
  validationActions: [Deny]
{{- end }}
