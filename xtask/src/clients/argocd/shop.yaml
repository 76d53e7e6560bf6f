apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {edition: "$EDITION"}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  type: NodePort
  selector: {app: web}
  ports:
    - {name: http, port: 80, targetPort: 808$EDITION}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations: {kubemeld.io/split: even}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      # 1.17 has no such field.
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: app
          image: shop:$EDITION
---
# 1.17 serves none of the next three in these versions.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec:
  ingressClassName: internal
  rules:
    - host: v$EDITION.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: web, port: {number: 80}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 1$EDITION
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  maxUnavailable: $EDITION
  selector:
    matchLabels: {app: web}
---
# 1.17 serves only v1beta1, and 1.34 only v1.
apiVersion: batch/$BATCH
kind: CronJob
metadata: {name: report}
spec:
  schedule: 0 $EDITION * * *
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: report
              image: shop:$EDITION
