format: 1
kind: Widget
plural: widgets
hub: example.com/v1
versions:
  - apiVersion: example.com/v1beta1
    steps:
      - move: .spec.size
        to: .spec.scale.replicas
      - rename: .spec.ports[*].num
        to: number
      - enum: .spec.mode
        values: {fast: Fast, safe: Safe}
      - cel: .spec.timeoutSeconds
        to: .spec.timeout
        toHub: string(self) + 's'
        fromHub: duration(self).getSeconds()
