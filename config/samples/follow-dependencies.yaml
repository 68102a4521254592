# The CronJob names the ConfigMap, so the ConfigMap goes wherever the CronJob does.
apiVersion: v1
kind: ConfigMap
metadata: {name: report}
data: {GREETING: hello}
---
apiVersion: hanse.dev/v1alpha1
kind: FederatedResource
metadata: {name: report}
spec:
  placement:
    clusterSelector: {}
  followDependencies: true
  manifests:
  - apiVersion: batch/v1
    kind: CronJob
    metadata: {name: report}
    spec:
      schedule: "0 6 * * *"
      jobTemplate:
        spec:
          template:
            spec:
              restartPolicy: Never
              containers:
              - name: report
                image: busybox:1.37
                command: [printenv, GREETING]
                envFrom:
                - configMapRef: {name: report}
