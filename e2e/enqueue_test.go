package e2e

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/e2e/internal/harness"
	"hanse.dev/hanse/e2e/internal/proxy"
)

func TestEventsWakeOnlyAffectedParents(t *testing.T) { checkAffectedOnly(t, 30, 10) }

// checkAffectedOnly puts parents on a and b, in groups of ten. Each group has an override for members with its label, and a further child
// for each node with its label.
func checkAffectedOnly(t *testing.T, parents, nodes int) {
	// At scale the test outlasts the default watch, whose renewal would count as work.
	e := harness.Start(t, harness.Needs{Members: 2, Proxy: true, Flags: []string{"--probe-interval=1s", "--watch-timeout=1h"}})
	names := make([]string, nodes)
	for i := range names {
		names[i] = fmt.Sprint(i)
	}
	addGPUNodes(t, e, e.A, names...)
	for i := range parents {
		e.Apply(`{apiVersion: hanse.dev/v1alpha1, kind: FederatedResource, metadata: {name: p%[1]d}, spec: {
  placement: {clusterSelector: {}, removalDelay: 0s, nodes: {min: 0, selector: {matchLabels: {$NS.example.com/gpu: g%[2]d}}}},
  overrides: [{clusterSelector: {matchLabels: {group: g%[2]d}}, target: {name: p%[1]d}, merge: {data: {k: chosen}}}],
  manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: p%[1]d}}, {apiVersion: v1, kind: ConfigMap, metadata: {name: p%[1]d-$(hanse.node)}}]}}`,
			i, i/10)
	}
	each := func(from, to int, do func(name string)) {
		for i := from; i < to; i++ {
			do(fmt.Sprint("p", i))
		}
	}
	each(0, parents, func(name string) { e.WaitReady("fr/" + name) })

	// expect checks what an event has cost. Events from one watch arrive in order, so the last step of each shows that all have been seen.
	expect := func(what string, byMember, byNode, writes int, event func()) {
		t.Helper()
		e.Settle()
		e.ResetRequests()
		woken := func(cause string) int { return int(e.Controller.Metric("hanse_enqueues_total", "cause="+cause)) }
		before := [...]int{woken("member"), woken("node"), woken("parent"), woken("resync")}
		event()
		e.Settle()
		got := [...]int{woken("member") - before[0], woken("node") - before[1], woken("parent") - before[2], woken("resync") - before[3]}
		if want := [...]int{byMember, byNode, 0, 0}; got != want {
			t.Errorf("%s: woken by member, node, parent and resync: %v, want %v", what, got, want)
		}
		e.A.ExpectWrites(writes)
		if got := e.B.Proxy().Requests(proxy.Resource("configmaps")); len(got) > 0 {
			t.Errorf("%s: b got %v", what, got)
		}
	}
	expect("heartbeats, unread labels, and a node label", 0, 10, 10, func() {
		for _, name := range names {
			e.A.Patch("node/$NS-"+name+"/status", "status: {conditions: [{type: Ready, status: 'True', lastHeartbeatTime: %q}]}",
				time.Now().UTC().Format(time.RFC3339))
		}
		e.A.Patch("node/$NS-1", "metadata: {labels: {$NS.example.com/unread: x}}")
		e.A.Patch("node/$NS-2", "metadata: {labels: {$NS.example.com/gpu: unselected}}")
		e.A.Patch("node/$NS-0", "metadata: {labels: {$NS.example.com/gpu: g1}}")
		each(10, 20, func(name string) { e.A.WaitFor("cm/" + name + "-$NS-0") })
	})
	expect("a node that one group loses and another gains", 0, 20, 20, func() {
		e.A.Patch("node/$NS-0", "metadata: {labels: {$NS.example.com/gpu: g2}}")
		each(10, 20, func(name string) { e.A.WaitGone("cm/" + name + "-$NS-0") })
		each(20, 30, func(name string) { e.A.WaitFor("cm/" + name + "-$NS-0") })
	})
	expect("a node's deletion", 0, 10, 10, func() {
		e.A.Delete("node/$NS-0")
		each(20, 30, func(name string) { e.A.WaitGone("cm/" + name + "-$NS-0") })
	})
	expect("unread labels, and a member label", 10, 0, 10, func() {
		e.Patch("member/a", "metadata: {labels: {unread: x, group: unselected}, annotations: {unread: x}}")
		e.WaitReady("member/a")
		e.Settle()
		e.Patch("member/a", "metadata: {labels: {group: g0}}")
		each(0, 10, func(name string) { e.A.WaitField("cm/"+name, ".data.k", "chosen") })
	})

	t.Log("a member that reconnects causes no work in another")
	e.ResetRequests()
	e.A.Proxy().Down()
	e.WaitCondition("member/a", v1alpha1.ConditionReady, metav1.ConditionFalse, "")
	e.WaitRow("fr/p0", "a", v1alpha1.StateUnreachable, "")
	e.Must(e.A.Proxy().Up())
	e.WaitReady("member/a")
	e.Settle()
	each(0, parents, func(name string) { e.WaitReady("fr/" + name) })
	e.Settle()
	e.A.ExpectWrites(0)
	if got := e.B.Proxy().Requests(proxy.Resource("configmaps", "nodes")); len(got) > 0 {
		t.Errorf("b got %v", got)
	}
}
