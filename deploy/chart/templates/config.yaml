{{- if not .Values.config.authentication }}
{{- fail "config.authentication is required: kubemeld serves nobody anonymous" }}
{{- end }}
{{- if not (or .Values.config.members .Values.config.memberSecrets) }}
{{- fail "config.members or config.memberSecrets is required" }}
{{- end }}
{{- define "kubemeld.config" }}
apiVersion: kubemeld.io/v1
kubeconfig: kubeconfig
listen: "[::]:8443"
metricsListen: "[::]:9090"
logFormat: json
drainDelaySeconds: 5
stateDir: ../state
rules: {{ keys .Values.rules | sortAlpha | toJson }}
tls:
  certFile: ../tls/tls.crt
  keyFile: ../tls/tls.key
  {{- if .Values.tls.hasCA }}
  caFile: ../tls/ca.crt
  {{- end }}
journal:
  secrets:
    context: in-cluster
    namespace: {{ .Release.Namespace | quote }}
    keyFile: ../journal/key
{{- end }}
# Running pods read changes by themselves, so an upgrade of this alone restarts none.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kubemeld.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- mergeOverwrite (include "kubemeld.config" . | fromYaml) .Values.config | toYaml | nindent 4 }}
  kubeconfig: |
    clusters:
      - name: in-cluster
        cluster:
          server: {{ .Values.inCluster.server | quote }}
          certificate-authority: ../account/ca.crt
    users:
      - name: in-cluster
        user:
          tokenFile: ../account/token
    contexts:
      - name: in-cluster
        context: {cluster: in-cluster, user: in-cluster}
  {{- range $file, $text := .Values.rules }}
  {{ $file | quote }}: {{ $text | quote }}
  {{- end }}
