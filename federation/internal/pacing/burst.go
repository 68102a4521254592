package pacing

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// lull is the pause after a change that shows that no other is on its heels.
	lull = 50 * time.Millisecond
	// For lively after a change, more are expected, and statuses that take turns are turnEvery apart.
	lively, turnEvery = 2 * time.Second, 25 * time.Millisecond
)

// Burst tells whether changes follow each other closely. Statuses then leave the host to the next change, for up to GatherFor.
type Burst struct {
	last atomic.Pointer[time.Time]

	mu       sync.Mutex
	nextTurn time.Time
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

// Turn spreads out the statuses that one event sets off, such as a member's loss, which would else fill the host ahead of
// users' edits. It returns how long to wait, and whether the status may then be written without asking again.
func (b *Burst) Turn(now time.Time) (wait time.Duration, granted bool) {
	if last := b.last.Load(); last == nil || now.Sub(*last) >= lively {
		return 0, true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if wait = max(b.nextTurn.Sub(now), 0); wait > time.Second { // the edits may have stopped by then
		return time.Second + rand.N(time.Second), false
	}
	b.nextTurn = now.Add(wait + turnEvery)
	return wait, true
}
