{{- if not .Values.shadow -}}
apiVersion: apps/v1
kind: Deployment
{{ include "schedd.metadata" (list . "schedd-watchdog") }}
spec:
  selector:
    matchLabels: {{- include "schedd.selector" "watchdog" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "schedd.selector" "watchdog" | nindent 8 }}
    spec:
      serviceAccountName: schedd-watchdog
      {{- include "schedd.pod" . | nindent 6 }}
      {{- include "schedd.awayFrom" "daemon" | nindent 6 }}
      containers:
        - name: watchdog
          image: {{ include "schedd.image" . }}
          args:
            - watchdog
            - --log-format=json
            - --namespace={{ .Release.Namespace }}
            - --patience={{ int .Values.watchdog.patienceSeconds }}s
            - --http=$(POD_IP):7453
          {{- include "schedd.container" . | nindent 10 }}
          ports:
            - {name: http, containerPort: 7453}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 30
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 160Mi}
            limits: {memory: 512Mi}
---
apiVersion: v1
kind: Service
{{ include "schedd.metadata" (list . "schedd-watchdog") }}
spec:
  selector: {{- include "schedd.selector" "watchdog" | nindent 4 }}
  ports:
    - {name: http, port: 7453}
{{- end }}
