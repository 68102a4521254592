package e2e

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/e2e/internal/harness"
)

func TestTailoringFollowsTheMember(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 2, Proxy: true})
	e.Register(e.A, "region=eu")
	e.Register(e.B, "region=us")
	applyTailoredSample(e, "tailoring.yaml")
	const shape = "{.spec.replicas} {.spec.template.spec.containers[0].env[?(@.name==\"SITE\")].value} " +
		"{.spec.template.spec.containers[0].env[?(@.name==\"LOG_LEVEL\")].value}"
	fields := strings.Trim(shape, "{}")
	e.A.WaitField("deploy/storefront", fields, "1 a in eu warn")
	e.B.WaitField("deploy/storefront", fields, "3 b in us info")
	e.Settle()
	e.ResetRequests()
	e.Register(e.B, "region=eu")
	e.B.WaitField("deploy/storefront", fields, "1 b in eu warn")
	e.Settle()
	e.A.ExpectWrites(0)
	e.B.ExpectWrites(1)

	const hostile = "\", \"x\": {y: [z]}\n$(hanse.cluster) \\u0041"
	e.Patch("member/a", "metadata: {annotations: {note: %q}}", hostile)
	placeParent(e, "note", "clusters: [a]", "overrides: [{merge: {data: {k: $(hanse.cluster.annotation.note), j: $$(hanse.cluster)}}}]")
	e.A.WaitField("cm/note", ".data.k", hostile)
	e.A.Expect("cm/note", ".data.j", "$(hanse.cluster)")
	e.Patch("member/a", "metadata: {annotations: {note: '12'}}")
	e.A.WaitField("cm/note", ".data.k", "12")
}

func TestTailoringFaultsDeleteNothing(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 2, Proxy: true})
	e.Register(e.A, "zone=z1")
	const all = "clusterSelector: {}, removalDelay: 0s"
	placeParent(e, "shop", all)
	e.WaitReady("fr/shop")
	e.Settle()
	e.ResetRequests()
	stalled := func(reason string, inMessage ...string) {
		t.Helper()
		e.WaitCondition("fr/shop", v1alpha1.ConditionStalled, metav1.ConditionTrue, reason, inMessage...)
	}

	placeParent(e, "shop", "removalDelay: 0s, clusterSelector: {matchExpressions: [{key: zone, operator: In}]}")
	stalled(v1alpha1.ReasonInvalidSpec, "placement.clusterSelector.matchExpressions[0]")
	placeParent(e, "shop", all, "overrides: [{clusterSelector: {matchLabels: {'a b': c}}, merge: {data: {k: w}}}]")
	stalled(v1alpha1.ReasonInvalidSpec, "overrides[0].clusterSelector")
	placeParent(e, "shop", all, "overrides: [{patch: [{op: add, path: /data/k}]}]")
	stalled(v1alpha1.ReasonInvalidSpec, "overrides[0].patch[0]")
	placeParent(e, "shop", all, "overrides: [{merge: {a: "+strings.Repeat("[", 200)+strings.Repeat("]", 200)+"}}]")
	stalled(v1alpha1.ReasonLimitExceeded, "201 levels", "200")

	placeParent(e, "shop", all, "overrides: [{clusters: [b], patch: [{op: replace, path: /data/absent, value: hunter2}]}]")
	if row := e.WaitRow("fr/shop", "b", v1alpha1.StateFailed, v1alpha1.ReasonRenderFailed, "overrides[0].patch[0]"); strings.Contains(row.Message, "hunter2") {
		t.Errorf("the message quotes the patch: %s", row.Message)
	}
	e.WaitRow("fr/shop", "a", v1alpha1.StateReady, "")
	placeParent(e, "shop", all, "overrides: [{clusters: [b], merge: {metadata: {name: other}}}]")
	e.WaitRow("fr/shop", "b", v1alpha1.StateFailed, v1alpha1.ReasonRenderFailed, "overrides[0]", "cannot change")
	placeParent(e, "shop", all, "overrides: [{clusters: [b], patch: [{op: add, value: 1, path: "+strings.Repeat("/a", 201)+"}]}]")
	e.WaitRow("fr/shop", "b", v1alpha1.StateFailed, v1alpha1.ReasonLimitExceeded, "201 levels")
	e.Settle()
	e.A.ExpectWrites(0)

	e.Patch("fr/shop", "spec: {overrides: null, manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: $(hanse.cluster.label.zone)}}]}")
	e.WaitRow("fr/shop", "b", v1alpha1.StateFailed, v1alpha1.ReasonRenderFailed, "manifests[0]", "no label zone")
	e.A.WaitFor("cm/z1")
	e.A.WaitGone("cm/shop")
	e.Settle()
	e.B.ExpectWrites(0)
	e.Register(e.B, "zone=z2")
	e.B.WaitFor("cm/z2")
	e.WaitReady("fr/shop")

	placeParent(e, "typo", all, "overrides: [{target: {kind: Configmap}, merge: {data: {k: w}}}]")
	e.WaitCondition("fr/typo", v1alpha1.ConditionReady, metav1.ConditionTrue, "", "overrides[0].target matches no")
}
