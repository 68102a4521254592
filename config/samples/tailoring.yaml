# One Deployment that knows where it runs, with another log level in Europe and more replicas in the US.
apiVersion: hanse.dev/v1alpha1
kind: FederatedResource
metadata:
  name: storefront
spec:
  placement:
    clusterSelector:
      matchExpressions:
      - {key: region, operator: Exists}
  manifests:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: storefront}
    spec:
      replicas: 1
      selector:
        matchLabels: {app: storefront}
      template:
        metadata:
          labels: {app: storefront}
        spec:
          containers:
          - name: web
            image: registry.k8s.io/pause:3.10
            env:
            - {name: SITE, value: "$(hanse.cluster) in $(hanse.cluster.label.region)"}
            - {name: LOG_LEVEL, value: info}
  overrides:
  - clusterSelector:
      matchLabels: {region: eu}
    target: {kind: Deployment, name: storefront}
    merge:
      spec:
        template:
          spec:
            containers:
            - name: web
              env:
              - {name: LOG_LEVEL, value: warn}
  - clusterSelector:
      matchLabels: {region: us}
    target: {kind: Deployment, name: storefront}
    patch:
    - {op: replace, path: /spec/replicas, value: 3}
