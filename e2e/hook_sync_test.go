package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"hanse.dev/hanse/e2e/internal/harness"
)

func TestHookIsCalledOnlyForAReason(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 2, Proxy: true, Flags: []string{"-v=1"}})
	hookCRD{}.install(e.Host)
	h := startHook(t, e, siteHook)
	h.control("sites", "")
	e.WaitReady("fc/sites")
	e.ResetRequests()
	one, two := applySite(e, "one", "{color: red}"), applySite(e, "two", "{color: blue}")

	e.WaitField(one, ".status.pages", "2")
	e.WaitField(two, ".status.pages", "2")
	e.B.Expect("cm/one", ".data.member", "b")
	e.A.Expect("cm/one", ".metadata.labels.controller-uid", string(e.Get(one).GetUID()))
	e.Expect(one, ".status.color", "red")
	e.Expect(one, ".status.home", "")
	e.Expect(one, ".status.members[*].status.home", "a b")
	e.Expect(one, ".status.observedGeneration", "1")
	first := h.seen()[0]
	if first.Controller.GetName() != "sites" || !strings.HasPrefix(first.Cluster.Version, "v1.") || first.Children["ConfigMap.v1"] == nil {
		t.Errorf("the first request lacks something: %+v", first)
	}
	h.expect(map[string]int{"one@a": 2, "one@b": 2, "two@a": 2, "two@b": 2})
	e.A.ExpectWrites(2)

	e.A.Patch("cm/one", "metadata: {annotations: {note: local}}")
	h.expect(map[string]int{"one@a": 1})
	e.Controller.WaitLog("Called a hook", "cause", "child")

	e.Patch("member/b", "metadata: {labels: {region: eu}}")
	h.expect(map[string]int{"one@b": 1, "two@b": 1})
	if got := e.Controller.Metric("hanse_hook_requests_total", "controller=sites", "cause=member", "result=success"); got != 2 {
		t.Errorf("%v calls are counted for the member's change, want 2", got)
	}

	e.Patch(one, "spec: {color: green}")
	e.WaitField(one, ".status.observedGeneration", "2")
	h.expect(map[string]int{"one@a": 2, "one@b": 2})
	e.B.Expect("cm/one", ".data.color", "green")

	e.Patch(one+"/status", "status: {color: black}")
	e.WaitField(one, ".status.color", "green")
	h.expect(map[string]int{"one@a": 1, "one@b": 1})

	e.A.Delete("cm/one")
	e.B.Patch("cm/one", "data: {color: grey}")
	e.A.WaitFor("cm/one")
	e.B.WaitField("cm/one", ".data.color", "green")
	h.settle()

	e.Restart()
	h.expect(map[string]int{"one@a": 1, "one@b": 1, "two@a": 1, "two@b": 1})
	e.ExpectWrites(0)
	if lines := e.Controller.LogLines("parent does not exist"); len(lines) > 0 {
		t.Errorf("children were taken for parentless: %v", lines)
	}

	e.Delete(one)
	e.WaitGone(one)
	if e.A.Exists("cm/one") || e.B.Exists("cm/one") {
		t.Error("the parent went before its children")
	}
}

