package e2e

import (
	"fmt"
	"strings"
	"testing"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/e2e/internal/harness"
	"hanse.dev/hanse/e2e/internal/proxy"
)

func TestPruningWaitsForHealth(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1})
	e.NeedFleet("Deployments whose status the test writes")
	revision := func(n int) {
		putParent(e, "fr/shop", onA, cmText(fmt.Sprint("v", n), "1"), deployText("web", "", fmt.Sprint("web:", n)))
	}
	waiting := func(old string) {
		t.Helper()
		e.WaitRow("fr/shop", "a", v1alpha1.StateProgressing, v1alpha1.ReasonPruneWaiting, "ConfigMap $NS/"+old, "Deployment $NS/web")
		e.A.Get("cm/" + old)
	}
	revision(1)
	e.WaitRow("fr/shop", "a", v1alpha1.StateProgressing, v1alpha1.ReasonProgressing, "Deployment $NS/web")
	playDeploymentController(e.A, "deploy/web")
	e.WaitReady("fr/shop")

	revision(2)
	waiting("v1")
	restartInSilence(e)
	waiting("v1")
	playDeploymentController(e.A, "deploy/web")
	e.A.WaitGone("cm/v1")
	e.WaitReady("fr/shop")

	revision(3)
	waiting("v2")
	approveWait(e, "fr/shop")
	e.A.WaitGone("cm/v2")
	revision(4)
	waiting("v3")
}

func TestPruningMakesWayForItsSuccessor(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1})
	service := func(name, port string) string {
		return childText("v1", "Service", name, "spec: {type: NodePort, ports: [{port: 80, nodePort: "+port+"}]}")
	}
	putParent(e, "fr/port", onA, service("old", "0"), service("bystander", "0"))
	putParent(e, "fr/quota", onA, secretText("old", "1"))
	e.WaitReady("fr/port")
	e.WaitReady("fr/quota")
	e.A.Apply(childText("v1", "ResourceQuota", "one", "spec: {hard: {secrets: 1}}"))
	e.A.Patch("quota/one/status", "status: {hard: {secrets: 1}, used: {secrets: 1}}")
	e.Eventually(func() error {
		if result := e.A.TryKubectl("", "create", "secret", "generic", "x", "-n", "$NS", "--dry-run=server"); result.Status == 0 {
			return fmt.Errorf("the quota does not hold yet: %+v", result)
		}
		return nil
	})

	putParent(e, "fr/port", onA, service("new", e.A.Field("svc/old", "..nodePort")), deployText("web", "", "never-ready"))
	putParent(e, "fr/quota", onA, secretText("new", "1"))
	e.A.WaitFor("svc/new")
	e.A.WaitGone("secret/old")
	e.A.Patch("quota/one/status", "status: {used: {secrets: 0}}")
	e.WaitReady("fr/quota")
	e.WaitRow("fr/port", "a", v1alpha1.StateProgressing, v1alpha1.ReasonPruneWaiting, "Service $NS/bystander")
}

