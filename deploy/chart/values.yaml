# Required: where you pushed the image of deploy/Containerfile, such as registry.example.com/kubemeld:0.1.0.
image: ""

replicas: 2

# It names no uid, so the image's own is used, or the one that a platform such as OpenShift assigns.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault

tls:
  # Required: a Secret with tls.crt and tls.key. Renewing it needs no restart.
  secretName: ""
  # Whether it also has the ca.crt that `kubemeld kubeconfig` should hand out.
  hasCA: false

# Secrets of this namespace to mount. The config names their files as ../secrets/SECRET/KEY.
secrets: []

# Conversion rules for custom resources: the text of each file, by its name.
rules: {}

# kubemeld's config file; see config/kubemeld.schema.json. It needs `authentication`, and `members`
# or `memberSecrets`. The context `in-cluster` is the cluster that kubemeld runs in.
#
#   authentication:
#     oidc:
#       - {issuer: "https://login.example.com", audiences: [kubemeld], usernameClaim: email}
#   members:
#     - {name: here, context: in-cluster}
#     - {name: east, kubeconfig: ../secrets/east/kubeconfig}
config: {}

inCluster:
  server: https://kubernetes.default.svc
  # Whether this cluster is a member. The service account then gets the rules of deploy/member-rbac.yaml.
  member: false

journal:
  # A Secret whose `key` has at least 32 random bytes. By default one is made, and kept on uninstall.
  # Name your own if the chart is rendered without a cluster, as by Argo CD.
  keySecretName: ""

service:
  type: ClusterIP
  port: 443
  annotations: {}

networkPolicy:
  enabled: true
  # Peers that may call the API. Empty is everyone, since every caller is authenticated.
  apiFrom: []
  # Peers that may read /metrics, which names users.
  metricsFrom:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring

serviceMonitor:
  enabled: false
  labels: {}

# Half of the memory limit is the budget for bodies, list pages and watches.
resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 1Gi
