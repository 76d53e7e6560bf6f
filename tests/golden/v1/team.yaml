apiVersion: kubemeld.io/v1
kind: Config
logFormat: json
onMemberDown: partial
authentication: {tokenFile: tokens.csv}
limits: {requestsPerCaller: 50, streamsPerCaller: 50, recheckSeconds: 5}
journal:
  secrets: {context: east, namespace: golden-journal, keyFile: team.key}
  maxReplayAge: 876000h
members: [{name: east}, {name: west}]
