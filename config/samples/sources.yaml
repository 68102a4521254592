# Copies a registry credential, and every ConfigMap labelled share=true, from the host to all members.
apiVersion: v1
kind: Secret
metadata: {name: registry}
type: kubernetes.io/dockerconfigjson
stringData:
  .dockerconfigjson: '{"auths": {}}'
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: regions
  labels: {share: "true"}
data: {primary: eu}
---
apiVersion: hanse.dev/v1alpha1
kind: FederatedResource
metadata: {name: shared}
spec:
  placement:
    clusterSelector: {}
  sources:
  - {apiVersion: v1, kind: Secret, name: registry}
  - apiVersion: v1
    kind: ConfigMap
    selector:
      matchLabels: {share: "true"}
