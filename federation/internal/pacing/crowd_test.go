package pacing

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"hanse.dev/hanse/propagate"
)

func TestCrowd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Crowd
		var woken atomic.Int32
		wait := func() bool { return c.Wait(propagate.Ref{Name: "shop"}, func() { woken.Add(1) }) }
		for range crowdSize - 1 {
			c.Enter() // these never end, as if the host hung
		}
		if wait() {
			t.Fatal("too few are a crowd")
		}
		for range 10 {
			c.Enter()()
			if time.Sleep(crowdLingers / 2); !wait() || woken.Load() != 0 {
				t.Fatal("the crowd has gone while parents were still coming")
			}
		}
		if time.Sleep(crowdLingers); wait() || woken.Load() != 1 {
			t.Fatalf("after the last parent, the one that waited was woken %d times", woken.Load())
		}
	})
}
