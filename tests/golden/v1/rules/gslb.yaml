format: 1
kind: Gslb
plural: gslbs
hub: gslb.golden.example.com/v1
versions:
  - apiVersion: gslb.golden.example.com/v1beta1
    steps:
      - embed: .spec.ingress
        kind: Ingress
        from: networking.k8s.io/v1beta1
        to: networking.k8s.io/v1
      - enum: .spec.strategy.type
        values:
          roundRobin: RoundRobin
          failover: Failover
          geoip: GeoIP
      - rename: .spec.strategy.primaryGeoTag
        to: primaryRegion
      - move: .spec.strategy.dnsTtlSeconds
        to: .spec.dns.ttlSeconds
      - added: .spec.strategy.weights
      - rename: .status.geoTag
        to: region
