# The application of `make demo`: one parent that puts a small shop into every production member.
apiVersion: hanse.dev/v1alpha1
kind: ClusterFederatedResource
metadata:
  name: shop
spec:
  placement:
    clusterSelector:
      matchLabels: {env: prod}
  # The order does not matter: the Namespace and the CRD go first.
  manifests:
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: shop, namespace: shop}
    data:
      banner: Welcome
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: shop, namespace: shop}
    spec:
      replicas: 2
      selector:
        matchLabels: {app: shop}
      template:
        metadata:
          labels: {app: shop}
        spec:
          containers:
          - name: web
            image: nginx:1.29
            ports:
            - {name: http, containerPort: 80}
            envFrom:
            - configMapRef: {name: shop}
            readinessProbe:
              httpGet: {path: /, port: http}
            resources:
              requests: {cpu: 100m, memory: 64Mi}
  - apiVersion: v1
    kind: Service
    metadata: {name: shop, namespace: shop}
    spec:
      selector: {app: shop}
      ports:
      - {name: http, port: 80, targetPort: http}
  - apiVersion: shop.example.com/v1
    kind: Discount
    metadata: {name: newcomers, namespace: shop}
    spec:
      percent: 10
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: discounts.shop.example.com}
    spec:
      group: shop.example.com
      scope: Namespaced
      names: {kind: Discount, plural: discounts, singular: discount}
      versions:
      - name: v1
        served: true
        storage: true
        additionalPrinterColumns:
        - {name: Percent, type: integer, jsonPath: .spec.percent}
        schema:
          openAPIV3Schema:
            type: object
            properties:
              spec:
                type: object
                properties:
                  percent: {type: integer, minimum: 1, maximum: 100}
  - apiVersion: v1
    kind: Namespace
    metadata: {name: shop}
