# Roles for admins to bind. None is aggregated into admin, edit or view: a parent reaches other clusters, and its manifests may
# be Secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hanse-parent-editor
  labels:
    app.kubernetes.io/name: hanse
rules:
- apiGroups: [hanse.dev]
  resources: [federatedresources]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hanse-parent-viewer
  labels:
    app.kubernetes.io/name: hanse
rules:
- apiGroups: [hanse.dev]
  resources: [federatedresources]
  verbs: [get, list, watch]
---
# Members are cluster-scoped, so this one takes a ClusterRoleBinding. It shows no credentials.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hanse-member-viewer
  labels:
    app.kubernetes.io/name: hanse
rules:
- apiGroups: [hanse.dev]
  resources: [memberclusters]
  verbs: [get, list, watch]
