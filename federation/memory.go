package federation

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// The garbage between two collections may be as large as the live heap up to roomyHeap, and beyond that leastRoom percent of it.
const roomyHeap, leastRoom = 64 << 20, 40

// tendMemory keeps garbage from doubling a large heap, and hands it back to the system once a spell of work has stopped.
// It leaves the collector's pace alone if GOGC is set.
func tendMemory(ctx context.Context) error {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	var returned, before uint64
	for tick, room := time.Tick(500*time.Millisecond), 100; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		metrics.Read(samples)
		allocated, live := samples[0].Value.Uint64(), samples[1].Value.Uint64()
		if due := max(leastRoom, int(100*roomyHeap/max(live, roomyHeap))); due != room && os.Getenv("GOGC") == "" {
			room = due
			debug.SetGCPercent(room)
		}
		// Both bounds follow the heap, so the collections that this adds are few beside those of the runtime.
		if allocated-returned > 2*live && allocated-before < live/100 {
			debug.FreeOSMemory()
			returned = allocated
		}
		before = allocated
	}
}
