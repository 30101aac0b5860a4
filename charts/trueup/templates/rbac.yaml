{{/* A role and its binding. Takes a dict of root, name, rules, and for a Role namespace. */}}
{{- define "trueup.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := dict "name" .name "labels" (include "trueup.labels" .root | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "trueup.serviceAccount" .root | quote }}, namespace: {{ quote .root.Release.Namespace }}}
{{- end }}

{{- define "trueup.stateRules" }}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update, patch, delete]}
- {apiGroups: [""], resources: [events, secrets], verbs: [create]}
- {apiGroups: [""], resources: [secrets], verbs: [get], resourceNames: [{{ include "trueup.agent" . }}.key]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update], resourceNames: [{{ include "trueup.agent" . }}.leader]}
{{- end }}

{{- define "trueup.workRules" }}
- {apiGroups: [""], resources: [events], verbs: [create]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list]}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
- {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [list, watch]}
{{- if not .Values.namespaces }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list], resourceNames: [{{ include "trueup.agent" . }}.leader]}
{{- end }}
{{- with .Values.rbac.rules }}
- {apiGroups: [""], resources: [pods], verbs: [list]}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- if .Values.rbac.create }}
{{- include "trueup.grant" (dict "root" . "name" (printf "%s:state" (include "trueup.fullname" .)) "namespace" .Release.Namespace "rules" (include "trueup.stateRules" .)) }}
{{- range $namespace := .Values.namespaces | default (list "") | uniq }}
{{- include "trueup.grant" (dict "root" $ "name" (printf "trueup:%s" (include "trueup.agent" $)) "namespace" $namespace "rules" (include "trueup.workRules" $)) }}
{{- end }}

{{- /* An agent that may do anything needs none of these, and so their namespaces may still come from Git. */}}
{{- if or .Values.namespaces (not (has (dict "apiGroups" (list "*") "resources" (list "*") "verbs" (list "*")) (.Values.rbac.rules | default list))) }}
{{- $accounts := dict }}
{{- range .Values.syncs }}
{{- if .serviceAccount }}
{{- $parts := printf "%s/%s" (.namespace | default "default") .serviceAccount | splitList "/" | reverse }}
{{- $_ := set $accounts (index $parts 1) (append (get $accounts (index $parts 1) | default list) (first $parts)) }}
{{- end }}
{{- end }}
{{- range $namespace, $names := $accounts }}
{{- $rules := printf "- {apiGroups: [\"\"], resources: [serviceaccounts], verbs: [impersonate], resourceNames: %s}" (uniq $names | sortAlpha | toJson) }}
{{- include "trueup.grant" (dict "root" $ "name" (printf "trueup:%s:impersonate" (include "trueup.agent" $)) "namespace" $namespace "rules" $rules) }}
{{- end }}
{{- end }}
{{- end }}
