apiVersion: kubemeld.io/v1
kind: Config
listen: 127.0.0.1:7443
metricsListen: 127.0.0.1:0
logFormat: text
drainDelaySeconds: 1
writeKubeconfig: sidecar.kubeconfig
kubeconfig: members.kubeconfig
tls: {certFile: tls.crt, keyFile: tls.key, caFile: ca.crt}
authentication:
  clientCAFile: ca.crt
  tokenReview: {member: east, audiences: [kubemeld], trustedBy: [east]}
  passThrough: true
journal: {volatile: true}
rootMember: east
members:
  - {name: east, kubeconfig: members.kubeconfig, readOnly: true, advertise: all, onLoss: retain, unmanaged: refuse}
