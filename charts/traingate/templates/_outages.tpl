{{/*
CEL for the writes that an outage must not block. An outage may delay a start, and never blocks a stop.

An error in a match condition refuses the write even while traingate is up. So each value's type is checked before it is
used, since a mutating webhook sees an object before its schema does, and each loop has a bound that keeps it far below
the API server's cost limit. A write that is past a bound waits for traingate. All of it is CEL that Kubernetes 1.30 has.
*/}}
{{- define "traingate.essential" -}}
{{ include "traingate.isEssentialUpdate" (list . (.Files.Get "files/kinds.json" | fromJson).always) }}
{{- end -}}

{{/* The same for the kinds that are on besides the four. A Scale leaves its replicas out when they are 0. */}}
{{- define "traingate.essentialForMoreKinds" -}}
{{- $kinds := include "traingate.moreKinds" . | fromJsonArray -}}
{{- $always := (.Files.Get "files/kinds.json" | fromJson).always -}}
request.?subResource.orValue('') == 'scale' ?
  object.?spec.?replicas.orValue(0) <= oldObject.?spec.?replicas.orValue(0) : (
  {{- range $ownerKind := concat $always $kinds }}{{ range ($ownerKind.controller | default dict).makes }}
  {{ include "traingate.isDependent" (list $ $ownerKind .) }} ||
  {{- end }}{{ end }}
  {{ include "traingate.isEssentialUpdate" (list . $kinds) }})
{{- end -}}

{{/* Takes a list: the context, and the descriptions of the kinds that the webhook is sent. */}}
{{- define "traingate.isEssentialUpdate" -}}
{{- $context := index . 0 -}}
{{- $kinds := index . 1 -}}
request.operation == 'UPDATE' && (
  {{ include "traingate.isStop" $kinds }} ||
  {{- range $kinds }}{{ if .controller }}
  {{ include "traingate.isOperatorLettingGo" (list $context .) }} ||
  {{- end }}{{ end }}
  {{ include "traingate.isGarbageCollection" $context }} ||
  {{ include "traingate.isControllersWrite" $context }})
{{- end -}}

{{/*
Anyone's update that only suspends, lowers counts, or removes finalizers or owners. Of the annotations, only kubectl's
copy of the manifest may change. Takes the kinds' descriptions.
*/}}
{{- define "traingate.isStop" -}}
object.metadata.?labels.orValue({}) == oldObject.metadata.?labels.orValue({}) &&
{{- range list "finalizers" "ownerReferences" }}
{{- $new := printf "object.metadata.?%s.orValue([])" . }}
{{- $old := printf "oldObject.metadata.?%s.orValue([])" . }}
({{ $new }} == {{ $old }} ||
  size({{ $new }}) < size({{ $old }}) && size({{ $new }}) * size({{ $old }}) <= 10000 &&
  {{ $new }}.all(item, item in {{ $old }})) &&
{{- end }}
[object.metadata.?annotations.orValue({})].all(now, [oldObject.metadata.?annotations.orValue({})].all(was,
  now == was || [now, was].all(side, size(side) <= 1000 &&
    side.all(key, key == 'kubectl.kubernetes.io/last-applied-configuration' || now[?key] == was[?key])))) &&
{{ include "traingate.specOnlyStops" . }}
{{- end -}}

{{/*
Whether the spec changes only as a stop may change it. Takes the kinds' descriptions.

The time that the API server takes to compile an expression grows with the square of its length. So each kind adds only
data, an outline of its spec, and one piece of code walks down both versions of the spec beside that outline.
*/}}
{{- define "traingate.specOnlyStops" -}}
{{- $outlines := list -}}
{{- $depth := 0 -}}
{{- range $kind := . -}}
  {{- $fields := list -}}
  {{- $counts := append (.counts | default list) .scale -}}
  {{- range $role, $paths := dict "suspend" (list .suspend) "count" $counts "ignored" (.ignoredFields | default list) -}}
    {{- range compact $paths -}}
      {{- $steps := replace "[*]" ".*" . | splitList "." -}}
      {{- if eq (first $steps) "spec" -}}
        {{- $fields = append $fields (dict "role" $role "steps" (rest $steps)) -}}
        {{- $depth = max $depth (len (rest $steps)) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- with $fields -}}
    {{- $outlines = append $outlines (printf "'%s.%s': %s" $kind.plural $kind.group (include "traingate.outline" .)) -}}
  {{- end -}}
{{- end -}}
[dyn({{ until 64 | toJson }})].all(indexes, [{
  'now': dyn(object.?spec.orValue({})),
  'was': dyn(oldObject.?spec.orValue({})),
  'outline': dyn({ {{- join ", " $outlines -}} }[?request.resource.resource + '.' + request.resource.group].orValue(dyn(''))),
  'room': dyn(1000)
}].all(at0, {{ include "traingate.valueOnlyStops" (list 0 $depth) }}))
{{- end -}}

