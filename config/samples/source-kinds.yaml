# Lets the controller take Deployments and Services from the host as sources.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hanse-workload-sources
  labels:
    hanse.dev/aggregate-to-controller: "true"
rules:
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [services]
  verbs: [get, list, watch]