func TestHealthRules(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1})
	e.A.Apply(gizmoCRDText("", ", subresources: {status: {}}"))
	e.A.Apply("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: none, volumeBindingMode: WaitForFirstConsumer}")
	claim := func(name, class string) string {
		return childText("v1", "PersistentVolumeClaim", name,
			"spec: {storageClassName: "+class+", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}")
	}
	const checked = onA + `, healthChecks: [{target: {kind: Gizmo}, ready: "self.status.phase == 'Up'", failed: "self.status.phase == 'Down'"}]`
	putParent(e, "fr/plain", onA, gizmoText("plain"))
	putParent(e, "fr/late", onA, claim("late", "$NS"))
	putParent(e, "fr/unbound", onA, claim("unbound", "missing"))
	putParent(e, "fr/job", onA, jobText("job", "", "run"))
	e.WaitRow("fr/plain", "a", v1alpha1.StateProgressing, "", "no status yet")
	putParent(e, "fr/checked", checked, gizmoText("checked"))
	list := "[" + strings.Repeat("0,", 99) + "0]"
	putParent(e, "fr/costly", onA+fmt.Sprintf(`, healthChecks: [{ready: "%[1]s.all(a, %[1]s.all(b, %[1]s.all(c, %[1]s.all(d, d == 0))))"}]`, list),
		cmText("costly", "1"))
	putParent(e, "fr/typo", onA+`, healthChecks: [{ready: "self.status.("}]`, cmText("typo", "1"))

	e.WaitReady("fr/late")
	e.WaitRow("fr/unbound", "a", v1alpha1.StateProgressing, "", "not bound")
	e.WaitRow("fr/job", "a", v1alpha1.StateProgressing, "", "not complete")
	e.WaitRow("fr/checked", "a", v1alpha1.StateProgressing, v1alpha1.ReasonProgressing, "Gizmo $NS/checked")
	e.WaitRow("fr/costly", "a", v1alpha1.StateProgressing, v1alpha1.ReasonProgressing, "cost")
	waitStalledBy(e, "fr/typo", v1alpha1.ReasonInvalidSpec, "healthChecks[0]")

	e.A.Patch(gizmoRef+"plain/status", "status: {observedGeneration: 1}")
	e.A.Patch(gizmoRef+"checked/status", "status: {phase: Down}")
	e.WaitReady("fr/plain")
	e.WaitRow("fr/checked", "a", v1alpha1.StateFailed, v1alpha1.ReasonUnhealthy)
	e.A.Patch(gizmoRef+"plain/status", `status: {conditions: [{type: Stalled, status: "True", reason: Broken, message: it broke}]}`)
	e.A.Patch(gizmoRef+"checked/status", "status: {phase: Up}")
	e.WaitRow("fr/plain", "a", v1alpha1.StateFailed, v1alpha1.ReasonUnhealthy, "it broke")
	e.WaitReady("fr/checked")
	restartInSilence(e)
}

func TestSuspensionStopsWrites(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 2})
	putParent(e, "fr/shop", onAandB, cmText("shop", "1"), cmText("old", "1"))
	e.WaitReady("fr/shop")
	e.ResetRequests()
	putParent(e, "fr/shop", onA+", suspend: true", cmText("shop", "2"), cmText("new", "1"))
	e.WaitRow("fr/shop", "a", v1alpha1.StateHeld, v1alpha1.ReasonSuspended)
	e.WaitRow("fr/shop", "b", v1alpha1.StateHeld, v1alpha1.ReasonSuspended)
	e.A.Delete("cm/shop")
	e.Quiet()
	e.ExpectWrites(0, proxy.Resource("configmaps"))

	e.Patch("member/b", "spec: {suspend: true}")
	e.WaitRow("fr/shop", "b", v1alpha1.StateHeld, v1alpha1.ReasonMemberSuspended)
	e.Delete("fr/shop")
	e.A.WaitGone("cm/old")
	e.WaitCondition("fr/shop", v1alpha1.ConditionReady, "False", v1alpha1.ReasonDeleting, "waiting for b", "suspended")
	e.B.ExpectWrites(0)
	e.Patch("member/b", "spec: {suspend: false}")
	e.WaitGone("fr/shop")
	e.B.ExpectWrites(2, proxy.Verb("delete"))
}

func TestASpecThatLeavesNoRoomForItsStatus(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 2})
	put := func(ref string, size int) error {
		half := strings.Repeat("x", size/2)
		return e.TryApply(parentText(ref, onAandB, cmText("left", half), cmText("right", half)))
	}
	e.Must(put("fr/large", 1<<20))
	e.WaitReady("fr/large")
	same := stayTheSame(e.A, "cm/left", "cm/right")
	e.ResetRequests()
	e.Must(put("fr/large", 1500<<10))
	waitStalledBy(e, "fr/large", v1alpha1.ReasonLimitExceeded, "bytes", "limit")

	// About the largest that the host stores, which has no room even for a condition.
	size := 1536<<10 - 1000
	e.Eventually(func() error { size -= 300; return put("fr/brimful", size) })
	e.WaitEvent("fr/brimful", v1alpha1.ReasonLimitExceeded, "bytes", "limit")
	e.Quiet()
	e.ExpectWrites(0, proxy.Resource("configmaps"))
	e.Must(same())
	for _, ref := range []string{"fr/brimful", "fr/large"} {
		e.Delete(ref)
		e.WaitGone(ref)
	}
	e.A.WaitGone("cm/left")
}
