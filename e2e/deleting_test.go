package e2e

import (
	"fmt"
	"net/http"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/e2e/internal/harness"
	"hanse.dev/hanse/e2e/internal/proxy"
)

func TestDeletionWaitsOnlyForItsOwnMembers(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 2, Proxy: true, Flags: []string{"--probe-interval=300ms"}})
	putParent(e, "fr/near", onA, cmText("near", "1"))
	for _, name := range []string{"returns", "abandons", "unregisters"} {
		putParent(e, "fr/"+name, onAandB, cmText(name, "1"))
		e.WaitReady("fr/" + name)
	}
	deleteAndWait := func(name string) {
		t.Helper()
		e.Delete("fr/" + name)
		e.A.WaitGone("cm/" + name)
		e.WaitRow("fr/"+name, "b", v1alpha1.StateUnreachable, "")
		e.WaitCondition("fr/"+name, v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonDeleting, "waiting for b")
	}
	e.B.Proxy().Down()
	e.Delete("fr/near")
	e.WaitGone("fr/near")
	deleteAndWait("returns")
	deleteAndWait("abandons")
	e.Restart()
	approveWait(e, "fr/abandons")
	e.WaitGone("fr/abandons")
	e.Get("fr/returns")
	e.Must(e.B.Proxy().Up())
	e.WaitGone("fr/returns")
	e.Controller.WaitLog("parent does not exist", "$NS/abandons")

	e.B.Proxy().Down()
	deleteAndWait("unregisters")
	e.Delete("member/b")
	e.WaitGone("fr/unregisters")
	if e.B.Exists("cm/returns") || !e.B.Exists("cm/abandons") || !e.B.Exists("cm/unregisters") {
		t.Errorf("b is left with %v", e.B.List("cm"))
	}
}

func TestNoChildLeaksPastASlowCache(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, Proxy: true})
	putParent(e, "fr/unlabelled", onA, cmText("unlabelled", "1"), cmText("stays", "1"))
	e.WaitReady("fr/unlabelled")
	held := e.A.Proxy().HoldEvents()
	putParent(e, "fr/dropped", onA, cmText("dropped", "1"), cmText("kept", "1"))
	putParent(e, "fr/deleted", onA, cmText("deleted", "1"))
	e.A.WaitFor("cm/dropped")
	e.A.WaitFor("cm/deleted")
	e.A.Patch("cm/unlabelled", "metadata: {labels: null}")
	putParent(e, "fr/dropped", onA, cmText("kept", "1"))
	putParent(e, "fr/unlabelled", onA, cmText("stays", "1"))
	e.Delete("fr/deleted")
	e.WaitGone("fr/deleted")
	if e.A.Exists("cm/deleted") {
		t.Error("the parent went before its child")
	}
	e.A.WaitGone("cm/dropped")
	e.A.WaitGone("cm/unlabelled")
	held.Lift()

	// The member acts, and Hanse never hears of it.
	e.A.Proxy().HoldEvents()
	e.A.Proxy().DropAnswer(proxy.Name("unheard"))
	e.A.Proxy().Refuse(http.StatusServiceUnavailable, proxy.Name("unheard"), proxy.Verb("patch"), func(r proxy.Request) bool { return r.DryRun })
	putParent(e, "fr/unheard", onA, cmText("unheard", "1"), cmText("heard", "1"))
	e.A.WaitFor("cm/unheard")
	putParent(e, "fr/unheard", onA, cmText("heard", "1"))
	e.A.WaitGone("cm/unheard")
	e.A.Proxy().Heal()

	e.Controller.Kill()
	e.A.Patch("cm/stays", "metadata: {labels: null}")
	e.Delete("fr/unlabelled")
	e.Restart()
	e.WaitGone("fr/unlabelled")
	if e.A.Exists("cm/stays") {
		t.Error("a child without the label was taken for gone")
	}
}

func TestNoChildLeaksPastACrash(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 2, Proxy: true})
	// The host never learns where the children went, nor that they have a Secret among them.
	e.Host.Proxy().Hang(proxy.Resource("federatedresources"), proxy.Subresource("status"))
	names := []string{"deleted", "dropped", "moved", "both"}
	for _, name := range names {
		putParent(e, "fr/"+name, onA, secretText(name, "1"), cmText(name, "1"))
	}
	for _, name := range names {
		e.A.WaitFor("secret/" + name)
	}
	e.Controller.Kill()
	e.Host.Proxy().Cut(proxy.Subresource("status"))
	e.Host.Proxy().Heal()
	e.Expect("fr/deleted", ".status.members", "")

	putParent(e, "fr/deleted", onA, cmText("deleted", "1"))
	putParent(e, "fr/dropped", onA, cmText("dropped", "1"))
	for _, name := range []string{"moved", "both"} {
		putParent(e, "fr/"+name, "placement: {clusters: [b]}", cmText(name, "1"))
	}
	e.Delete("fr/deleted")
	e.Delete("fr/both")
	slow := e.A.Proxy().Hang(proxy.Resource("secrets"))
	e.Restart()
	e.B.WaitFor("cm/moved")
	e.Settle()
	e.Get("fr/deleted")
	e.Get("fr/both")
	slow.Lift()
	e.WaitGone("fr/deleted")
	e.WaitGone("fr/both")
	for _, name := range names {
		e.A.WaitGone("secret/" + name)
	}
	e.A.WaitGone("cm/moved")
}

