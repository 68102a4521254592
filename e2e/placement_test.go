package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/e2e/internal/harness"
)

// placeParent applies a parent with one ConfigMap of the same name. more is further fields of the spec.
func placeParent(e *harness.Env, name, placement string, more ...string) {
	e.Apply(`{apiVersion: hanse.dev/v1alpha1, kind: FederatedResource, metadata: {name: %[1]s}, spec: {placement: {%s},
  manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: %[1]s}, data: {k: v}}], %[3]s}}`, name, placement, strings.Join(more, ", "))
}

func placedOn(e *harness.Env, name string) (members []string) {
	var parent v1alpha1.FederatedResource
	e.GetInto("fr/"+name, &parent)
	for _, row := range parent.Status.Members {
		if row.Leaving == nil {
			members = append(members, row.Name)
		}
	}
	return members
}

// waitPlaced waits until the parent is placed on just these members, and just they have its ConfigMap.
func waitPlaced(e *harness.Env, name string, want ...string) {
	e.Eventually(func() error {
		var have []string
		for _, m := range e.Members {
			if m.Exists("cm/" + name) {
				have = append(have, m.Name)
			}
		}
		if placed := placedOn(e, name); !slices.Equal(placed, want) || !slices.Equal(have, want) {
			return fmt.Errorf("%s is placed on %v and has children in %v, want %v", name, placed, have, want)
		}
		return nil
	})
}

func waitLeaving(e *harness.Env, name, member string) {
	e.WaitField("fr/"+name, fmt.Sprintf(".status.members[?(@.name==%q)].reason", member), v1alpha1.ReasonRemovalDelayed)
}

func applyTailoredSample(e *harness.Env, name string) {
	text, err := os.ReadFile("../config/samples/" + name)
	e.Must(err)
	e.Apply(strings.ReplaceAll(string(text), "example.com/", "$NS.example.com/"))
}

func TestPlacementByNameLabelAndTaint(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 3})
	e.Register(e.A, "env=prod")
	e.Register(e.B, "env=prod")
	const all = "clusterSelector: {}, removalDelay: 0s"
	placeParent(e, "both", "clusters: [b, c], clusterSelector: {matchLabels: {env: prod}}")
	placeParent(e, "none", "clusters: []")
	placeParent(e, "early", all)
	waitPlaced(e, "both", "b")
	waitPlaced(e, "early", "a", "b", "c")
	e.WaitCondition("fr/none", v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonNoMembers)

	e.Patch("member/c", "spec: {taints: [{key: work, effect: NoSchedule}]}")
	e.WaitReady("member/c")
	placeParent(e, "late", all)
	placeParent(e, "tolerant", "clusterSelector: {}, removalDelay: 1h, tolerations: [{operator: Exists}]")
	waitPlaced(e, "late", "a", "b")
	waitPlaced(e, "tolerant", "a", "b", "c")
	e.Settle()
	waitPlaced(e, "early", "a", "b", "c")

	e.Patch("member/c", "spec: {taints: [{key: work, effect: NoExecute}]}")
	waitPlaced(e, "early", "a", "b")
	waitPlaced(e, "tolerant", "a", "b", "c")

	e.Patch("member/c", "spec: {taints: [{key: hanse.dev/drain, effect: NoExecute}]}")
	waitPlaced(e, "tolerant", "a", "b")
	e.Patch("member/c", "spec: {taints: null}")
	waitPlaced(e, "late", "a", "b", "c")
}

func TestPlacementFollowsNamespaceLabels(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 2})
	e.Patch("member/b", "spec: {namespaceSelector: {matchLabels: {team: shop}}}")
	e.WaitReady("member/b")
	placeParent(e, "shop", "clusterSelector: {}, removalDelay: 0s")
	waitPlaced(e, "shop", "a")
	e.Patch("ns/$NS", "metadata: {labels: {team: shop}}")
	waitPlaced(e, "shop", "a", "b")
	uid := e.B.Field("cm/shop", ".metadata.uid")

	e.Patch("member/b", "spec: {namespaceSelector: {matchExpressions: [{key: team, operator: In}]}}")
	e.WaitCondition("fr/shop", v1alpha1.ConditionReady, metav1.ConditionTrue, "", "b: ", "spec.namespaceSelector.matchExpressions[0]")
	e.Settle()
	e.B.Expect("cm/shop", ".metadata.uid", uid)

	e.Patch("member/b", "spec: {namespaceSelector: {matchExpressions: null}}")
	e.WaitReady("fr/shop")
	e.Patch("ns/$NS", "metadata: {labels: {team: blog}}")
	waitPlaced(e, "shop", "a")
}

func TestPlacementRemovalDelay(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 2})
	e.Register(e.A, "env=prod")
	e.Register(e.B, "env=prod")
	const prod = "clusterSelector: {matchLabels: {env: prod}}"
	placeParent(e, "patient", prod+", removalDelay: 1h")
	placeParent(e, "hasty", prod+", removalDelay: 2s")
	waitPlaced(e, "patient", "a", "b")
	waitPlaced(e, "hasty", "a", "b")
	uid := e.B.Field("cm/patient", ".metadata.uid")

	e.Register(e.B)
	waitLeaving(e, "patient", "b")
	waitPlaced(e, "hasty", "a")
	e.Restart()
	e.Register(e.B, "env=prod")
	waitPlaced(e, "hasty", "a", "b")
	waitPlaced(e, "patient", "a", "b")
	e.B.Expect("cm/patient", ".metadata.uid", uid)

	placeParent(e, "patient", prod+", removalDelay: 1h, clusters: [a]")
	waitPlaced(e, "patient", "a")
}

func TestPlacementPickIsStable(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 3})
	e.Register(e.A, "env=prod", "region=eu")
	e.Register(e.B, "env=prod", "region=eu")
	const one = "clusterSelector: {matchLabels: {env: prod}}, removalDelay: 0s, pick: {count: 1}"
	picks := map[string]string{}
	for i := range 8 {
		placeParent(e, fmt.Sprint("p", i), one)
	}
	for i := range 8 {
		name := fmt.Sprint("p", i)
		e.WaitReady("fr/" + name)
		picks[name] = strings.Join(placedOn(e, name), ",")
		waitPlaced(e, name, picks[name])
	}

	e.Register(e.C, "env=prod", "region=us")
	e.Restart()
	applyTailoredSample(e, "placement.yaml")
	e.WaitReady("fr/reports")
	if got := placedOn(e, "reports"); len(got) != 2 || got[1] != "c" {
		t.Fatalf("the pick %v is not spread over the regions", got)
	}
	e.Settle()
	for name, member := range picks {
		waitPlaced(e, name, member)
	}
	e.Patch("fr/reports", "spec: {placement: {pick: {count: 1}}}")
	e.WaitField("fr/reports", ".status.summary.members", "1")
	waitPlaced(e, "reports", placedOn(e, "reports")...) // long before the sample's removalDelay

	gone := picks["p0"]
	e.Patch("member/"+gone, "metadata: {labels: {env: dev}}")
	for name, member := range picks {
		if member == gone {
			e.Eventually(func() error {
				if got := placedOn(e, name); len(got) != 1 || got[0] == gone {
					return fmt.Errorf("%s is on %v", name, got)
				}
				return nil
			})
			member = placedOn(e, name)[0]
		}
		waitPlaced(e, name, member)
	}
}
