package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hanse.dev/hanse/e2e/internal/harness"
)

// federateFromHost makes a parent of objects given as "apiVersion Kind name".
func federateFromHost(e *harness.Env, template, name string, objects ...string) {
	var sources []string
	for _, object := range objects {
		parts := strings.Fields(object)
		sources = append(sources, fmt.Sprintf("{apiVersion: %s, kind: %s, name: %s}", parts[0], parts[1], parts[2]))
	}
	e.Apply(template, name, strings.Join(sources, ", "))
}

// expectUndeclared fails the test if Hanse's entry in an object's managedFields has any of the fields.
func expectUndeclared(t *testing.T, c *harness.Cluster, ref string, fields ...string) {
	t.Helper()
	declared := c.Field(ref, `.metadata.managedFields[?(@.manager=="hanse")].fieldsV1`)
	if declared == "" {
		t.Errorf("Hanse declares nothing of %s", ref)
	}
	for _, field := range fields {
		if strings.Contains(declared, `"f:`+field+`"`) {
			t.Errorf("%s of %s came from the host: %s", field, ref, declared)
		}
	}
}

func TestServicesLeaveTheirAllocationsOnTheHost(t *testing.T) {
	e := harness.Start(t, harness.Needs{Private: 1})
	const service = "{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {selector: {app: shop}, %s}}"
	e.Apply(service, "allocated", "type: NodePort, ports: [{port: 80}]")
	e.Apply(service, "headless", "clusterIP: None")
	e.Apply(service, "chosen", "type: NodePort, ports: [{name: a, port: 80, nodePort: 30007}, {name: b, port: 81}]")
	// An update, unlike an apply, owns the defaults too.
	e.Kubectl("create", "-n", "$NS", "-f", e.File("*.yaml",
		fmt.Sprintf(notJSON+service, "created", "type: NodePort, clusterIP: 10.96.0.77, ports: [{port: 80}]")))
	e.Apply(service, "balanced", "type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 80}]")
	e.A.Apply(service, "squatter", fmt.Sprintf("type: NodePort, clusterIP: %s, ports: [{port: 80, nodePort: %s}]",
		e.Field("svc/allocated", ".spec.clusterIP"), e.Field("svc/allocated", ".spec.ports[0].nodePort")))

	federateFromHost(e, sourcedParent, "shop", "v1 Service allocated", "v1 Service headless", "v1 Service chosen", "v1 Service created")
	federateFromHost(e, sourcedParent, "balanced", "v1 Service balanced")
	e.WaitReady("fr/shop")
	e.A.WaitFor("svc/balanced")
	for _, ref := range []string{"svc/allocated", "svc/balanced"} {
		expectUndeclared(t, e.A, ref, "nodePort", "clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy", "healthCheckNodePort")
	}
	expectUndeclared(t, e.A, "svc/created", "nodePort", "ipFamilies")
	e.A.Expect("svc/created", ".spec.clusterIP", "10.96.0.77")
	e.A.Expect("svc/headless", ".spec.clusterIP", "None")
	e.A.Expect("svc/chosen", ".spec.ports[0].nodePort", "30007")

	const allocations = ".spec.clusterIP}:{.spec.ports[0].nodePort"
	before := e.A.Field("svc/allocated", allocations)
	e.Patch("svc/allocated", "spec: {selector: {app: next}}")
	e.A.WaitField("svc/allocated", ".spec.selector.app", "next")
	e.A.Expect("svc/allocated", allocations, before)
	e.Quiet()

	// The next test on this host may want the same address and port.
	e.Delete("svc/created")
	e.Delete("svc/chosen")
}

func TestWorkloadsLeaveTheHostsMarksBehind(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, Workloads: true})
	const pod = "spec: {restartPolicy: Never, containers: [{name: c, image: app}]}"
	e.Kubectl("apply", "-n", "$NS", "-f", e.File("*.yaml", `
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: {team: shop, kustomize.toolkit.fluxcd.io/name: apps, app.kubernetes.io/managed-by: Helm}
  annotations: {note: kept, deployment.kubernetes.io/revision: "41", argocd.argoproj.io/tracking-id: x, meta.helm.sh/release-name: x}
  finalizers: [example.com/hold]
  ownerReferences: [{apiVersion: example.com/v1, kind: Shop, name: x, uid: 1b4e28ba-2fa1-11d2-883f-0016d3cca427, controller: true}]
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: app}]}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template: {metadata: {labels: {app: agent}}, spec: {containers: [{name: c, image: app}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 0
  serviceName: db
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: c, image: app}]}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
---
{apiVersion: batch/v1, kind: Job, metadata: {name: generated}, spec: {template: {`+pod+`}}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: manual},
  spec: {manualSelector: true, selector: {matchLabels: {job-name: mine}}, template: {metadata: {labels: {job-name: mine}}, `+pod+`}}}`))
	federateFromHost(e, sourcedParent, "shop",
		"apps/v1 Deployment web", "apps/v1 DaemonSet agent", "apps/v1 StatefulSet db", "batch/v1 Job generated", "batch/v1 Job manual")
	e.WaitReady("fr/shop")

	expectUndeclared(t, e.A, "deploy/web", "ownerReferences", "finalizers", "deployment.kubernetes.io/revision",
		"kubectl.kubernetes.io/last-applied-configuration", "argocd.argoproj.io/tracking-id", "meta.helm.sh/release-name",
		"kustomize.toolkit.fluxcd.io/name", "app.kubernetes.io/managed-by")
	e.A.Expect("deploy/web", ".metadata.labels.team}/{.metadata.annotations.note", "shop/kept")
	expectUndeclared(t, e.A, "ds/agent", "deprecated.daemonset.template.generation")
	expectUndeclared(t, e.A, "job/generated", "selector", "controller-uid", "job-name", "batch.kubernetes.io/controller-uid")
	e.A.Expect("job/generated", ".spec.selector.matchLabels.*", e.A.Field("job/generated", ".metadata.uid"))
	e.A.Expect("job/manual", ".spec.selector.matchLabels.job-name", "mine")

	e.Settle()
	e.ResetRequests()
	e.Patch("deploy/web/status", "status: {replicas: 3}")
	e.Patch("deploy/web", "metadata: {annotations: {deployment.kubernetes.io/revision: '42'}}")
	e.Restart()
	e.Patch("deploy/web", "metadata: {annotations: {note: edited}}")
	e.A.WaitField("deploy/web", ".metadata.annotations.note", "edited")
	e.Quiet()
	e.A.ExpectWrites(1)
}

