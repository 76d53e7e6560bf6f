{{- $name := .Release.Namespace }}
{{- $metadata := printf "{name: %s, labels: {test: %s}}" $name $name }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{ $metadata }}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {into: {{ $name }}}}]}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {{ $metadata }}
spec: {controller: example.com/ingress, parameters: {kind: Settings, name: web}}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {{ $metadata }}
value: 1000
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {{ $metadata }}
provisioner: example.com/disks
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {{ $metadata }}
spec: {attachRequired: false}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {{ $metadata }}
handler: sandbox
{{- range $kind, $version := dict "Validating" "v1" "Mutating" "v1beta1" }}
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: {{ $kind }}WebhookConfiguration
metadata: {{ $metadata }}
webhooks:
  - name: check.example.com
    {{- if eq $version "v1" }}
    admissionReviewVersions: [v1]
    sideEffects: None
    {{- end }}
    clientConfig: {service: {name: web, namespace: {{ $name }}}}
    rules:
      - {apiGroups: [unserved.example.com], apiVersions: [v1], operations: [CREATE], resources: ["*"]}
{{- end }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: monitors.{{ $name }}.example.com, labels: {test: {{ $name }}}}
spec:
  group: {{ $name }}.example.com
  scope: Namespaced
  names: {kind: Monitor, plural: monitors, categories: [platform]}
  versions:
    - name: v1
      served: true
      storage: true
      deprecated: true
      subresources: {status: {}}
      additionalPrinterColumns: [{name: Every, type: string, jsonPath: .spec.every}]
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-validations: [{rule: has(self.every)}]
              properties:
                every: {type: string, default: 30s}
                port: {x-kubernetes-int-or-string: true}
                tags: {type: array, items: {type: string}, x-kubernetes-list-type: set}
---
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata: {name: alerts.{{ $name }}.example.com, labels: {test: {{ $name }}}}
spec:
  group: {{ $name }}.example.com
  version: v1
  scope: Namespaced
  names: {kind: Alert, plural: alerts}
---
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata: {name: probes.{{ $name }}.example.com, labels: {test: {{ $name }}}}
spec:
  group: {{ $name }}.example.com
  version: v1
  scope: Namespaced
  names: {kind: Probe, plural: probes}
  subresources: {status: {}}
  validation:
    openAPIV3Schema:
      properties:
        spec:
          properties:
            url: {type: string}
            targets: {type: array}
