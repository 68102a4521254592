package e2e

import (
	"fmt"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/e2e/internal/harness"
	"hanse.dev/hanse/e2e/internal/proxy"
)

// The parents and children that the tests of applying and deleting are made of. All text is YAML in flow style.

const (
	onA     = "placement: {clusters: [a]}"
	onAandB = "placement: {clusters: [a, b]}"

	ownNamespace = `{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}`
	gizmoCRDRef  = "crd/gizmos.$NS.example.com"
	gizmoRef     = "gizmos.$NS.example.com/"
)

// putParent applies the parent that ref names, as "fr/shop" or "cfr/shop".
func putParent(e *harness.Env, ref, spec string, manifests ...string) {
	e.Apply(parentText(ref, spec, manifests...))
}

func parentText(ref, spec string, manifests ...string) string {
	kind := v1alpha1.KindFederatedResource
	short, name, _ := strings.Cut(ref, "/")
	if short == "cfr" {
		kind = v1alpha1.KindClusterFederatedResource
	}
	return fmt.Sprintf("---\n{apiVersion: hanse.dev/v1alpha1, kind: %s, metadata: {name: %s}, spec: {%s, manifests: [%s]}}\n",
		kind, name, spec, strings.Join(manifests, ", "))
}

// childText gives an object of the test's namespace. name may go on with further metadata.
func childText(apiVersion, kind, name, body string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: $NS, name: %s}, %s}", apiVersion, kind, name, body)
}

func cmText(name, value string) string {
	return childText("v1", "ConfigMap", name, fmt.Sprintf("data: {v: %q}", value))
}

func secretText(name, value string) string {
	return childText("v1", "Secret", name, fmt.Sprintf("stringData: {v: %q}", value))
}

// deployText gives a Deployment. spec is empty or ends in a comma; image may go on with further fields of the container.
func deployText(name, spec, image string) string {
	return childText("apps/v1", "Deployment", name, "spec: {"+spec+` selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: `+image+`}]}}}`)
}

func jobText(name, spec, image string) string {
	return childText("batch/v1", "Job", name,
		"spec: {"+spec+" template: {spec: {restartPolicy: Never, containers: [{name: run, image: "+image+"}]}}}")
}

// gizmoCRDText defines the kind Gizmo. metadata and version are empty or start with a comma.
func gizmoCRDText(metadata, version string) string {
	return `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gizmos.$NS.example.com` + metadata + `},
  spec: {group: $NS.example.com, scope: Namespaced, names: {kind: Gizmo, plural: gizmos}, versions: [{name: v1, served: true,
  storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}` + version + `}]}}`
}

func gizmoText(name string) string {
	return childText("$NS.example.com/v1", "Gizmo", name, "spec: {size: 1}")
}

// playDeploymentController gives a Deployment of one replica the status of a finished rollout.
func playDeploymentController(m *harness.Cluster, ref string) {
	m.Patch(ref+"/status", `status: {observedGeneration: %d, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1,
  conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}`,
		m.WaitFor(ref).GetGeneration())
}

func waitStalledBy(e *harness.Env, ref, reason string, inMessage ...string) {
	e.WaitCondition(ref, v1alpha1.ConditionStalled, metav1.ConditionTrue, reason, inMessage...)
}

// approveWait ends the one wait that a parent's status offers to end.
func approveWait(e *harness.Env, ref string) {
	var token string
	e.Eventually(func() error {
		if token = e.Field(ref, ".status.approvals[*].token"); token == "" || strings.Contains(token, " ") {
			return fmt.Errorf("%s offers the approvals %q, want one", ref, token)
		}
		return nil
	})
	if member := e.Field(ref, ".status.approvals[0].member"); member != "" {
		ref = "member/" + member
	}
	e.Patch(ref, "metadata: {annotations: {hanse.dev/approve: %s}}", token)
}

// stayTheSame returns a check that objects still exist, and are the ones that they are now.
func stayTheSame(m *harness.Cluster, refs ...string) func() error {
	uids := map[string]types.UID{}
	for _, ref := range refs {
		uids[ref] = m.WaitFor(ref).GetUID()
	}
	return func() error {
		for ref, uid := range uids {
			if now, err := m.TryGet(ref); err != nil {
				return fmt.Errorf("%s in %s: %w", ref, m.Name, err)
			} else if now.GetUID() != uid || now.GetDeletionTimestamp() != nil {
				return fmt.Errorf("%s in %s has been deleted", ref, m.Name)
			}
		}
		return nil
	}
}

var canaries atomic.Int64

// awaitCanary shows that the controller works, and that the members' caches are up, with a parent of its own.
func awaitCanary(e *harness.Env, spec string) {
	value := fmt.Sprint(canaries.Add(1))
	putParent(e, "fr/canary", spec, cmText("canary", value))
	e.WaitReady("fr/canary")
}

// restartInSilence restarts the controller, and fails the test if the new one writes anything that a canary does not explain.
func restartInSilence(e *harness.Env) {
	awaitCanary(e, onA)
	e.Settle()
	e.Controller.Kill()
	e.ResetRequests()
	e.Restart()
	awaitCanary(e, onA)
	e.Quiet()
	e.ExpectWrites(0, proxy.Not(proxy.Name("canary")))
}
