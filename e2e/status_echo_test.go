package e2e

import (
	"testing"
	"time"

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
