apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [workers.yaml, service.yaml, disruption-budget.yaml, autoscaler.yaml]

images:
  - {name: tidegate, newName: registry.example.org/tidegate, newTag: 0.1.0}

configMapGenerator:
  # A fixed name, so that a new policy is reloaded in place and restarts no pod.
  - name: tidegate-policies
    files: [policy.yaml]
    options: {disableNameSuffixHash: true}
  - name: tidegate-kafka
    files: [kafka.properties]
