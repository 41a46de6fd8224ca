# Workers hold no state. A StatefulSet is for the stable host names: a replaced pod gets its predecessor's worker id,
# and so ends its open transaction at once.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tidegate
spec:
  # No `replicas`, which every apply would reset under the autoscaler.
  serviceName: tidegate
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: tidegate}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tidegate}
    spec:
      automountServiceAccountToken: false
      # Else the Service adds TIDEGATE_* variables, which is how options are named.
      enableServiceLinks: false
      # A stopping worker waits up to 20 s for its last commit.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tidegate}
      containers:
        - name: tidegate
          image: tidegate
          args:
            - run
            - --file=/etc/tidegate/policies
            - --kafka-config=/etc/tidegate/kafka/kafka.properties
            - --http=0.0.0.0:9464
            - --log-format=json
          envFrom:
            - secretRef: {name: tidegate}
          ports:
            - {name: http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          # Not /readyz: a restart cures no outage of Kafka.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # A missing topic or a paused route is the same in every pod, and must not stall a rollout.
          readinessProbe:
            httpGet: {path: "/readyz?for=rollout", port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 256Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: policies, mountPath: /etc/tidegate/policies, readOnly: true}
            - {name: kafka, mountPath: /etc/tidegate/kafka, readOnly: true}
            # A worker claims its id with a lock file, and keeps its index of people's keys here.
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: policies, configMap: {name: tidegate-policies}}
        - {name: kafka, configMap: {name: tidegate-kafka}}
        - {name: tmp, emptyDir: {sizeLimit: 4Gi}}
