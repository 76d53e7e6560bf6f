# yaml-language-server: $schema=kubemeld.schema.json
apiVersion: kubemeld.io/v1
kind: Config

listen: "[::]:8443"
metricsListen: "[::]:9090"
logFormat: json
tls: {certFile: tls.crt, keyFile: tls.key}

authentication:
  # People.
  oidc:
    - issuer: https://login.example.com
      audiences: [kubemeld]
      usernameClaim: email
      groupsClaim: groups
      groupsPrefix: "oidc:"
  # Pods of east. On west they are kubemeld:east:system:serviceaccount:NAMESPACE:NAME.
  tokenReview:
    member: east

members:
  - {name: east, labels: {region: us}}
  - {name: west, labels: {region: eu}}
