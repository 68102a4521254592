# Each change goes to the members labelled ring=canary first. After ten healthy minutes there and an approval,
# it goes to the others, a quarter at a time. A change that fails is rolled back.
apiVersion: hanse.dev/v1alpha1
kind: FederatedResource
metadata:
  name: checkout
spec:
  placement:
    clusterSelector: {}
  rollout:
    timeout: 5m
    onFailure: Rollback
    stages:
    - name: canary
      clusterSelector:
        matchLabels: {ring: canary}
      soak: 10m
    - name: rest
      approval: true
      maxConcurrent: 25%
      maxFailures: 1
  manifests:
  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: checkout
    spec:
      replicas: 2
      selector:
        matchLabels: {app: checkout}
      template:
        metadata:
          labels: {app: checkout}
        spec:
          containers:
          - name: checkout
            image: nginx:1.27
