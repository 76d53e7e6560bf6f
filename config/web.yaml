# Six replicas in all, and another registry on one member. See docs/overrides.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
    kubemeld.io/split: old=1,new=2
    kubemeld.io/overrides: |
      - members: new
        images: {docker.io: mirror.example.com/hub}
spec:
  replicas: 6
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: nginx:1.27
