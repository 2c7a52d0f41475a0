# values.schema.json describes each value, and docs/guides/kubernetes.md how to use them.

image:
  repository: "schedd"
  tag: ""
  pullSecrets: []

shadow: false
replicas: 1
policy: "decima"
queues: {}
jobLabels: []
extraArgs: []
resources:
  requests: {cpu: "500m", memory: "512Mi"}
  limits: {memory: "2Gi"}

capacity:
  policy: ""
  minNodes: 0
  maxNodes: 0
  bootSeconds: 120

airflow:
  apiSecret: ""
  queueTimeoutSeconds: 600
  startupTimeoutSeconds: 120

learning:
  schedule: ""
  secret: ""
  budgetMinutes: 10
  extraArgs: []
  resources:
    requests: {cpu: "1", memory: "1Gi"}
    limits: {cpu: "2", memory: "4Gi"}

sizing:
  usage: ""
  tokenSecret: ""
  intervalSeconds: 30
  minRequest: "250Mi"
  minShare: 0.25

history:
  persistent: true
  size: "1Gi"
  storageClass: ""

scheduler:
  enabled: false
  image: ""
  resources:
    requests: {cpu: "100m", memory: "256Mi"}

kueue:
  order: false

watchdog:
  patienceSeconds: 120

webhook:
  port: 7452
  certManager: false
  existingSecret: ""
  caBundle: ""

security:
  certManager: false
  existingSecret: ""
  clientCaBundle: ""
  tokens: []
  insecure: false

networkPolicy:
  enabled: true
  grpcFrom: []
  httpFrom: []

monitoring:
  serviceMonitor: false
  tokenSecret: ""
  alerts: false
  dashboard: false
  labels: {}

rbac:
  create: true

priorityClassName: ""
nodeSelector: {}
tolerations: []
