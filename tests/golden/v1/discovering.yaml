apiVersion: kubemeld.io/v1
kind: Config
members: [{name: east}]
memberSecrets:
  - {context: east, namespace: golden-stored, format: argoCD, selector: tier=prod, allowExec: false, allowFiles: false}
  - {context: east, namespace: golden-stored, format: clusterAPI}
authentication:
  tokenFile: tokens.csv
  oidc:
    - issuer: https://127.0.0.1:23999
      audiences: [kubemeld]
      caFile: ca.crt
      usernameClaim: email
      usernamePrefix: "-"
      groupsClaim: groups
      groupsPrefix: "oidc:"
      requiredClaims: {team: shop}
