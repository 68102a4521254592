//go:build scale

package e2e

import (
	"testing"
	"time"
)

func TestScaleHookParentsRestForAMinute(t *testing.T) { restingHookParents(t, 100, time.Minute) }
