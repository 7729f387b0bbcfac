apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-logreg-serve
spec:
  # Replicas share nothing and write nothing, so any number can run.
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: stream-logreg
      app.kubernetes.io/component: serve
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stream-logreg
        app.kubernetes.io/component: serve
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # A Service named stream-logreg would set STREAM_LOGREG_PORT, which is no known setting.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: stream-logreg
              app.kubernetes.io/component: serve
      containers:
        - name: serve
          image: stream-logreg:0.2.0
          args: [serve, --config, /etc/stream-logreg/settings.toml]
          env:
            - name: STREAM_LOGREG_SASL_USERNAME
              valueFrom:
                secretKeyRef: {name: stream-logreg-serve, key: username}
          ports:
            - {name: http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            failureThreshold: 60
          # A broker's outage does not fail this: a restart would not help.
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          # Ready means that a model is loaded. Through an outage, the last one keeps serving.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # Requests keep coming until every proxy has heard that the pod is going.
          lifecycle:
            preStop:
              exec: {command: [sleep, "10"]}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {cpu: "2", memory: 4Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/stream-logreg, readOnly: true}
            - {name: kafka, mountPath: /var/run/secrets/kafka, readOnly: true}
            - {name: cache, mountPath: /var/cache/stream-logreg}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: stream-logreg}
        - name: kafka
          secret: {secretName: stream-logreg-serve, defaultMode: 0440}
        - name: cache
          emptyDir: {sizeLimit: 64Mi}
        - name: tmp
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stream-logreg-serve
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: stream-logreg
      app.kubernetes.io/component: serve
---
apiVersion: v1
kind: Service
metadata:
  name: stream-logreg-serve
spec:
  selector:
    app.kubernetes.io/name: stream-logreg
    app.kubernetes.io/component: serve
  ports:
    - {name: http, port: 80, targetPort: http}
