# Three nodes on a MySQL database of yours. docs/deploy.md shows how to make the Secret.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: idmint
  labels:
    app.kubernetes.io/name: idmint
spec:
  replicas: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: idmint
  strategy:
    rollingUpdate:
      # While the store is down no new pod becomes ready, so the old ones keep serving their buffers.
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: idmint
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
        prometheus.io/path: /metrics
    spec:
      # drain_delay, stop_timeout, and time to free the leases.
      terminationGracePeriodSeconds: 35
      automountServiceAccountToken: false
      # The variables for a Service named idmint would share the prefix of the settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: idmint
      containers:
        - name: idmint
          image: idmint:0.1.1
          ports:
            - name: http
              containerPort: 8080
          env:
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            # On IPv6, listen on [::]:8080 and put brackets around the pod's address.
            - name: IDMINT_LISTEN
              value: 0.0.0.0:8080
            - name: IDMINT_ADVERTISE
              value: http://$(POD_IP):8080
            # Files follow changes to the Secret, which variables do not.
            - name: IDMINT_DATABASE_URL_FILE
              value: /etc/idmint/database-url
            - name: IDMINT_ADMIN_TOKEN_FILE
              value: /etc/idmint/admin-token
            # A second, independent database, so that no failover or restore repeats an ID.
            - name: IDMINT_WITNESS_URL
              valueFrom:
                secretKeyRef:
                  name: idmint
                  key: witness-url
                  optional: true
            # Without a witness, set this at least, so that no pod starts on an empty database.
            - name: IDMINT_EXPECT_STORE
              valueFrom:
                secretKeyRef:
                  name: idmint
                  key: store-id
                  optional: true
            # Longer than the Service and any ingress take to drop a pod that is stopping.
            - name: IDMINT_DRAIN_DELAY
              value: 10s
            - name: IDMINT_STOP_TIMEOUT
              value: 10s
            - name: IDMINT_LOG_FORMAT
              value: json
          startupProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 2
            # A day. A node waits for a store that is down, and killing it would only add a back-off.
            failureThreshold: 43200
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 3
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
            # Patient, because a restart loses the buffers that ride out a store outage.
            failureThreshold: 6
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
            limits:
              # Sequences use memory by the key, up to max_keys.
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: secrets
              mountPath: /etc/idmint
              readOnly: true
      volumes:
        - name: secrets
          secret:
            secretName: idmint
            defaultMode: 0440
---
apiVersion: v1
kind: Service
metadata:
  name: idmint
  labels:
    app.kubernetes.io/name: idmint
spec:
  selector:
    app.kubernetes.io/name: idmint
  ports:
    - name: http
      port: 8080
      targetPort: http
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: idmint
  labels:
    app.kubernetes.io/name: idmint
spec:
  maxUnavailable: 1
  # A pod that waits for the store holds no IDs, and must not hold up the drain of its machine.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: idmint
