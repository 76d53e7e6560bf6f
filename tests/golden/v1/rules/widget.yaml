format: 1
kind: Widget
plural: widgets
hub: golden.example.com/v1
versions:
  - apiVersion: golden.example.com/v1beta1
    steps:
      - move: .spec.size
        to: .spec.scale.replicas
      - rename: .spec.ports[*].num
        to: number
      - wrap: .spec.zone
        as: list
      - wrap: .spec.owner
        under: name
      - unwrap: .spec.image
        under: name
      - enum: .spec.mode
        values: {fast: Fast, safe: Safe}
      - default: .spec.retries
        value: 10
      - cel: .spec.timeoutSeconds
        to: .spec.timeout
        toHub: string(self) + 's'
        fromHub: duration(self).getSeconds()
      - cel: [.spec.a, .spec.b]
        to: .spec.pair
        toHub: "[self.a, self.b]"
        fromHub: "{'a': self[0], 'b': self[1]}"
      - added: [.spec.colour]
      - removed: .spec.debug
