apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: {{ .Release.Name }}
spec:
  ttlSecondsAfterFinished: {{ .Values.ttl }}
  replicatedJobs:
    - name: workers
      template:
        spec:
          parallelism: 2
          completions: 2
          template:
            spec:
              containers:
                - name: train
                  image: {{ .Values.image }}
                  envFrom:
                    - secretRef: {name: {{ .Values.tokenSecret }}}
                  resources:
                    limits: {nvidia.com/gpu: 8}
