apiVersion: kubemeld.io/v1
kind: Config
rules: [rules]
stateDir: state
onMemberDown: partial
journal: {maxReplayAge: 876000h, maxEntries: 100}
members:
  - {name: east, context: east, labels: {region: us}}
  - {name: west, context: west, labels: {region: eu}}
fleets:
  - {name: us, selector: region=us}
  - name: frozen
    members: [east, west]
    readOnly: true
    advertise: newest
    serverVersion: v1.30.0
    onLoss: refuse
    onMemberDown: fail
    unmanaged: adopt
