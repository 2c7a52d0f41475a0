{{- $forWebhook := and .Values.webhook.certManager (not .Values.shadow) }}
{{- if or $forWebhook .Values.security.certManager -}}
# A lasting CA signs each certificate, so that the old one is trusted until the new one is mounted.
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "schedd.metadata" (list . "schedd-self-signed") }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "schedd.metadata" (list . "schedd-ca") }}
spec:
  isCA: true
  commonName: schedd-ca
  duration: 87600h0m0s
  secretName: schedd-ca
  issuerRef: {name: schedd-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "schedd.metadata" (list . "schedd-ca") }}
spec:
  ca: {secretName: schedd-ca}
{{- end }}
{{- if $forWebhook }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "schedd.metadata" (list . "schedd-webhook") }}
spec:
  dnsNames: [schedd.{{ .Release.Namespace }}.svc]
  secretName: schedd-webhook
  issuerRef: {name: schedd-ca}
{{- end }}
{{- if .Values.security.certManager }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "schedd.metadata" (list . "schedd-grpc") }}
spec:
  dnsNames: [schedd-grpc.{{ .Release.Namespace }}.svc]
  secretName: schedd-grpc
  issuerRef: {name: schedd-ca}
{{- end }}
