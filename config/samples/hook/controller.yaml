apiVersion: hanse.dev/v1alpha1
kind: FederatedController
metadata:
  name: greetings
spec:
  parentResource: {apiVersion: example.com/v1, resource: greetings}
  childResources:
  - apiVersion: v1
    resource: configmaps
    updateStrategy: {method: InPlace}
  generateSelector: true
  hooks:
    sync:
      webhook: {url: "http://127.0.0.1:8000/sync"}
  placement:
    clusterSelector: {}
