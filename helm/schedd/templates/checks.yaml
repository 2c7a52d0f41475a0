{{- with .Values }}
{{- if and .shadow (or .scheduler.enabled (gt (int .replicas) 1)) }}
{{- fail "shadow has read access alone, so it takes neither scheduler.enabled nor a second replica" }}
{{- end }}
{{- if and .scheduler.enabled (not .scheduler.image) }}
{{- fail "scheduler.enabled needs scheduler.image: kube-scheduler, at your cluster's version" }}
{{- end }}
{{- if and .webhook.certManager .webhook.existingSecret }}
{{- fail "set webhook.certManager or webhook.existingSecret, not both" }}
{{- end }}
{{- if ne (empty .webhook.existingSecret) (empty .webhook.caBundle) }}
{{- fail "webhook.existingSecret and webhook.caBundle go together" }}
{{- end }}
{{- if and .security.certManager .security.existingSecret }}
{{- fail "set security.certManager or security.existingSecret, not both" }}
{{- end }}
{{- $tls := or .security.certManager .security.existingSecret }}
{{- if ne (empty $tls) (empty (or .security.tokens .security.clientCaBundle)) }}
{{- fail "gRPC needs a certificate (security.certManager or security.existingSecret) and callers (security.tokens or security.clientCaBundle)" }}
{{- end }}
{{- if and $tls .security.insecure }}
{{- fail "security.insecure goes with no other security value" }}
{{- end }}
{{- if and .networkPolicy.grpcFrom (not (or $tls .security.insecure)) }}
{{- fail "networkPolicy.grpcFrom opens a port on which nothing listens until the security values are set" }}
{{- end }}
{{- if (.learning).schedule }}
{{- if not (or $tls .security.insecure) }}
{{- fail "learning.schedule calls the daemon by gRPC, on which nothing listens until the security values are set" }}
{{- end }}
{{- if and $tls (not .learning.secret) }}
{{- fail "learning.schedule needs learning.secret: an operator's token, or a client certificate" }}
{{- end }}
{{- end }}
{{- if and .monitoring.serviceMonitor .security.tokens (not .monitoring.tokenSecret) }}
{{- fail "with security.tokens, monitoring.serviceMonitor needs a reader's token: set monitoring.tokenSecret" }}
{{- end }}
{{- if and .monitoring.serviceMonitor .networkPolicy.enabled (not .networkPolicy.httpFrom) }}
{{- fail "monitoring.serviceMonitor needs networkPolicy.httpFrom, to let your Prometheus in" }}
{{- end }}
{{- end }}
{{- with .Values.capacity }}
{{- if and .minNodes (not .policy) }}
{{- fail "capacity.minNodes needs capacity.policy" }}
{{- end }}
{{- if and .maxNodes (gt (int .minNodes) (int .maxNodes)) }}
{{- fail "capacity.minNodes is above capacity.maxNodes" }}
{{- end }}
{{- end }}