func TestTokensStayInTheirCluster(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, Workloads: true})
	e.StartManager()
	e.Apply(`
{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}, secrets: [{name: token}], imagePullSecrets: [{name: pull}]}
---
{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
  metadata: {name: token, annotations: {kubernetes.io/service-account.name: app}}}`)
	filled := func(c *harness.Cluster) (token string) {
		c.WaitFor("secret/token")
		e.Eventually(func() error {
			if token = c.Field("secret/token", ".data.token"); token == "" {
				return fmt.Errorf("%s has not filled the token", c.Name)
			}
			return nil
		})
		return token
	}
	hosts := filled(e.Host)
	federateFromHost(e, sourcedParent, "shop", "v1 Secret token", "v1 ServiceAccount app")
	e.WaitReady("fr/shop")
	if filled(e.A) == hosts {
		t.Error("the host's token reached the member")
	}
	expectUndeclared(t, e.A, "secret/token", "token", "ca.crt", "namespace", "kubernetes.io/service-account.uid")
	expectUndeclared(t, e.A, "sa/app", "secrets")

	e.A.Patch("sa/app", "secrets: [{name: local}]")
	e.Patch("sa/app", "imagePullSecrets: [{name: next}]")
	e.A.WaitField("sa/app", ".imagePullSecrets[*].name", "next")
	e.Quiet()
	e.A.Expect("sa/app", ".secrets[*].name", "local")
}

func TestWhatTheHostBindsAndAdmitsStaysThere(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1})
	e.NeedFleet("a host where the test binds pods and volumes")
	controller := e.By("kube-controller-manager")
	e.Apply(`
{apiVersion: v1, kind: LimitRange, metadata: {name: limits}, spec: {limits: [{type: Container, default: {cpu: 100m}}]}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
  spec: {storageClassName: fast, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS},
  spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /data}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: $NS-more, labels: {team: shop}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS},
  aggregationRule: {clusterRoleSelectors: [{matchLabels: {to: $NS}}]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: $NS}
webhooks: [{name: none.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: $NS, name: none}}}]`)
	e.Kubectl("create", "-n", "$NS", "-f", e.File("*.yaml",
		notJSON+"{apiVersion: v1, kind: Pod, metadata: {name: one}, spec: {containers: [{name: c, image: app, ports: [{containerPort: 80}]}]}}"))
	e.Must(e.Client.SubResource("binding").Create(t.Context(),
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: e.NS, Name: "one"}},
		&corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "one"}, Target: corev1.ObjectReference{Name: "host-node"}}))
	const bound = "metadata: {annotations: {pv.kubernetes.io/bound-by-controller: 'yes', pv.kubernetes.io/bind-completed: 'yes'}}"
	controller.Patch("pvc/data", "{%s, spec: {volumeName: $NS}}", bound)
	controller.Patch("pv/$NS", "{%s, spec: {claimRef: {namespace: $NS, name: data}}}", bound)
	controller.Patch("clusterrole/$NS", "rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]")
	e.By("certgen").Patch("validatingwebhookconfiguration/$NS", "[{op: add, path: /webhooks/0/clientConfig/caBundle, value: eA==}]")

	federateFromHost(e, sourcedParent, "shop", "v1 Pod one", "v1 PersistentVolumeClaim data")
	federateFromHost(e, sourcedClusterParent, "fleet", "v1 PersistentVolume $NS", "v1 Namespace $NS-more",
		"rbac.authorization.k8s.io/v1 ClusterRole $NS", "admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration $NS")
	for ref, fields := range map[string][]string{
		"pod/one":                            {"nodeName", "priority", "tolerations", "limits", "kubernetes.io/limit-ranger"},
		"pvc/data":                           {"volumeName", "pv.kubernetes.io/bind-completed"},
		"pv/$NS":                             {"claimRef", "pv.kubernetes.io/bound-by-controller"},
		"ns/$NS-more":                        {"finalizers", "kubernetes.io/metadata.name"},
		"clusterrole/$NS":                    {"rules"},
		"validatingwebhookconfiguration/$NS": {"caBundle"},
	} {
		e.A.WaitFor(ref)
		expectUndeclared(t, e.A, ref, fields...)
	}
	e.A.Expect("pod/one", ".spec.containers[0].ports[0].containerPort", "80")
	e.A.Expect("pvc/data", ".spec.storageClassName", "fast")
	e.Quiet()
}
