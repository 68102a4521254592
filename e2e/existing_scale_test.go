//go:build scale

package e2e

import (
	"os"
	"strings"
	"testing"

	"hanse.dev/hanse/e2e/internal/harness"
)

// A part of the suite runs as make test-clusters would run it, with clusters of the fleet standing in for a user's.
func TestScaleSuiteRunsOnExistingClusters(t *testing.T) {
	e := harness.Start(t, harness.Needs{PrivateHost: true, Private: 2, Manual: true})
	clusters := []string{e.Admin().KubeconfigFile()}
	for _, m := range e.Members {
		m.StartManager()
		clusters = append(clusters, m.Admin().KubeconfigFile())
	}
	e.StartController().WaitServing()
	cmd := e.Command(os.Args[0], "-test.v", "-test.run", "^Test[A-D]")
	cmd.Env = append(cmd.Env, "HANSE_E2E_CLUSTERS="+strings.Join(clusters, ","), "HANSE_BIN="+e.HanseProgram())
	out, err := cmd.CombinedOutput()
	passed := strings.Count(string(out), "\n--- PASS")
	if err != nil || passed < 3 {
		t.Fatalf("%v:\n%s", err, out)
	}
	t.Logf("%d passed, and %d were left out", passed, strings.Count(string(out), "\n--- SKIP"))
}
