apiVersion: v1
kind: ServiceAccount
{{ include "schedd.metadata" (list . "schedd") }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: schedd
  labels: {{- include "schedd.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [namespaces, nodes, pods, resourcequotas], verbs: [list, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
  - {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [argoproj.io], resources: [workflows], verbs: [list, watch]}
  - {apiGroups: [tekton.dev], resources: [pipelineruns], verbs: [list, watch]}
  {{- with (.Values.sizing).usage }}
  - {apiGroups: [""], resources: [limitranges], verbs: [list, watch]}
  {{- if eq . "metrics-api" }}
  - {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}
  {{- end }}
  {{- end }}
  {{- if not .Values.shadow }}
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- if (.Values.kueue).order }}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [list, watch, patch]}
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks, clusterqueues, cohorts, localqueues, workloadpriorityclasses]
    verbs: [list, watch]
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  {{- end }}
  {{- if not (include "schedd.webhookSecret" .) }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [schedd]
    verbs: [get, patch]
  {{- end }}
  {{- end }}
---
{{ include "schedd.binding" (list . "schedd" "ClusterRole" "schedd") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "schedd.metadata" (list . "schedd") }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [schedd], verbs: [get]}
  {{- if not .Values.shadow }}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [schedd], verbs: [patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [schedd]
    verbs: [get, update]
  {{- end }}
---
{{ include "schedd.binding" (list . "schedd" "Role" "schedd") }}
{{- end }}
