# Twelve replicas in all. A member in the region eu gets twice as many as another, and each other member at least one.
# The replicas of a member that has been unreachable for five minutes move to the rest.
apiVersion: hanse.dev/v1alpha1
kind: FederatedResource
metadata:
  name: search
spec:
  placement:
    clusterSelector: {}
    failover:
      after: 5m
  replicas:
    target: {kind: Deployment, name: search}
    total: 12
    weights:
    - clusterSelector:
        matchLabels: {region: eu}
      weight: 2
      max: 10
    - weight: 1
      min: 1
  manifests:
  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: search
    spec:
      selector:
        matchLabels: {app: search}
      template:
        metadata:
          labels: {app: search}
        spec:
          containers:
          - name: search
            image: nginx:1.27
