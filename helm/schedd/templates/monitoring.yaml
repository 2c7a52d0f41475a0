{{- with .Values.monitoring }}
{{- if .serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "schedd.metadata" (list $ "schedd") }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: schedd}
  endpoints:
    - {port: http, interval: 15s}
    {{- if $.Values.security.tokens }}
    - port: https
      interval: 15s
      scheme: https
      authorization:
        credentials: {name: {{ .tokenSecret | quote }}, key: token}
      tlsConfig:
        serverName: schedd-grpc.{{ $.Release.Namespace }}.svc
        ca:
          secret: {name: {{ include "schedd.grpcSecret" $ | quote }}, key: ca.crt}
    {{- end }}
{{- end }}
{{- if .alerts }}
{{- $rules := $.Files.Get "files/alerts.yaml" | fromYaml }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "schedd.metadata" (list $ "schedd") }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups:
    {{- range $rules.groups }}
    {{- if not (and $.Values.shadow (eq .name "schedd-gates")) }}
    {{- list . | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
{{- if .dashboard }}
---
apiVersion: v1
kind: ConfigMap
{{ include "schedd.metadata" (list $ "schedd-dashboard") }}
    {{- merge (dict) .labels (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  schedd.json: | {{- $.Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
