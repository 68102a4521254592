apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: greetings.example.com
spec:
  group: example.com
  names: {plural: greetings, kind: Greeting}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Delivered, type: integer, jsonPath: .status.delivered}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            required: [who]
            properties:
              who: {type: string}
          # This leaves room for observedGeneration and members, which Hanse adds.
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
# Lets Hanse follow Greetings, and write their finalizer and status.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hanse-greetings
  labels:
    hanse.dev/aggregate-to-controller: "true"
rules:
- apiGroups: [example.com]
  resources: [greetings]
  verbs: [get, list, watch, patch]
- apiGroups: [example.com]
  resources: [greetings/status]
  verbs: [patch]
