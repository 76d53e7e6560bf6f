# yaml-language-server: $schema=kubemeld.schema.json
# What `cargo xtask demo` serves. Writes to the fleet `staged` go to `new` first. See docs/stages.md.
apiVersion: kubemeld.io/v1
members: [{name: old}, {name: new}]
fleets:
  - name: staged
    members: [old, new]
    stages:
      - {members: new, soak: 2s}
