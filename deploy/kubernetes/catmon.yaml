apiVersion: apps/v1
kind: Deployment
metadata:
  name: catmon
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: catmon}
  template:
    metadata:
      labels: {app.kubernetes.io/name: catmon}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: catmon}
      containers:
        - name: catmon
          image: cat-monitor
          args: [run]
          ports:
            - {name: http, containerPort: 9877}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe: # no database is asked, so that an outage of one restarts nothing
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe: # a standby is ready: it serves the pages and the blocklist
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 10
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/catmon/config.yaml, subPath: config.yaml, readOnly: true}
            - {name: secrets, mountPath: /etc/catmon/secrets, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: catmon}
        - name: secrets
          secret: {secretName: catmon, defaultMode: 288} # 0440
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: catmon
spec:
  selector: {app.kubernetes.io/name: catmon}
  ports:
    - {name: http, port: 9877, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: catmon
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: catmon}
