package federation

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// returnMemory hands the garbage of a spell of work back to the system once the work has stopped.
// The runtime alone would keep up to twice the live heap until the next spell.
func returnMemory(ctx context.Context) error {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	var returned, before uint64
	for tick := time.Tick(500 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		metrics.Read(samples)
		allocated, live := samples[0].Value.Uint64(), samples[1].Value.Uint64()
		// Both bounds follow the heap, so the collections that this adds are few beside those of the runtime.
		if allocated-returned > 2*live && allocated-before < live/100 {
			debug.FreeOSMemory()
			returned = allocated
		}
		before = allocated
	}
}
