# Members that have a GPU node get one ConfigMap for each such node.
apiVersion: hanse.dev/v1alpha1
kind: FederatedResource
metadata:
  name: gpu-profiles
spec:
  placement:
    clusterSelector: {}
    nodes:
      selector:
        matchExpressions:
        - {key: example.com/gpu, operator: Exists}
      tolerations:
      # A node that is down keeps its ConfigMap until the node is deleted.
      - {key: node.kubernetes.io/not-ready, operator: Exists}
      - {key: node.kubernetes.io/unreachable, operator: Exists}
  manifests:
  - apiVersion: v1
    kind: ConfigMap
    metadata:
      name: gpu-$(hanse.node)
    data:
      model: $(hanse.node.label.example.com/gpu)
