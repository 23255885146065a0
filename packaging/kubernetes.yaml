# An application with holdover as its sidecar (Kubernetes 1.29 or newer).
#
# It is a StatefulSet so that each pod gets its journal back. With an emptyDir, writes that await
# replay would go with the pod. Before scaling down, wait for holdover_pending to be 0.
#
#   kubectl create secret generic holdover --from-literal=upstream=redis://:PASSWORD@redis:6379
#
# The application, and Prometheus, then log in to holdover with that same password.
apiVersion: v1
kind: Service
metadata:
  name: app
spec:
  clusterIP: None
  selector:
    app: app
  ports:
    - name: holdover-http
      port: 9121
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: app
spec:
  serviceName: app
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app: app
  template:
    metadata:
      labels:
        app: app
    spec:
      terminationGracePeriodSeconds: 90
      securityContext:
        fsGroup: 10001
        # Otherwise every mount would open the private data folder to the group.
        fsGroupChangePolicy: OnRootMismatch
      initContainers:
        # A sidecar: it starts before the application and stops after it.
        - name: holdover
          restartPolicy: Always
          image: holdover:0.1.0 # built from packaging/Dockerfile
          args:
            - --bind=127.0.0.1
            - --http-bind=0.0.0.0
            - --http-port=9121
            - --dir=/data/holdover
            - --maxmemory=256mb
            - --max-journal=4gb
            - --log-format=json
          env:
            - name: HOLDOVER_UPSTREAM
              valueFrom:
                secretKeyRef:
                  name: holdover
                  key: upstream
          ports:
            - name: holdover-http
              containerPort: 9121
          # /healthz stays healthy in fallback, so an outage of Redis restarts nothing.
          startupProbe:
            httpGet:
              path: /healthz
              port: holdover-http
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet:
              path: /healthz
              port: holdover-http
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 384Mi
            limits:
              memory: 512Mi
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: journal
              mountPath: /data
      containers:
        - name: app
          image: your-app:latest
          env:
            - name: REDIS_HOST
              value: 127.0.0.1
  volumeClaimTemplates:
    - metadata:
        name: journal
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 6Gi
