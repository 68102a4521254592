package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/e2e/internal/harness"
	"hanse.dev/hanse/e2e/internal/proxy"
)

// The host stores that a member is lost, and its watch shows that only after the member is back, when the cache's old status looks right.
func TestAStatusWhoseEchoIsLateIsCorrected(t *testing.T) {
	parents := proxy.Resource("federatedresources")
	for name, c := range map[string]struct {
		loseAnswer bool
		late       time.Duration
	}{
		"answer lost":  {loseAnswer: true},
		"long overdue": {late: 31 * time.Second}, // past the time after which a cache that lags may mean a restored host
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.Start(t, harness.Needs{Members: 2, Proxy: true, Flags: []string{"--probe-interval=500ms"}})
			// With b away throughout, no condition gets a new time, and so a retry sends the very same status.
			e.B.Proxy().Down()
			putParent(e, "fr/shop", "placement: {clusters: [a, b]}", cmText("shop", "1"))
			e.WaitRow("fr/shop", "a", v1alpha1.StateReady, "")
			e.WaitRow("fr/shop", "b", v1alpha1.StateUnreachable, "")
			e.Settle()

			held := e.Host.Proxy().HoldEvents(parents)
			if c.loseAnswer {
				e.Host.Proxy().DropAnswer(parents, proxy.Write)
			}
			e.A.Proxy().Down()
			e.WaitRow("fr/shop", "a", v1alpha1.StateUnreachable, "")
			time.Sleep(c.late)
			e.Must(e.A.Proxy().Up())
			e.WaitReady("member/a")
			// A repair shows that the member's results reach the parent again.
			e.A.Delete("cm/shop")
			e.A.WaitFor("cm/shop")
			e.Settle()

			held.Lift()
			e.WaitRow("fr/shop", "a", v1alpha1.StateReady, "")
		})
	}
}

// The status changes and is put back while the watch is held. The list that follows shows the status that the cache had all along.
func TestAStatusThatWasPutBackUnseenIsCorrected(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, Proxy: true, Flags: []string{"--probe-interval=500ms"}})
	putParent(e, "fr/shop", "placement: {clusters: [a]}", cmText("shop", "1"))
	e.WaitReady("fr/shop")
	e.Settle()
	before := e.Get("fr/shop")
	putBack, err := json.Marshal([]hookJSON{{"op": "replace", "path": "/status", "value": before.Object["status"]}})
	e.Must(err)

	host, parents := e.Host.Proxy(), proxy.Resource("federatedresources")
	held := host.HoldEvents(parents)
	e.A.Proxy().Down()
	e.WaitRow("fr/shop", "a", v1alpha1.StateUnreachable, "")
	e.Settle()
	e.Must(e.Client.Status().Patch(t.Context(), before, client.RawPatch(types.JSONPatchType, putBack)))

	expired := host.Refuse(http.StatusGone, parents, proxy.Verb("watch"), proxy.First(1))
	host.Cut(parents, proxy.Verb("watch"))
	awaitHits(e, expired, 1)
	held.Lift()
	e.WaitRow("fr/shop", "a", v1alpha1.StateUnreachable, "")
}

// The echo of a status whose answer was lost is not somebody else's write, which would stand or call the hook.
func TestAHookStatusWhoseAnswerIsLostIsCorrected(t *testing.T) {
	for _, ignore := range []bool{true, false} {
		t.Run(fmt.Sprint("ignoreStatusChanges=", ignore), func(t *testing.T) {
			e := harness.Start(t, harness.Needs{Members: 1, Proxy: true})
			hookCRD{}.install(e.Host)
			h := startHook(t, e, siteHook)
			h.control("sites", "parentResource: {ignoreStatusChanges: %t}", ignore)
			one := applySite(e, "one", "{color: red}")
			e.WaitField(one, ".status.pages", "1")
			h.settle()

			sites := proxy.Resource("sites")
			held := e.Host.Proxy().HoldEvents(sites)
			e.Host.Proxy().DropAnswer(sites, proxy.Write)
			h.answerPages(2)
			e.WaitField(one, ".status.pages", "2")
			h.answerPages(3)

			held.Lift()
			e.WaitField(one, ".status.pages", "3")
			h.expect(nil)
		})
	}
}

// A write that has failed may have no echo. Somebody else's status must not be taken for it, however much later it comes.
func TestAHookStatusThatWasNeverStoredLeavesNoEchoDue(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, Proxy: true})
	hookCRD{}.install(e.Host)
	h := startHook(t, e, siteHook)
	h.control("sites", "parentResource: {ignoreStatusChanges: true}")
	one := applySite(e, "one", "{color: red}")
	e.WaitField(one, ".status.pages", "1")
	h.settle()

	failing := e.Host.Proxy().Refuse(http.StatusInternalServerError, proxy.Resource("sites"), proxy.Write)
	h.answerPages(2)
	awaitHits(e, failing, 1)
	h.answerPages(1)
	failing.Lift()
	e.Eventually(func() error {
		taken := e.Host.Writes(proxy.Resource("sites"), func(r proxy.Request) bool { return r.Status == http.StatusOK })
		return memberWant(len(taken) > 0, "nothing has settled whether the failed write was stored")
	})
	h.quiet()

	e.Must(e.Client.Status().Patch(t.Context(), e.Get(one), client.RawPatch(types.MergePatchType, []byte(`{"status": {"pages": 7}}`))))
	h.quiet()
	e.Expect(one, ".status.pages", "7")
}

// answerPages has the hook called for the site "one", and give its usual status with this many pages.
func (h *hookServer) answerPages(pages int) {
	h.set(func(c hookCall) any {
		reply := siteReply(c)
		reply["status"].(hookJSON)["pages"] = pages
		return reply
	})
	h.e.A.Patch("cm/one", `metadata: {annotations: {note: "%d"}}`, pages)
	h.expect(map[string]int{"one@a": 1})
}
