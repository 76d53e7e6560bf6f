apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: pruned}
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: pruned}
