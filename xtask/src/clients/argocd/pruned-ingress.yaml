apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: pruned-$NUMBER}
spec:
  defaultBackend:
    service: {name: web, port: {number: 80}}
