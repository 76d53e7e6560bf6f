{{- define "pod" }}
metadata:
  labels: {app: {{ . }}}
  annotations: {}
spec:
  serviceAccountName: agent
  hostNetwork: {{ eq . "agent" }}
  hostUsers: true
  restartPolicy: {{ if has . (list "setup" "sweep") }}OnFailure{{ else }}Always{{ end }}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{operator: Exists}]
  securityContext:
    runAsNonRoot: true
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  topologySpreadConstraints:
    - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {}}
  initContainers:
    - {name: prepare, image: prepare, ports: [{containerPort: 9000}]}
  containers:
    - name: main
      image: main:1
      args: []
      ports:
        - {name: metrics, containerPort: 9100}
        - {name: dns, containerPort: 5353, protocol: UDP}
      env:
        - {name: EMPTY, value: ""}
        - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        - {name: CORES, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
      resources:
        limits: {cpu: "0.5", memory: 1024Mi}
      startupProbe: {httpGet: {port: metrics}}
      livenessProbe: {tcpSocket: {port: 9100}}
      readinessProbe: {exec: {command: [ready]}}
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts: [{name: settings, mountPath: /etc/main, readOnly: false}]
  volumes:
    - {name: settings, configMap: {name: settings}}
    - {name: scratch, emptyDir: {}}
    - {name: root, hostPath: {path: /}}
    - {name: token, projected: {sources: [{serviceAccountToken: {path: token}}]}}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template: {{ include "pod" "agent" | indent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template: {{ include "pod" "web" | indent 4 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store}
spec:
  serviceName: store
  selector: {matchLabels: {app: store}}
  template: {{ include "pod" "store" | indent 4 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: setup}
spec:
  ttlSecondsAfterFinished: 600
  template: {{ include "pod" "setup" | indent 4 }}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: sweep}
spec:
  schedule: "@daily"
  jobTemplate:
    spec:
      template: {{ include "pod" "sweep" | indent 8 }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 3
  behavior: {scaleDown: {stabilizationWindowSeconds: 60}}
  metrics:
    - {type: Resource, resource: {name: memory, target: {type: Utilization, averageUtilization: 50}}}
    - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}
