//go:build scale

package e2e

import (
	"testing"

	"hanse.dev/hanse/e2e/internal/harness"
)

func TestScaleMemberThatHangs(t *testing.T) { memberHangs(t, 200) }

func TestScaleMemberRegistrations(t *testing.T) { memberComesAndGoes(t, 200) }

func TestScaleMemberNoiseAndRestart(t *testing.T) {
	memberNoiseAndRestart(t, harness.Needs{Private: 1, PrivateHost: true}, 20_000, 2_000)
}
