package e2e

import (
	"net/http"
	"testing"
	"time"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/e2e/internal/harness"
	"hanse.dev/hanse/e2e/internal/proxy"
)

func TestHookRemovalThatIsCalledOffDoesNotRun(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 2, Proxy: true})
	hookCRD{}.install(e.Host)
	customize := startHook(t, e, func(c hookCall) any {
		if c.spec("broken") == true {
			return rawReply(http.StatusInternalServerError, "")
		}
		return hookJSON{"relatedResources": []any{}}
	})
	h := startHook(t, e, siteHook)
	h.control("sites", "{placement: {removalDelay: 0s}, hooks: {customize: {webhook: {url: %q}}}}", customize.URL)
	e.Patch("member/a", "metadata: {labels: {region: eu}}")
	one := applySite(e, "one", "{color: red}")
	e.WaitField(one, ".status.pages", "2")

	e.Patch("member/b", "spec: {suspend: true}")
	e.Settle()
	e.Patch(one, "metadata: {annotations: {hanse.dev/cluster-selector: region=eu}}")
	waitHookRow(e, one, "b", "MemberSuspended")
	// The member is placed again, and no hook can say yet what it should have.
	e.Patch(one, "{metadata: {annotations: {hanse.dev/cluster-selector: null}}, spec: {broken: true}}")
	e.WaitEvent(one, "HookFailed", "customize")
	e.ResetRequests()
	e.Patch("member/b", "spec: {suspend: false}")
	applySite(e, "two", "{color: red}")
	e.B.WaitFor("cm/two")
	e.Settle()
	e.B.ExpectWrites(0, proxy.Name("one"))
}

func TestHookAbandonedChildrenGoWithTheNextDeletion(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, Proxy: true})
	hookCRD{}.install(e.Host)
	h := startHook(t, e, siteHook) // it never answers finalized: true
	h.control("sites", "{parentResource: {labelSelector: {matchExpressions: [{key: skip, operator: DoesNotExist}]}}, hooks: {finalize: {webhook: {url: %q}}}}", h.URL)
	one := applySite(e, "one", "{color: red}")
	e.WaitField(one, ".status.pages", "1")
	e.Patch(one, "metadata: {labels: {skip: me}}")
	waitHookRow(e, one, "a", "Finalizing")
	e.Hanse("approve", one, "-n", "$NS")
	e.WaitField(one, ".metadata.finalizers", "")
	e.A.Expect("cm/one", ".data.color", "red")

	// The parent comes back and is deleted while the member's cache cannot tell what it holds. The approval is spent.
	e.Patch("fc/sites", "spec: {hooks: {finalize: null}}")
	e.Controller.Stop()
	blind := e.A.Proxy().Hang(proxy.Resource("configmaps"), proxy.Verb("list", "watch"))
	e.StartController()
	e.Patch(one, "metadata: {labels: {skip: null}}")
	e.WaitField(one, ".metadata.finalizers[*]", "hanse.dev/children")
	awaitHits(e, blind, 1)
	e.Delete(one)
	e.Consistently(2*time.Second, func() error { return memberWant(e.Exists(one), "the parent went before the cache could tell") })
	blind.Lift()
	e.WaitGone(one)
	if e.A.Exists("cm/one") {
		t.Error("the child was left behind")
	}
}

func TestHookIsAskedToFinalizeOnlyUntilItHas(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, Proxy: true})
	hookCRD{}.install(e.Host)
	h := startHook(t, e, siteHook)
	finalize := startHook(t, e, func(hookCall) any { return hookJSON{"finalized": true} })
	h.control("sites", "hooks: {finalize: {webhook: {url: %q}}}", finalize.URL)
	e.WaitReady("fc/sites")
	one := applySite(e, "one", "{color: red}")
	e.WaitField(one, ".status.pages", "1")
	h.settle()

	refused := e.Host.Proxy().Refuse(http.StatusServiceUnavailable, proxy.Resource("sites"), proxy.Write)
	e.Delete(one)
	e.A.WaitGone("cm/one")
	awaitHits(e, refused, refused.Hits()+3)
	refused.Lift()
	e.WaitGone(one)
	finalize.expect(map[string]int{"one@a": 1})
}

// A parent that is copied from another, as by kubectl get and apply, brings that one's annotation and finalizer.
func TestHookCopiedStateReachesNoExcludedMember(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 2, Proxy: true})
	hookCRD{}.install(e.Host)
	h := startHook(t, e, siteHook)
	h.control("sites", "{placement: {clusters: [a]}, hooks: {finalize: {webhook: {url: %q}}}}", h.URL)
	e.WaitReady("fc/sites")
	copied := func(name, selector string) string {
		e.Eventually(func() error {
			return e.TryApply(`{apiVersion: $NS.example.com/v1, kind: Site, spec: {color: red},
  metadata: {name: %s, finalizers: [%s], annotations: {hanse.dev/cluster-selector: %q, hanse.dev/state: %q}}}`,
				name, v1alpha1.Finalizer, selector, `{"members": [{"name": "b", "leaving": {"since": "2020-01-01T00:00:00Z", "released": true}}]}`)
		})
		return "sites.$NS.example.com/" + name
	}
	sound, mistyped := copied("sound", ""), copied("mistyped", "region in eu")
	waitHookRow(e, mistyped, "b", "PlacementUnknown")
	e.Patch(mistyped, "metadata: {annotations: {hanse.dev/cluster-selector: null}}")
	for _, ref := range []string{sound, mistyped} {
		e.WaitField(ref, ".status.pages", "1")
		e.Eventually(func() error {
			return memberWant(len(hookState(e, ref).Members) == 1, "%s has %+v", ref, hookState(e, ref))
		})
	}
	e.B.ExpectWrites(0)
	for _, c := range h.seen() {
		if c.Cluster.Name == "b" {
			t.Errorf("the hook was asked about %s in b", c.Parent.GetName())
		}
	}
}

func TestHookControllerReleasesOnlyItsOwnParents(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, Proxy: true})
	hookCRD{}.install(e.Host)
	h := startHook(t, e, siteHook)
	h.control("sites", "")
	e.WaitField(applySite(e, "one", "{color: red}"), ".status.pages", "1")
	h.settle()

	e.Apply(`{apiVersion: hanse.dev/v1alpha1, kind: FederatedController, metadata: {name: sites-copy, finalizers: [%s]},
  spec: {parentResource: {apiVersion: $NS.example.com/v1, resource: sites}, placement: {clusters: []}, hooks: {sync: {webhook: {url: %q}}}}}`,
		v1alpha1.Finalizer, h.URL)
	e.WaitCondition("fc/sites-copy", "Ready", "False", "Conflict")
	e.Delete("fc/sites-copy")
	e.WaitGone("fc/sites-copy")
	e.Host.ExpectWrites(0, proxy.Resource("sites"))

	// Nobody has rights on a resource whose name is mistyped.
	e.Host.Proxy().Refuse(http.StatusForbidden, proxy.Resource("stes"))
	h.control("stes", "")
	e.WaitCondition("fc/stes", "Ready", "False", "NotServed")
	e.Delete("fc/stes")
	e.WaitGone("fc/stes")
}
