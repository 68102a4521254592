# Two production members in different regions, even while they are being maintained.
apiVersion: hanse.dev/v1alpha1
kind: FederatedResource
metadata:
  name: reports
spec:
  placement:
    clusterSelector:
      matchLabels: {env: prod}
    tolerations:
    - {key: maintenance, operator: Exists}
    pick: {count: 2, spreadBy: region}
    removalDelay: 5m
  manifests:
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: reports}
    data: {schedule: nightly}
