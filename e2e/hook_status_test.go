package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"hanse.dev/hanse/e2e/internal/harness"
	"hanse.dev/hanse/e2e/internal/proxy"
)

func awaitHits(e *harness.Env, fault *proxy.Fault, n int) {
	e.Eventually(func() error {
		return memberWant(fault.Hits() >= n, "%d requests met the fault, want %d", fault.Hits(), n)
	})
}

func TestHookParentCostsTwoHostWrites(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 3, Proxy: true})
	hookCRD{}.install(e.Host)
	h := startHook(t, e, siteHook)
	h.control("sites", "")
	e.Patch("member/a", "metadata: {labels: {region: eu}}")
	e.WaitField(applySite(e, "first", "{color: red}"), ".status.pages", "3")
	h.settle()

	// The hook's first answers count no page. While the children are on their way, they are not worth a write.
	late := e.Host.Proxy().DelayEvents(200*time.Millisecond, proxy.Resource("sites"))
	var slow []*proxy.Fault
	for _, m := range e.Members {
		slow = append(slow, m.Proxy().Hang(proxy.Write))
	}
	wide := applySite(e, "wide", "{color: red}")
	e.Apply(`{apiVersion: $NS.example.com/v1, kind: Site, metadata: {name: narrow, annotations: {hanse.dev/cluster-selector: region=eu}}, spec: {color: red}}`)
	h.await(4)
	e.Consistently(2*time.Second, func() error {
		early := e.Host.Writes(proxy.Resource("sites"), proxy.Subresource("status"))
		return memberWant(len(early) == 0, "statuses before any child:%v", early)
	})
	for _, fault := range slow {
		fault.Lift()
	}
	e.WaitField(wide, ".status.pages", "3")
	e.WaitField("sites.$NS.example.com/narrow", ".status.pages", "1")
	e.Settle()
	e.Host.ExpectWrites(2, proxy.Name("narrow"))
	e.Host.ExpectWrites(1, proxy.Name("wide"), proxy.Subresource("")) // its statuses depend on how far apart the members finish
	late.Lift()

	// Writes that meet a conflict back off for as long as the host's cache is behind.
	h.settle()
	behind := e.Host.Proxy().HoldEvents(proxy.Resource("sites"))
	e.Patch(wide, "metadata: {labels: {unseen: edit}}")
	h.set(func(c hookCall) any {
		reply := siteReply(c)
		reply["status"] = hookJSON{"pages": 10}
		return reply
	})
	e.A.Patch("cm/wide", "metadata: {annotations: {note: local}}")
	conflicts := func() int { return len(e.Host.Writes(proxy.Name("wide"))) }
	e.Eventually(func() error { return memberWant(conflicts() >= 8, "%d attempts", conflicts()) })
	e.Consistently(time.Second, func() error { return memberWant(conflicts() < 16, "%d attempts", conflicts()) })
	behind.Lift()
	e.WaitField(wide, ".status.pages", "30")
}

func TestHookResyncPeriodChecksChildrenWithoutACall(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, Proxy: true, Flags: []string{"--resync-period=100ms"}})
	hookCRD{}.install(e.Host)
	h := startHook(t, e, siteHook)
	h.control("sites", "")
	// The back-off alone would need minutes for so many attempts.
	refused := e.A.Proxy().Refuse(http.StatusInternalServerError, proxy.Resource("configmaps"), proxy.Verb("patch", "create"))
	one := applySite(e, "one", "{color: red}")
	awaitHits(e, refused, 25)
	refused.Lift()
	e.WaitField(one, ".status.pages", "1")
	h.expect(map[string]int{"one@a": 2})
	h.quiet()
}