{{/*
A CEL map from each field's name, or from * for each item, to what is below it. Each branch ends in a role: suspend, count
or ignored. Takes a list of fields, each with its `role` and its `steps` from here.
*/}}
{{- define "traingate.outline" -}}
{{- $role := "" -}}
{{- $below := dict -}}
{{- range . -}}
  {{- if .steps -}}
    {{- $step := first .steps -}}
    {{- $_ := set $below $step (append (get $below $step | default list) (dict "role" .role "steps" (rest .steps))) -}}
  {{- else if ne $role "ignored" -}}
    {{- $role = .role -}}
  {{- end -}}
{{- end -}}
{{- $entries := list -}}
{{- range $step, $fields := $below -}}
  {{- $inEach := eq $step "*" | ternary list (get $below "*" | default list) -}}
  {{- $entries = append $entries (printf "'%s': %s" $step (include "traingate.outline" (concat $fields $inEach))) -}}
{{- end -}}
dyn({{ empty $role | ternary (printf "{%s}" (join ", " $entries)) (squote $role) }})
{{- end -}}

{{/*
One level of that walk, which includes the next. Takes a list: the level's number, and the last one's. Its variable has
the value `now`, what that `was` ({} if it was absent), its `outline`, and the `room`: the most fields that may be looked
at. The items below a wildcard share the room, so loops within loops cost no more than one does.
*/}}
{{- define "traingate.valueOnlyStops" -}}
{{- $level := index . 0 -}}
{{- $at := print "at" $level -}}
{{- $step := print "step" $level -}}
{{- $now := print $at ".now" -}}
{{- $was := print $at ".was" -}}
{{- $outline := print $at ".outline" -}}
{{ $now }} == {{ $was }} || {{ $outline }} == 'ignored' || {{ $outline }} == 'suspend' && {{ $now }} == true ||
{{ $outline }} == 'count' && ({{ $was }} == {} ? {{ $now }} == 0 || {{ $now }} == true :
  {{ $was }} == false && {{ $now }} == true ||
  type({{ $now }}) == int && type({{ $was }}) == int && {{ $now }} >= 0 && {{ $now }} < {{ $was }})
{{- if lt (int $level) (int (index . 1)) }} ||
type({{ $outline }}) == map && type({{ $now }}) == type({{ $was }}) &&
(type({{ $now }}) == list ?
  size({{ $now }}) == size({{ $was }}) && size({{ $now }}) <= size(indexes) && size(indexes) <= {{ $at }}.room :
  type({{ $now }}) == map && size({{ $now }}) <= {{ $at }}.room && size({{ $was }}) <= {{ $at }}.room &&
  {{ $was }}.all(key, key in {{ $now }} || key in {{ $outline }} && {{ $outline }}[key] == 'ignored')) &&
(type({{ $now }}) == list ? indexes : {{ $now }}).all({{ $step }}, {{ $now }}[?{{ $step }}] == {{ $was }}[?{{ $step }}] || [{
  'now': dyn({{ $now }}[{{ $step }}]),
  'was': dyn({{ $was }}[?{{ $step }}].orValue({})),
  'outline': dyn(string({{ $step }}) in {{ $outline }} ? {{ $outline }}[string({{ $step }})] :
    '*' in {{ $outline }} && {{ $was }}[?{{ $step }}].hasValue() ? {{ $outline }}['*'] : ''),
  'room': dyn('*' in {{ $outline }} ? {{ $at }}.room / size({{ $now }}) : {{ $at }}.room)
}].all(at{{ add1 $level }}, at{{ add1 $level }}.outline != '' &&
  ({{ include "traingate.valueOnlyStops" (list (add1 $level) (index . 1)) }})))
{{- end }}
{{- end -}}

{{/*
An operator sends the whole object back when it removes its finalizer, spelt as its Go types spell it. Takes a list: the
context, and the description of the operator's kind.
*/}}
{{- define "traingate.isOperatorLettingGo" -}}
{{- $kind := index . 1 -}}
{{ include "traingate.isKind" $kind }} && has(oldObject.metadata.deletionTimestamp) &&
size(object.metadata.?finalizers.orValue([])) < size(oldObject.metadata.?finalizers.orValue([])) &&
{{ include "traingate.isOperator" (list (index . 0) $kind.controller "update" $kind) }}
{{- end -}}