func TestUnknownDeletesNothing(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, Proxy: true})
	e.A.Apply(gizmoCRDText("", ""))
	const everywhere = "placement: {clusterSelector: {}, removalDelay: 0s}"
	putParent(e, "fr/shop", everywhere, cmText("shop", "1"), gizmoText("shop"))
	putParent(e, "fr/going", everywhere, gizmoText("going"))
	e.WaitReady("fr/shop")
	e.WaitReady("fr/going")
	same := stayTheSame(e.A, "cm/shop", gizmoRef+"shop")
	e.Controller.Kill()
	e.Delete("fr/going")
	for _, start := range []func() *proxy.Fault{
		func() *proxy.Fault { return e.A.Proxy().Refuse(http.StatusServiceUnavailable, proxy.Discovery) },
		func() *proxy.Fault {
			return e.Host.Proxy().Refuse(http.StatusInternalServerError, proxy.Resource("memberclusters"), proxy.Verb("list", "watch"))
		},
		func() *proxy.Fault { return e.A.Proxy().Hang(proxy.Verb("list", "watch")) },
	} {
		fault := start()
		e.Restart()
		e.Eventually(func() error {
			if fault.Hits() < 2 {
				return fmt.Errorf("the fault has met %d requests", fault.Hits())
			}
			return nil
		})
		e.Settle()
		e.Controller.Kill()
		fault.Lift()
		e.Get("fr/going")
	}
	e.A.ExpectWrites(0, proxy.Verb("delete"))
	e.Restart()
	e.WaitGone("fr/going")
	e.A.ExpectWrites(1, proxy.Verb("delete"))
	e.Must(same())
}

func TestChildrenOutliveTheirVersion(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1})
	const second = "}, {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}"
	e.A.Apply(gizmoCRDText("", second))
	putParent(e, "fr/shop", onA, gizmoText("one"))
	e.WaitReady("fr/shop")
	e.A.Patch(gizmoCRDRef, "[{op: replace, path: /spec/versions/0/served, value: false}]")
	e.WaitRow("fr/shop", "a", v1alpha1.StateFailed, v1alpha1.ReasonNotServed)
	e.Delete("fr/shop")
	e.WaitGone("fr/shop")
	if left := e.A.Kubectl("get", "-n", "$NS", "-o", "name", "gizmos.v2.$NS.example.com"); left != "" {
		t.Errorf("a child whose version is no longer served has leaked: %s", left)
	}
}

func TestChildrenOutliveTheRegistrationAndTheCRDs(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1})
	putParent(e, "fr/shop", "placement: {clusterSelector: {}, removalDelay: 0s}", cmText("shop", "1"))
	putParent(e, "cfr/shop", onA, secretText("shop", "1"))
	e.WaitReady("fr/shop")
	e.WaitReady("cfr/shop")
	same := stayTheSame(e.A, "cm/shop", "secret/shop")
	e.ResetRequests()
	e.Delete("member/a")
	e.WaitCondition("fr/shop", v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonNoMembers)
	e.Register(e.A)
	e.WaitReady("fr/shop")
	e.WaitReady("cfr/shop")

	for _, plural := range []string{"clusterfederatedresources", "federatedresources", "memberclusters"} {
		e.NeedOwnController("a host that may lose its CRDs")
		e.Delete("crd/" + plural + ".hanse.dev")
		e.WaitGone("crd/" + plural + ".hanse.dev")
	}
	e.Settle()
	e.A.ExpectWrites(0)
	e.Must(same())
}

func TestLocalObjectsSurviveASharedNamespaceAndCRD(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, NoNamespace: true})
	names := []string{"one", "two"}
	for _, name := range names {
		putParent(e, "cfr/"+name, onA, ownNamespace, gizmoCRDText("", ""), gizmoText(name))
	}
	for _, name := range names {
		e.WaitReady("cfr/" + name)
	}
	e.A.Apply(cmText("local", "1"))
	e.A.Apply(gizmoText("local"))
	same := stayTheSame(e.A, "ns/$NS", gizmoCRDRef, "cm/local", gizmoRef+"local")
	for _, name := range names {
		e.Delete("cfr/" + name)
	}
	for _, name := range names {
		e.WaitGone("cfr/" + name)
	}
	e.Must(same())
	e.A.ExpectWrites(2, proxy.Verb("delete"))
	e.A.Expect("ns/$NS", parentsPath, "")
}
