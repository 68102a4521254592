package federation

import (
	"context"
	"os"
	"runtime"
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

// paceCollector sets the pace anew after each collection, so that a heap which jumps does not keep a small one's room. It leaves
// the pace alone if GOGC is set.
func paceCollector(ctx context.Context) error {
	live, collected := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, make(chan struct{}, 1)
	for os.Getenv("GOGC") == "" {
		// An object that nothing refers to goes with the next collection. One without a pointer might share its place with others.
		runtime.AddCleanup(new(*byte), func(c chan struct{}) { c <- struct{}{} }, collected)
		select {
		case <-ctx.Done():
			return nil
		case <-collected:
		}
		metrics.Read(live)
		debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))
	}
	return nil
}

// returnMemory hands garbage back to the system once a spell of work has stopped.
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