func TestHookStatusNeverCausesALoop(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 2, Proxy: true})
	const narrow = `{type: object, properties: {pages: {type: integer}, observedGeneration: {type: integer}}}`
	hookCRD{plural: "plains", kind: "Plain", noSubresource: true}.install(e.Host)
	hookCRD{plural: "pruneds", kind: "Pruned", status: narrow}.install(e.Host)
	hookCRD{plural: "boths", kind: "Both", status: narrow, noSubresource: true}.install(e.Host)
	hookCRD{plural: "clocks", kind: "Clock"}.install(e.Host)
	hookCRD{plural: "echoes", kind: "Echo"}.install(e.Host)
	h := startHook(t, e, func(c hookCall) any {
		reply := siteReply(c)
		if child := c.Children["ConfigMap.v1"]["echo"]; child != nil {
			reply["children"] = []any{child}
		}
		if c.Parent.GetKind() == "Clock" {
			reply["status"] = hookJSON{"pages": len(c.Children["ConfigMap.v1"]), "at": time.Now().Format(time.RFC3339Nano)}
		}
		return reply
	})
	refs := map[string]string{}
	for plural, kind := range map[string]string{"plains": "Plain", "pruneds": "Pruned", "boths": "Both", "clocks": "Clock", "echoes": "Echo"} {
		h.control(plural, "childResources: [{apiVersion: v1, resource: configmaps, updateStrategy: {method: Recreate}}]")
		refs[kind] = applyHookParent(e, kind, plural, strings.ToLower(kind), "{color: red}")
	}
	observed := func() {
		for _, ref := range refs {
			e.WaitField(ref, ".status.pages", "2")
			e.Eventually(func() error {
				if seen, generation := e.Field(ref, ".status.observedGeneration"), e.Field(ref, ".metadata.generation"); seen != generation {
					return fmt.Errorf("%s has observed %s of generation %s", ref, seen, generation)
				}
				return nil
			})
		}
	}
	observed()
	h.quiet()
	if calls := e.Controller.Metric("hanse_hook_requests_total", "cause=parent"); calls > 0 {
		t.Errorf("%v calls took Hanse's own writes for changes of a parent", calls)
	}

	e.Patch(refs["Both"], "spec: {color: blue}")
	e.B.WaitField("cm/both", ".data.color", "blue")
	observed()
	e.Delete(refs["Clock"]) // its status is new with every call
	e.WaitGone(refs["Clock"])
	h.settle()

	e.Restart()
	h.await(8)
	for _, c := range h.seen() {
		if status, _ := c.Parent.Object["status"].(hookJSON); status["home"] != c.Cluster.Name {
			t.Errorf("for %s, %s was given the status %v, which is not that member's own", c.Cluster.Name, c.Parent.GetName(), status)
		}
	}
	h.expect(map[string]int{"plain@a": 1, "plain@b": 1, "pruned@a": 1, "pruned@b": 1, "both@a": 1, "both@b": 1, "echo@a": 1, "echo@b": 1})
	e.ExpectWrites(0)
}

func TestHookResyncsAsAsked(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, Proxy: true})
	hookCRD{}.install(e.Host)
	h := startHook(t, e, siteHook)
	h.control("sites", "")
	one := applySite(e, "one", "{color: red}")
	e.WaitField(one, ".status.home", "a")
	e.WaitField(one, ".status.pages", "1")
	e.Expect(one, ".status.members", "")
	h.settle()

	h.set(func(c hookCall) any {
		reply := siteReply(c)
		if len(h.seen()) <= 2 {
			reply["resyncAfterSeconds"] = 0.3
		}
		return reply
	})
	e.Patch(one, "metadata: {labels: {poke: once}}")
	h.expect(map[string]int{"one@a": 3})

	h.set(siteHook)
	start := time.Now()
	e.Patch("fc/sites", "spec: {resyncPeriodSeconds: 1}")
	h.await(4)
	if calls, most := len(h.seen()), 1+int(time.Since(start)/time.Second); calls > most {
		t.Errorf("%d calls, and the period allows %d", calls, most)
	}
	if got := e.Controller.Metric("hanse_hook_requests_total", "cause=resync"); got < 4 {
		t.Errorf("%v calls are counted as resyncs, want at least 4", got)
	}
	e.A.ExpectWrites(0)
	e.Patch("fc/sites", "spec: {resyncPeriodSeconds: null}")
	e.WaitReady("fc/sites")
	h.quiet()

	// A hook that keeps changing its own input is slowed down.
	h.set(func(hookCall) any {
		return hookJSON{"children": []any{hookConfigMap("one", hookJSON{"at": time.Now().String()})}}
	})
	start = time.Now()
	e.Patch(one, "metadata: {labels: {poke: twice}}")
	h.await(14)
	if pauses := 3500 * time.Millisecond; time.Since(start) < pauses {
		t.Errorf("14 calls came without pauses of %s in all", pauses)
	}
}

// restingHookParents shows that settled parents make no call, and that a restart makes one for each parent and member.
func restingHookParents(t *testing.T, parents int, rest time.Duration) {
	e := harness.Start(t, harness.Needs{Members: 3, Proxy: true, Flags: []string{"--watch-timeout=2s", "--probe-interval=1s"}})
	hookCRD{}.install(e.Host)
	h := startHook(t, e, siteHook)
	h.control("sites", "")
	var refs []string
	once := map[string]int{}
	for i := range parents {
		name := fmt.Sprint("site-", i)
		refs = append(refs, applySite(e, name, "{color: red}"))
		once[name+"@a"], once[name+"@b"], once[name+"@c"] = 1, 1, 1
	}
	for _, ref := range refs {
		e.WaitField(ref, ".status.pages", "3")
	}
	h.settle()
	e.Consistently(rest, func() error {
		if calls := len(h.seen()); calls > 0 {
			return fmt.Errorf("%d calls at rest", calls)
		}
		return nil
	})
	e.Restart()
	h.expect(once)
	e.ExpectWrites(0)
}

func TestHookParentsRest(t *testing.T) { restingHookParents(t, 5, 4*time.Second) }
