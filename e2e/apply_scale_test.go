//go:build scale

package e2e

import (
	"testing"

	"hanse.dev/hanse/e2e/internal/harness"
)

func TestScaleUnrelatedObjectsSendNothing(t *testing.T) {
	unrelatedObjectsSendNothing(t, harness.Needs{Private: 1, Proxy: true}, 20_000)
}
