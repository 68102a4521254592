package federation

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"testing"
	"time"
)

func TestTheCollectorsPaceFollowsTheHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { _ = paceCollector(ctx) })

	for _, c := range []struct{ heap, percent uint64 }{{0, mostPercent}, {40 << 20, 100}, {200 << 20, leastPercent}, {0, mostPercent}} {
		held, pace := make([]byte, c.heap), []metrics.Sample{{Name: "/gc/gogc:percent"}}
		deadline := time.Now().Add(time.Minute)
		for metrics.Read(pace); pace[0].Value.Uint64() != c.percent; metrics.Read(pace) {
			if runtime.GC(); time.Now().After(deadline) {
				t.Fatalf("with %d bytes held the pace is %d%%, want %d%%", c.heap, pace[0].Value.Uint64(), c.percent)
			}
		}
		runtime.KeepAlive(held)
	}
}
