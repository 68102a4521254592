package federation

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// The garbage between two collections may be as large as the live heap. A small heap gets more room, since collecting it would else take
// a tenth of the CPU, and a large one less, since garbage leaves gaps in the heap that outlast it.
const (
	leastRoom, mostRoom       = 24 << 20, 64 << 20
	leastPercent, mostPercent = 40, 250
)

func gcPercent(live uint64) int {
	room := min(max(live, leastRoom), mostRoom)
	return min(max(int(100*room/max(live, 1)), leastPercent), mostPercent)
}

// tendMemory sets the collector's pace, and hands garbage back to the system once a spell of work has stopped.
// It leaves the pace alone if GOGC is set.
func tendMemory(ctx context.Context) error {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	var returned, before uint64
	for tick, percent := time.Tick(500*time.Millisecond), 100; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		metrics.Read(samples)
		allocated, live := samples[0].Value.Uint64(), samples[1].Value.Uint64()
		if due := gcPercent(live); due != percent && os.Getenv("GOGC") == "" {
			percent = due
			debug.SetGCPercent(percent)
		}
		// Both bounds follow the heap, so the collections that this adds are few beside those of the runtime.
		if allocated-returned > 2*live && allocated-before < live/100 {
			debug.FreeOSMemory()
			returned = allocated
		}
		before = allocated
	}
}
