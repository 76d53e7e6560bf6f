# Keeps a controller that speaks only removed versions running on a new cluster.
#
# In-cluster clients take a host and port from the environment and cannot use a path, so kubemeld
# serves the one cluster at `/` and passes the pod's own token on. The controller keeps its service
# account, and trusts kubemeld's certificate in place of the cluster's.
#
# It needs a Secret `old-controller-tls` with tls.crt and tls.key for 127.0.0.1, and their ca.crt. The
# controller's Role needs the groups in which its resources now live: `kubemeld convert` adds them.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: old-controller
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: old-controller-kubemeld
data:
  config.yaml: |
    apiVersion: kubemeld.io/v1
    kubeconfig: kubeconfig
    members: [{name: local}]
    rootMember: local
    listen: 127.0.0.1:7443
    metricsListen: "[::]:9090"
    stateDir: ../state
    tls: {certFile: ../tls/tls.crt, keyFile: ../tls/tls.key}
    authentication: {passThrough: true}
  kubeconfig: |
    clusters:
      - name: local
        cluster: {server: "https://kubernetes.default.svc", certificate-authority: ../account/ca.crt}
    users:
      - name: local
        user: {tokenFile: ../account/token}
    contexts:
      - name: local
        context: {cluster: local, user: local}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: old-controller
spec:
  selector:
    matchLabels: {app: old-controller}
  template:
    metadata:
      labels: {app: old-controller}
    spec:
      serviceAccountName: old-controller
      automountServiceAccountToken: false
      initContainers:
        # With this restart policy it runs beside the controller: ready before it, stopped after it.
        - name: kubemeld
          image: registry.example.com/kubemeld:0.1.0
          restartPolicy: Always
          args: [serve, --config, /etc/kubemeld/config/config.yaml]
          startupProbe:
            httpGet: {path: /readyz, port: 9090}
            periodSeconds: 1
            failureThreshold: 60
          volumeMounts:
            - {name: config, mountPath: /etc/kubemeld/config}
            - {name: tls, mountPath: /etc/kubemeld/tls}
            - {name: account, mountPath: /etc/kubemeld/account}
            - {name: state, mountPath: /etc/kubemeld/state}
      containers:
        - name: controller
          image: registry.example.com/old-controller:1.0
          env:
            - {name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}
            - {name: KUBERNETES_SERVICE_PORT, value: "7443"}
          volumeMounts:
            - {name: account-through-kubemeld, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}
      volumes:
        - {name: config, configMap: {name: old-controller-kubemeld}}
        - {name: tls, secret: {secretName: old-controller-tls}}
        - {name: state, emptyDir: {}}
        - name: account
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
        - name: account-through-kubemeld
          projected:
            sources:
              # For this expiry the API server issues a token that outlives a client which never rereads it.
              - serviceAccountToken: {path: token, expirationSeconds: 3607}
              - secret: {name: old-controller-tls, items: [{key: ca.crt, path: ca.crt}]}
              - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
