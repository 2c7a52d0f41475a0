{{- $webhookSecret := include "schedd.webhookSecret" . }}
{{- $grpcSecret := include "schedd.grpcSecret" . }}
{{- $scheme := include "schedd.scheme" . | upper -}}
apiVersion: apps/v1
kind: StatefulSet
{{ include "schedd.metadata" (list . "schedd") }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: schedd-grpc
  # Or a replica that never becomes ready would block the rollback that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "schedd.selector" "daemon" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "schedd.selector" "daemon" | nindent 8 }}
    spec:
      serviceAccountName: schedd
      {{- include "schedd.pod" . | nindent 6 }}
      {{- include "schedd.awayFrom" "daemon" | nindent 6 }}
      containers:
        - name: schedd
          image: {{ include "schedd.image" . }}
          args:
            - serve
            - --in-cluster
            - --log-format=json
            - --socket=/tmp/schedd.sock
            - --http=$(POD_IP):7451
            {{- if $grpcSecret }}
            - --listen=$(POD_IP):7450
            - --tls-cert=/etc/schedd/grpc/tls.crt
            - --tls-key=/etc/schedd/grpc/tls.key
            {{- else if .Values.security.insecure }}
            - --listen=$(POD_IP):7450
            - --insecure
            {{- else }}
            - --listen=none
            {{- end }}
            {{- if .Values.security.clientCaBundle }}
            - --tls-client-ca=/etc/schedd/callers/ca.crt
            {{- end }}
            {{- if .Values.security.tokens }}
            - --tokens=/etc/schedd/callers/tokens.toml
            {{- else }}
            - --public-metrics
            {{- end }}
            - --state-dir=/var/lib/schedd
            - --queues=/etc/schedd/queues/queues.yaml
            - {{ printf "--policy=%s" .Values.policy | quote }}
            {{- if .Values.shadow }}
            - --mode=shadow
            {{- else }}
            - --namespace={{ .Release.Namespace }}
            - --webhook=$(POD_IP):{{ include "schedd.webhookPort" . }}
            - --extender=$(POD_IP):7454
            {{- if (.Values.kueue).order }}
            - --order-kueue
            {{- end }}
            {{- end }}
            {{- if $webhookSecret }}
            - --webhook-certs=/etc/schedd/webhook
            {{- end }}
            {{- if .Values.scheduler.enabled }}
            - --scheduler-name=schedd-scheduler
            {{- end }}
            {{- with .Values.airflow }}
            {{- if .apiSecret }}
            - --airflow-api=/etc/schedd/airflow
            {{- end }}
            - --airflow-queue-timeout={{ int (.queueTimeoutSeconds | default 600) }}s
            - --airflow-startup-timeout={{ int (.startupTimeoutSeconds | default 120) }}s
            {{- end }}
            {{- if (.Values.sizing).usage }}
            {{- with .Values.sizing }}
            - {{ printf "--usage=%s" .usage | quote }}
            {{- if .tokenSecret }}
            - --usage-token=/etc/schedd/usage/token
            {{- end }}
            - --usage-interval={{ int (.intervalSeconds | default 30) }}s
            - {{ printf "--min-request=%s" (.minRequest | default "250Mi") | quote }}
            - --min-request-share={{ dig "minShare" 0.25 . }}
            {{- end }}
            {{- end }}
            {{- with .Values.capacity }}
            {{- if .maxNodes }}
            - --max-nodes={{ int .maxNodes }}
            {{- end }}
            {{- if .policy }}
            - {{ printf "--capacity=%s" .policy | quote }}
            - --min-nodes={{ int .minNodes }}
            - --boot={{ int .bootSeconds }}s
            {{- end }}
            {{- end }}
            {{- range .Values.jobLabels }}
            - {{ printf "--job-labels=%s" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          {{- include "schedd.container" . | nindent 10 }}
            # For `kubectl exec POD -- schedd ...`, which thus needs no token and no certificate.
            - {name: SCHEDD_TARGET, value: "unix:/tmp/schedd.sock"}
          ports:
            - {name: grpc, containerPort: 7450}
            - {name: http, containerPort: 7451}
            - {name: webhook, containerPort: {{ include "schedd.webhookPort" . }}}
            - {name: extender, containerPort: 7454}
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: history, mountPath: /var/lib/schedd}
            - {name: scratch, mountPath: /tmp}
            {{- if (.Values.airflow).apiSecret }}
            - {name: airflow, mountPath: /etc/schedd/airflow, readOnly: true}
            {{- end }}
            {{- if (.Values.sizing).tokenSecret }}
            - {name: usage, mountPath: /etc/schedd/usage, readOnly: true}
            {{- end }}
            - {name: queues, mountPath: /etc/schedd/queues, readOnly: true}
            {{- if $webhookSecret }}
            - {name: webhook, mountPath: /etc/schedd/webhook, readOnly: true}
            {{- end }}
            {{- if $grpcSecret }}
            - {name: grpc, mountPath: /etc/schedd/grpc, readOnly: true}
            - {name: callers, mountPath: /etc/schedd/callers, readOnly: true}
            {{- end }}
      volumes:
        - {name: scratch, emptyDir: {}}
        {{- with (.Values.airflow).apiSecret }}
        - name: airflow
          secret: {secretName: {{ . | quote }}}
        {{- end }}
        {{- with (.Values.sizing).tokenSecret }}
        - name: usage
          secret: {secretName: {{ . | quote }}}
        {{- end }}
        - name: queues
          configMap: {name: schedd-queues}
        {{- if $grpcSecret }}
        - name: grpc
          secret: {secretName: {{ $grpcSecret | quote }}}
        - name: callers
          configMap: {name: schedd-callers}
        {{- end }}
        {{- if $webhookSecret }}
        - name: webhook
          secret: {secretName: {{ $webhookSecret | quote }}}
        {{- end }}
        {{- if not .Values.history.persistent }}
        - {name: history, emptyDir: {}}
        {{- end }}
  {{- if .Values.history.persistent }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: history
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.history.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.history.size | quote }}}
  {{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "schedd.metadata" (list . "schedd") }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "schedd.selector" "daemon" | nindent 6 }}
{{- end }}