{{/*
What a controller writes to run a job of a kind that is on was judged with that job. Takes a list: the context, the
job's description, and one thing that its controller makes. Annotations of ours in a template have yet to be looked at,
except for the mode in a CronJob's Job template, which is judged with the CronJob.
*/}}
{{- define "traingate.isDependent" -}}
{{- $ownerKind := index . 1 -}}
{{- $dependent := index . 2 -}}
{{- $resource := dict "group" (regexReplaceAll "/?[^/]*$" $dependent.apiVersion "") "plural" $dependent.plural -}}
{{- $unjudged := list "traingate.dev/applied" -}}
{{- if ne (printf "%s.%s" $ownerKind.plural $ownerKind.group) "cronjobs.batch" -}}
{{- $unjudged = append $unjudged "traingate.dev/preemption" -}}
{{- end -}}
{{ include "traingate.isKind" $resource }} &&
size(object.metadata.?ownerReferences.orValue([])) <= 100 &&
object.metadata.?ownerReferences.orValue([]).exists(owner,
  owner.?controller.orValue(false) && owner.kind == '{{ $ownerKind.kind }}' && owner.apiVersion.startsWith('{{ $ownerKind.group }}/')) &&
{{- if not $dependent.copyOf }}
(request.operation == 'UPDATE' || {{ toJson $unjudged }}.all(key, !(key in object.metadata.?annotations.orValue({})))) &&
{{- end }}
{{ include "traingate.isOperator" (list (index . 0) $ownerKind.controller "create" $resource) }}
{{- end -}}

{{/*
Whether the writer is a kind's operator. Where that is not installed, a tenant may own its usual namespace, so an
account that Config does not list must also have a right in all namespaces. Takes a list: the context, the description's
`controller`, and that right's verb and resource. A check costs a third of the API server's limit, so it comes last.
*/}}
{{- define "traingate.isOperator" -}}
{{- $configured := (index . 0).Values.config.controllers | default dict -}}
{{- $controller := index . 1 -}}
{{- $resource := index . 3 -}}
{{- if hasKey $configured $controller.name -}}
request.userInfo.?username.orValue('') in {{ get $configured $controller.name | default list | toJson }}
{{- else -}}
request.userInfo.?username.orValue('') in {{ $controller.accounts | default list | toJson }} &&
authorizer.group('{{ $resource.group }}').resource('{{ $resource.plural }}').check('{{ index . 2 }}').allowed()
{{- end -}}
{{- end -}}

{{/* The garbage collector takes owners away, and unblocks their deletion. */}}
{{- define "traingate.isGarbageCollection" -}}
request.userInfo.?username.orValue('') in
  ['system:serviceaccount:kube-system:generic-garbage-collector', 'system:kube-controller-manager'] &&
object.?spec == oldObject.?spec
{{- end -}}

{{/*
Trainer's resume waits for traingate. Its JobSet would otherwise start without its spot tolerations, and with whatever
a tenant has put into the runtime. Trainer leaves the spec alone when it writes the finalizers of a runtime.
traingate's annotation is what shows afterwards that a write was not judged, so Trainer may neither replace it, as a
tenant's snapshot could make it do, nor take over a JobSet that has none.

Where a controller is not installed, a tenant may own its usual namespace and create an account of its usual name. So
the default accounts must also have a right that each controller has and no tenant does.
*/}}
{{- define "traingate.isControllersWrite" -}}
{{- $controllers := .Values.config.controllers | default dict -}}
{{- $trainer := $controllers.trainer | default list -}}
{{- $others := .Values.webhook.outageUsers -}}
{{- range $_, $users := pick $controllers "kueue" "multikueue" -}}
{{- $others = concat $others $users -}}
{{- end -}}
{{- $defaults := include "traingate.defaultAccounts" . | fromJsonArray -}}
{{- $user := "request.userInfo.?username.orValue('')" -}}
({{ $user }} in {{ $others | default list | toJson }} ||
  {{ $user }} in {{ toJson $trainer }} &&
    object.metadata.?annotations[?'traingate.dev/applied'] == oldObject.metadata.?annotations[?'traingate.dev/applied'] &&
    object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
    (object.?spec.?suspend.orValue(false) == true || object.?spec == oldObject.?spec)) &&
(!({{ $user }} in {{ toJson $defaults }}) ||
  authorizer.group('jobset.x-k8s.io').resource('jobsets').check('patch').allowed())
{{- end -}}

{{- define "traingate.defaultAccounts" -}}
{{- list
  "system:serviceaccount:kubeflow-system:kubeflow-trainer-controller-manager"
  "system:serviceaccount:kubeflow:kubeflow-trainer-controller-manager"
  "system:serviceaccount:kueue-system:kueue-controller-manager"
  "system:serviceaccount:jobset-system:jobset-controller-manager"
  "system:serviceaccount:jobset-system:jobset-controller"
  "system:serviceaccount:kubeflow-system:jobset-controller-manager"
  "system:serviceaccount:kubeflow-system:jobset-controller"
  "system:serviceaccount:kubeflow:jobset-controller-manager" | toJson -}}
{{- end -}}

{{/* The accounts that the expression above names, as JSON, so that `traingate doctor` need not take CEL apart. */}}
{{- define "traingate.outageAccounts" -}}
{{- dict
  "controllers" (.Values.config.controllers | default dict)
  "outageUsers" (.Values.webhook.outageUsers | default list)
  "defaults" (include "traingate.defaultAccounts" . | fromJsonArray) | toJson -}}
{{- end -}}
