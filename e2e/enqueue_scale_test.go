//go:build scale

package e2e

import "testing"

func TestScaleEventsWakeOnlyAffectedParents(t *testing.T) { checkAffectedOnly(t, 1000, 500) }
