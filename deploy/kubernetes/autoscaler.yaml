# Needs KEDA.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: tidegate
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: tidegate}
  # Never 0: the workers themselves report the lag.
  minReplicaCount: 2
  # Workers beyond the partitions of the widest source have nothing to do.
  maxReplicaCount: 6
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Lag is near 0 whenever the workers keep up, so it cannot tell how many are spare.
        scaleDown:
          stabilizationWindowSeconds: 600
          policies: [{type: Pods, value: 1, periodSeconds: 300}]
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        query: sum(tidegate_lag_records{job="tidegate"})
        # Records of lag for each pod.
        threshold: "200000"
