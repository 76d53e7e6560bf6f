apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "kubemeld.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "kubemeld.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "kubemeld.selector" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "kubemeld.name" . }}
      automountServiceAccountToken: false
      # The drain delay, then 25 seconds for the requests in flight.
      terminationGracePeriodSeconds: {{ add (dig "drainDelaySeconds" 5 .Values.config) 30 }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "kubemeld.selector" . | nindent 14 }}
      containers:
        - name: kubemeld
          image: {{ required "image is required: build deploy/Containerfile and push it" .Values.image | quote }}
          args: [serve, --config, /etc/kubemeld/config/config.yaml]
          ports:
            - {name: https, containerPort: 8443}
            - {name: metrics, containerPort: 9090}
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            {{- range list "config" "tls" "journal" "account" "state" }}
            - {name: {{ . }}, mountPath: /etc/kubemeld/{{ . }}}
            {{- end }}
            {{- range $index, $secret := .Values.secrets }}
            - {name: secret-{{ $index }}, mountPath: /etc/kubemeld/secrets/{{ $secret }}}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "kubemeld.name" . }}
        - name: tls
          secret:
            secretName: {{ required "tls.secretName is required" .Values.tls.secretName | quote }}
        - name: journal
          secret:
            secretName: {{ .Values.journal.keySecretName | default (printf "%s-journal-key" (include "kubemeld.name" .)) | quote }}
        - name: account
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
        - name: state
          emptyDir: {}
        {{- range $index, $secret := .Values.secrets }}
        - name: secret-{{ $index }}
          secret:
            secretName: {{ $secret | quote }}
        {{- end }}
