//go:build scale

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/e2e/internal/harness"
)

func TestScaleBadHookRepliesUnderAMemoryCap(t *testing.T) { badHookReplies(t, 31, 1000) }

// Each child is within its limit, and together they would take 600 MB.
func TestScaleVariablesTimesNodesUnderAMemoryCap(t *testing.T) {
	e := harness.Start(t, harness.Needs{Private: 1})
	capMemory(t, e, 350)
	for i := range 200 {
		e.A.Apply("{apiVersion: v1, kind: Node, metadata: {name: n%d}}", i)
	}
	child := cmText(`"n-$(hanse.node)"`, strings.Repeat(annotateLong(e), 15))
	const parents = 2
	for i := range parents {
		putParent(e, fmt.Sprint("fr/wide-", i), "placement: {clusters: [a], nodes: {tolerations: [{operator: Exists}]}}", child)
		e.WaitRow(fmt.Sprint("fr/wide-", i), "a", v1alpha1.StateFailed, v1alpha1.ReasonLimitExceeded, "limit is 67108864", "match fewer nodes")
	}
	awaitCanary(e, onA)
}
