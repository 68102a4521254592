# This folder is the chart, so that its template reads the same files as hanse install and kustomize do.
apiVersion: v2
name: hanse
description: A federated controller that keeps objects right in a fleet of Kubernetes clusters
type: application
version: 0.1.0
kubeVersion: ">=1.30.0-0"
