# What the generator of the differential test cannot read from a schema.

# How many objects of each version a server has to accept.
objects:
  other: 3
  CertificateSigningRequest: 25
  CustomResourceDefinition: 12
  DaemonSet: 6
  Deployment: 6
  EndpointSlice: 15
  Event: 10
  HorizontalPodAutoscaler: 20
  Ingress: 12
  MutatingWebhookConfiguration: 8
  PodDisruptionBudget: 15
  PriorityLevelConfiguration: 10
  ResourceClaim: 8
  ResourceSlice: 8
  StatefulSet: 6
  ValidatingWebhookConfiguration: 8

# A key is the end of a path, after the kinds that it is for; `|` separates alternatives of either.
# Its value is the list to choose from:
#   ~      leave the field out
#   "!"    generate the field
#   {...}  for an object, just these fields; there "?" generates a field or not, as usual, and the
#          key "..." stands for all other fields
# `$id` is unique to the object. Webhooks, policies and flow schemas match nothing that exists.
choices:
  metadata: [{name: $id, labels: "?", annotations: "?"}]
  status: ["!"]
  conditions[]: [{type: "!", status: "True", lastTransitionTime: "!", reason: "!", message: "!"}]
  message: [~, "2 > 1 & <ok>"]
  matchExpressions[]: [{key: "!", operator: In, values: "!"}, {key: "!", operator: Exists}]
  protocol: [~, TCP, UDP]
  caBundle: [~]

  # Workloads
  template: [{metadata: "!", spec: "!"}]
  template.metadata|jobTemplate.metadata: [{labels: {app: web, tier: front}, annotations: "?"}]
  template.spec: [{containers: [{name: web, image: nginx}], nodeSelector: "?", priorityClassName: "?"}]
  CronJob template.spec: [{containers: [{name: job, image: busybox}], restartPolicy: Never}]
  CronJob jobTemplate.spec: [{template: "!", backoffLimit: "?", parallelism: "?"}]
  jobTemplate: [{metadata: "?", spec: "!"}]
  spec: ["!"]
  schedule: ["@daily", "*/5 * * * *"]
  Deployment|DaemonSet|ReplicaSet|StatefulSet selector:
    - ~
    - {matchLabels: {app: web}}
    - {matchLabels: {tier: front, app: web}}
    - {matchExpressions: [{key: app, operator: In, values: [web, shop]}]}
    - {matchLabels: {app: web}, matchExpressions: [{key: canary, operator: DoesNotExist}]}
  strategy|updateStrategy: [~, "!"]
  Deployment strategy.type: [~, RollingUpdate, Recreate]
  StatefulSet updateStrategy: [~, {}, {type: OnDelete}, {type: RollingUpdate, rollingUpdate: "?"}]
  updateStrategy.type: [~, RollingUpdate, OnDelete]
  # A 1.15 server crashes on a v1beta1 rolling update without it.
  partition: ["!"]
  progressDeadlineSeconds: [~, 120]
  volumeClaimTemplates: [~, [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]]
  ControllerRevision data: ["!"]

  # HorizontalPodAutoscaler
  scaleTargetRef|describedObject: [{apiVersion: apps/v1, kind: Deployment, name: "!"}]
  minReplicas: [~, 2]
  maxReplicas: [20]
  HorizontalPodAutoscaler metrics|currentMetrics: [~, "!", "!", "!"]
  metrics[]|currentMetrics[]:
    - {type: Resource, resource: "!"}
    - {type: Resource, resource: "!"}
    - {type: Pods, pods: "!"}
    - {type: Object, object: "!"}
    - {type: External, external: "!"}
    - {type: ContainerResource, containerResource: "!"}
  # An old server loses a CPU percentage that follows another CPU target, and we do not.
  metrics[].resource:
    - {name: cpu, targetAverageUtilization: 70}
    - {name: cpu, target: {type: Utilization, averageUtilization: 70}}
    - {name: memory, "...": "?"}
  resource.name|containerResource.name: [cpu, memory]
  resource.target|containerResource.target: [{type: Utilization, averageUtilization: 60}, {type: AverageValue, averageValue: "!"}]
  pods.target: [{type: AverageValue, averageValue: "!"}]
  object.target: [{type: Value, value: "!"}, {type: AverageValue, averageValue: "!"}, {kind: "!", name: "!", apiVersion: "?"}]
  external.target: [{type: Value, value: "!"}, {type: AverageValue, averageValue: "!"}]
  selectPolicy: [~, Max, Min, Disabled]
  policies[]: [{type: Pods, value: 2, periodSeconds: 30}, {type: Percent, value: 10, periodSeconds: 60}]

  # PodDisruptionBudget
  PodDisruptionBudget selector:
    - ~
    - {}
    - "!"
    - {matchLabels: {}}
    - {matchExpressions: [{key: pdb.kubernetes.io/deprecated-v1beta1-empty-selector-match, operator: Exists}], matchLabels: {a: b}}
  PodDisruptionBudget spec: [{minAvailable: "!", selector: "?"}, {maxUnavailable: "!", selector: "?"}]

  # Networking
  Ingress backend|defaultBackend:
    - {serviceName: "!", servicePort: 80}
    - {serviceName: "!", servicePort: http}
    - {service: {name: "!", port: {number: 80}}}
    - {service: {name: "!", port: {name: http}}}
    - {service: {name: "!", port: "!"}}
    - {resource: "!"}
  Ingress spec.backend|spec.defaultBackend: [~, {serviceName: "!", servicePort: 80}, {service: {name: "!", port: {name: http}}}, {resource: "!"}]
  Ingress rules|http: [~, "!", "!", "!"]
  Ingress host: [~, shop.example.com, "*.example.com"]
  Ingress path: [~, /, /a/b/, /a/b/, "/app(/|$)(.*)", /a//b]
  pathType: [~, Exact, Prefix, ImplementationSpecific]
  secretName: [~, tls, tls, tls, certs/wildcard]
  ip: [~, 203.0.113.7]
  controller: [example.com/edge]
  IngressClass parameters: [~, {apiGroup: "?", kind: "!", name: "!"}]
  NetworkPolicy port: [~, 80, http]
  from[]|to[]: [{podSelector: "!", namespaceSelector: "?"}, {ipBlock: {cidr: 10.0.0.0/8}}]
  IPAddress metadata: [{name: 198.18.$octets}]
  parentRef: [{resource: services, name: "!", namespace: "?"}]
  cidrs: [[198.51.100.0/24], ["2001:db8::/112"]]
  addressType: [IPv4]
  EndpointSlice addresses: [[10.1.0.5]]
  EndpointSlice conditions: [~, "!"]
  nodeName: [~, node-1]
  # v1 ignores this when it is written, and we pass it on.
  deprecatedTopology: [~]
  topology:
    - ~
    - {kubernetes.io/hostname: node-1}
    - {kubernetes.io/hostname: node-2, topology.kubernetes.io/zone: eu-1a}
    - {topology.kubernetes.io/zone: eu-1a, rack: r7}

  # Event
  involvedObject|regarding: [{kind: Pod, name: "!", namespace: $namespace, fieldPath: "?"}]
  Event type: [Normal, Warning, Warning, ~]
  Event reportingController|reportingComponent: [example.com/node]
  Event reportingInstance|action|reason: ["!"]
  eventTime: [~, "!", "!", "!"]
  deprecatedCount|deprecatedSource|deprecatedFirstTimestamp|deprecatedLastTimestamp: [~, ~, ~, "!"]

  # Access
  Role rules[]: [{apiGroups: "!", resources: "!", verbs: "!", resourceNames: "?"}]
  roleRef: [{kind: ClusterRole, name: "!"}]
  Binding subjects[]: [{kind: User, name: "!"}, {kind: Group, name: "!"}, {kind: ServiceAccount, name: "!", namespace: "!"}]
  Review metadata: [{}]
  LocalSubjectAccessReview metadata: [{namespace: $namespace}]
  AccessReview spec: [{resourceAttributes: "!", nonResourceAttributes: ~, "...": "?"}]
  LocalSubjectAccessReview resourceAttributes: [{namespace: $namespace, verb: "!", resource: "!"}]
  token: ["!"]
  RulesReview namespace: [$namespace]
  PodSecurityPolicy spec:
    - {seLinux: {rule: RunAsAny}, runAsUser: {rule: RunAsAny}, supplementalGroups: {rule: RunAsAny}, fsGroup: {rule: RunAsAny}, "...": "?"}
  PodSecurityPolicy volumes: [~, [configMap, secret]]
  signerName: [~, ~, example.com/signer, kubernetes.io/legacy-unknown]
  usages:
    - ~
    - [client auth, client auth]
    - [digital signature, key encipherment, client auth]
    - [server auth, digital signature, key encipherment]
  # A user, a node, and a node with a DNS name.
  CertificateSigningRequest request:
    - LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlHak1GY0NBUUF3SkRFVE1CRUdBMVVFQ2d3S1pHVjJaV3h2Y0dWeWN6RU5NQXNHQTFVRUF3d0VhbUZ1WlRBcQpNQVVHQXl0bGNBTWhBQlJIWUhXMldNYm8wbjcwS2RHYWd4OG0yUWgrRGZEcUp0ZWN0cmZOeXF0Sm9BQXdCUVlECksyVndBMEVBYytKNVVPbFFoUzVIakRJNjVTelIycGt1VU9YK0NoMHlXdkNpczFLVjZNcG9nNC9hN3p5NUlicUIKZitseVpSZUJCQmZiMUlJNTlLbUVsdHJ1UmxudUFBPT0KLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==
    - LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlHdk1HTUNBUUF3TURFVk1CTUdBMVVFQ2d3TWMzbHpkR1Z0T201dlpHVnpNUmN3RlFZRFZRUUREQTV6ZVhOMApaVzA2Ym05a1pUcHVNVEFxTUFVR0F5dGxjQU1oQU5meWgyRXZFcUhBR054UEJVdmQzZXVCWGFRbXFpODRYdzA4Cm03YkpMNEFtb0FBd0JRWURLMlZ3QTBFQXpVdithTFJyMU85WVZ2dDM4QjZOS3FYajlFeThiaGMzNU9MVFlTNlQKWXFvdGV3Tm5jNEwxbkVDSDZqOEdCWENoTVRITkNiSjV1NVM4VEVMN1p0NVVBUT09Ci0tLS0tRU5EIENFUlRJRklDQVRFIFJFUVVFU1QtLS0tLQo=
    - LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlIUU1JR0RBZ0VBTURBeEZUQVRCZ05WQkFvTURITjVjM1JsYlRwdWIyUmxjekVYTUJVR0ExVUVBd3dPYzNsegpkR1Z0T201dlpHVTZiakV3S2pBRkJnTXJaWEFESVFDUVpZUWZBMzk5SkQxaVVwU0Zoc3N3TG5oY01IQnRycXI0Ck9QbVVVdWg1a3FBZ01CNEdDU3FHU0liM0RRRUpEakVSTUE4d0RRWURWUjBSQkFZd0JJSUNiakV3QlFZREsyVncKQTBFQUZqWmhDWGRIcWpYaHVRNGk0Wk9iOVF5Q1Nhc3czaXI3T0YxNm9jMlF6UHpWdUZHWWYwbDU5L2l3ejR0dApEay9sNjFiTU1xbnY0RDBGL0VNZXhZU3hDUT09Ci0tLS0tRU5EIENFUlRJRklDQVRFIFJFUVVFU1QtLS0tLQo=

  # Admission
  webhooks: ["!"]
  webhooks[].name: [a.nothing.example, b.nothing.example, c.nothing.example]
  clientConfig|webhookClientConfig: [{url: "https://127.0.0.1:1/"}]
  Webhook|ValidatingAdmissionPolicy rules[]|resourceRules[]|excludeResourceRules[]:
    - {apiGroups: [nothing.example], apiVersions: [v1], operations: [CREATE], resources: [ghosts], scope: "?"}
  Webhook|ValidatingAdmissionPolicy scope: [~, Cluster, "*"]
  sideEffects: [~, None, None, NoneOnDryRun, Some, Unknown]
  admissionReviewVersions: [~, [v1], [v1beta1, v1]]
  conversionReviewVersions: [~, [v1beta1]]
  failurePolicy: [~, Ignore, Fail]
  matchPolicy: [~, Exact, Equivalent]
  matchConstraints: [{resourceRules: "!", "...": "?"}]
  validations: ["!"]
  expression: ["true"]
  valueExpression|messageExpression: ["'text'"]
  paramKind|paramRef: [~]
  policyName: ["!"]
  validationActions: [[Audit]]

  # Extension
  APIService metadata: [{name: v1.$id.nothing.example}]
  APIService spec: [{group: $id.nothing.example, version: v1, groupPriorityMinimum: 100, versionPriority: 5}]
  CustomResourceDefinition metadata: [{name: ghosts.$id.nothing.example, labels: "?"}]
  CustomResourceDefinition status: [~]
  CustomResourceDefinition group: [$id.nothing.example]
  CustomResourceDefinition names: [{kind: Ghost, plural: ghosts, shortNames: "?"}]
  CustomResourceDefinition scope: [~, Cluster, Namespaced, Namespaced]
  CustomResourceDefinition version: [~, v1]
  CustomResourceDefinition versions: [~, "!", "!", "!"]
  CustomResourceDefinition versions[]:
    - {name: v1, served: true, storage: true, "...": "?"}
    - {name: v2, served: "!", storage: false, "...": "?"}
  CustomResourceDefinition schema: [~, "!", "!", "!", "!", "!"]
  CustomResourceDefinition validation: [~, "!"]
  preserveUnknownFields: [~, ~, false, true]
  CustomResourceDefinition conversion:
    - ~
    - ~
    - {strategy: None}
    - {strategy: Webhook, webhook: "!"}
    - {strategy: Webhook, webhookClientConfig: "!", conversionReviewVersions: "?"}
  subresources: [~, {status: {}}, {scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}}]
  additionalPrinterColumns[]: [{name: Size, type: integer, jsonPath: .spec.size}, {name: Size, type: integer, JSONPath: .spec.size}]
  openAPIV3Schema:
    - {type: object, x-kubernetes-preserve-unknown-fields: true}
    - {type: object, properties: {spec: {type: object, properties: {size: {type: integer, minimum: 1}}}}}
    - {type: object, properties: {spec: {type: object, required: [size], properties: {size: {type: integer, default: 1}}}}}
    - {type: object, properties: {spec: {type: object, additionalProperties: {type: array, items: {type: object}}}}}
    - {properties: {metadata: {type: object, description: x, properties: {labels: {type: object}}}, kind: {}, spec: {properties: {a: {}, b: {type: array}}}}}
    - {properties: {spec: {properties: {port: {anyOf: [{type: integer}, {type: string}]}, other: {anyOf: [{type: string}, {type: integer}]}}}}}
    - {properties: {spec: {oneOf: [{required: [a]}, {properties: {b: {type: string}}}], not: {required: [c]}, additionalProperties: true}}}
    - {$schema: "http://json-schema.org/draft-04/schema#", required: [spec], properties: {spec: {enum: [a, 1], title: x}, status: {additionalProperties: {}}}}
    - {properties: {spec: {type: dict, properties: {a: {type: array, items: {type: array}}}, allOf: [{description: x}]}}}

  # Scheduling, storage and flow control
  globalDefault: [~]
  handler: [runc]
  RuntimeClass tolerations: [~, [{key: a, operator: Exists}]]
  overhead: [~, {podFixed: {cpu: 1}}]
  VolumeAttachment source: [{persistentVolumeName: "!"}]
  VolumeAttachment nodeName: [node-1]
  StorageClass allowedTopologies: [~]
  VolumeAttributesClass parameters: ["!"]
  FlowSchema rules[]:
    - {subjects: [{kind: User, user: {name: nobody}}], nonResourceRules: [{verbs: [get], nonResourceURLs: [/nothing]}]}
  distinguisherMethod: [~, {type: ByUser}]
  matchingPrecedence: [~, 9000]
  PriorityLevelConfiguration spec: [{type: Limited, limited: "!"}]
  limitResponse: [{type: Reject}, {type: Queue, queuing: {}}]
  nominalConcurrencyShares|assuredConcurrencyShares: [~, 0, 7]

  # Devices
  ResourceClaimTemplate spec.metadata: [~, {labels: "!"}]
  ResourceClaim devices: [{requests: "!", config: "?"}]
  ResourceClaim status: [~]
  ResourceClaim requests[]:
    - {name: "!", exactly: "!"}
    - {name: "!", firstAvailable: "!"}
    - {name: "!", deviceClassName: "!", firstAvailable: ~, "...": "?"}
  config[]: [{opaque: {driver: gpu.example.com, parameters: "!"}}]
  selectors[]: [{cel: "!"}]
  allocationMode: [~, All, ExactCount]
  ResourceSlice spec:
    - {driver: gpu.example.com, pool: {name: "!", generation: 1, resourceSliceCount: 1}, nodeName: node-1, devices: "!"}
    - {driver: gpu.example.com, pool: {name: "!", generation: 1, resourceSliceCount: 1}, allNodes: true, devices: "?"}
  ResourceSlice attributes.*: [{int: "!"}, {bool: "!"}, {string: "!"}]
