{{- $name := include "kubemeld.name" . }}
{{- $everywhere := printf "%s:%s" .Release.Namespace $name }}
{{- $subject := dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace | toJson }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kubemeld.metadata" . | nindent 2 }}
---
# The journal. Give kubemeld a namespace of its own, since RBAC cannot narrow this by label.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "kubemeld.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "kubemeld.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{{ $subject }}]
{{- range $index, $source := .Values.config.memberSecrets }}
{{- if eq $source.context "in-cluster" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ printf "%s:members-%d" $everywhere $index | quote }}
  namespace: {{ $source.namespace | quote }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ printf "%s:members-%d" $everywhere $index | quote }}
  namespace: {{ $source.namespace | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ printf "%s:members-%d" $everywhere $index | quote }}}
subjects: [{{ $subject }}]
{{- end }}
{{- end }}
{{- if .Values.inCluster.member }}
---
# The rules of deploy/member-rbac.yaml, which explains them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $everywhere | quote }}
rules:
  - {apiGroups: [""], resources: [users, groups, serviceaccounts], verbs: [impersonate]}
  - {apiGroups: [authentication.k8s.io], resources: ["*"], verbs: [impersonate]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $everywhere | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $everywhere | quote }}}
subjects: [{{ $subject }}]
{{- end }}
