package pacing

import (
	"sync/atomic"
	"time"
)

// lull is the pause after a change that shows that no other is on its heels.
const lull = 50 * time.Millisecond

// Burst tells whether changes follow each other closely. Statuses then leave the host to the next change, for up to GatherFor.
type Burst struct {
	last atomic.Pointer[time.Time]
}

// Note counts a change that has been handed to the members.
func (b *Burst) Note(now time.Time) { b.last.Store(&now) }

// Wait returns how long a status should yet wait that has been out of date since dirty.
func (b *Burst) Wait(now, dirty time.Time) time.Duration {
	switch last, age := b.last.Load(), now.Sub(dirty); {
	case last == nil || now.Sub(*last) >= lull:
		return 0
	case age < lull: // the change may be its own
		return lull - age
	default:
		return max(GatherFor-age, 0)
	}
}