func TestHookRefusedWritesAreReported(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 2, Proxy: true})
	hookCRD{status: `{type: object, x-kubernetes-preserve-unknown-fields: true, properties: {color: {type: string, enum: [red, blue]}}}`}.install(e.Host)
	h := startHook(t, e, siteHook)
	h.control("sites", "")
	full := e.Host.Proxy().Refuse(http.StatusUnprocessableEntity, proxy.Resource("sites"), proxy.Write)
	one := applySite(e, "one", "{color: red}")
	e.WaitCondition("fc/sites", "Degraded", "True", "StatusRefused", "one", "the finalizer")
	e.A.ExpectWrites(0)
	full.Lift()
	e.WaitField(one, ".status.pages", "2")

	e.Patch(one, "spec: {color: hunter2}")
	e.WaitEvent(one, "StatusRefused", "status.color")
	e.WaitCondition("fc/sites", "Degraded", "True", "StatusRefused", "status.color")
	if shown := fmt.Sprint(hookState(e, one), e.Events(one), e.Get("fc/sites"), e.Controller.Log()); strings.Contains(shown, "hunter2") {
		t.Errorf("a refused value is quoted: %s", shown)
	}
	h.quiet()

	e.Patch(one, "spec: {color: blue}")
	e.WaitField(one, ".status.members[*].status.color", "blue blue")
	e.WaitField("fc/sites", ".status.conditions[*].type", "Ready")
}

func TestHookStatusTooLargeForTheHostIsReported(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1})
	hookCRD{}.install(e.Host)
	h := startHook(t, e, func(c hookCall) any {
		reply := siteReply(c)
		if c.spec("size") == "vast" {
			reply["status"] = hookJSON{"text": strings.Repeat("x", 2100<<10)} // within the limit of a reply, and past the 2 MiB of etcd's client
		}
		return reply
	})
	// The hook gets its status back. Under the race detector it can take longer than the default timeout just to read that.
	h.control("sites", "hooks: {sync: {webhook: {timeout: 5m}}}")
	one := applySite(e, "one", "{color: red}")
	e.WaitField(one, ".status.pages", "1")

	e.Patch(one, "spec: {size: vast}")
	e.WaitEvent(one, "StatusRefused", "too large")
	e.WaitCondition("fc/sites", "Degraded", "True", "StatusRefused", "too large")

	e.Patch(one, "spec: {size: null, color: blue}")
	e.WaitField(one, ".status.color", "blue")
	e.WaitField("fc/sites", ".status.conditions[*].type", "Ready")
}

func TestHookConditionsAreDoubtedWhileAMemberIsPending(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 2, Proxy: true})
	hookCRD{}.install(e.Host)
	h := startHook(t, e, func(c hookCall) any {
		reply := siteReply(c)
		reply["status"] = hookJSON{"pages": len(c.Children["ConfigMap.v1"]), "conditions": []any{hookJSON{"type": "Ready", "status": "True"}}}
		return reply
	})
	h.control("sites", "")
	one := applySite(e, "one", "{color: red}")
	e.WaitField(one, ".status.pages", "2")
	e.WaitField(one, ".status.conditions[0].status", "True")

	e.A.Apply(`{apiVersion: v1, kind: Node, metadata: {name: $NS-1, labels: {$NS: gpu}}}`)
	e.B.Proxy().Refuse(http.StatusForbidden, proxy.Resource("nodes"))
	e.Patch("fc/sites", "spec: {placement: {nodes: {selector: {matchLabels: {$NS: gpu}}, tolerations: [{operator: Exists}]}}}")
	waitHookRow(e, one, "b", "PlacementUnknown")
	e.WaitField(one, ".status.conditions[0].status", "Unknown")
	e.B.Expect("cm/one", ".data.color", "red")
}

func TestHookParentWithAnUnreadNamespaceSaysSoAndCanGo(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, Proxy: true})
	hookCRD{}.install(e.Host)
	startHook(t, e, siteHook).control("sites", "")
	site := applySite(e, "shop", "{color: red}")
	e.WaitField(site, ".status.pages", "1")
	e.Controller.Kill()
	e.Host.Proxy().Refuse(http.StatusInternalServerError, proxy.Resource("namespaces"), proxy.Not(proxy.Name("kube-system")))
	e.StartController()
	e.WaitEvent(site, "Syncing", "namespace $NS")
	e.Delete(site)
	e.WaitGone(site)
}
