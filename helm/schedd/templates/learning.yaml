{{- with .Values.learning }}
{{- if .schedule }}
{{- $grpcSecret := include "schedd.grpcSecret" $ }}
{{- $budget := int (.budgetMinutes | default 10) -}}
apiVersion: batch/v1
kind: CronJob
{{ include "schedd.metadata" (list $ "schedd-learning") }}
spec:
  schedule: {{ .schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      # Besides learning, it compiles, reads the history and replays it.
      activeDeadlineSeconds: {{ add 3600 (mul 60 $budget) }}
      template:
        metadata:
          labels: {{- include "schedd.selector" "learning" | nindent 12 }}
        spec:
          automountServiceAccountToken: false
          restartPolicy: Never
          {{- include "schedd.pod" $ | nindent 10 }}
          containers:
            - name: learning
              image: {{ include "schedd.image" $ }}
              args:
                - train
                - --promote
                - --budget={{ $budget }}m
                - --target=schedd-grpc.{{ $.Release.Namespace }}.svc:7450
                {{- if $grpcSecret }}
                - --ca=/etc/schedd/grpc/ca.crt
                {{- end }}
                {{- if $.Values.security.tokens }}
                - --token-file=/etc/schedd/caller/token
                {{- end }}
                {{- if $.Values.security.clientCaBundle }}
                - --client-cert=/etc/schedd/caller/tls.crt
                - --client-key=/etc/schedd/caller/tls.key
                {{- end }}
                {{- range .extraArgs }}
                - {{ . | quote }}
                {{- end }}
              {{- include "schedd.container" $ | nindent 14 }}
              resources: {{- toYaml (.resources | default dict) | nindent 16 }}
              volumeMounts:
                - {name: scratch, mountPath: /tmp}
                {{- if $grpcSecret }}
                - {name: grpc, mountPath: /etc/schedd/grpc, readOnly: true}
                - {name: caller, mountPath: /etc/schedd/caller, readOnly: true}
                {{- end }}
          volumes:
            - {name: scratch, emptyDir: {}}
            {{- if $grpcSecret }}
            - name: grpc
              secret: {secretName: {{ $grpcSecret | quote }}, items: [{key: ca.crt, path: ca.crt}]}
            - name: caller
              secret: {secretName: {{ .secret | quote }}}
            {{- end }}
{{- end }}
{{- end }}
