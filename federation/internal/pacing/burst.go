package pacing

import (
	"sync"
	"time"
)

// Burst tells whether changes follow each other closely. A status then waits for GatherFor, and leaves the host to the next change.
type Burst struct {
	mu sync.Mutex
	// last is a ring of the latest changes, whose oldest is at next.
	last [8]time.Time
	next int
}

// Note counts a change that has been handed to the members.
func (b *Burst) Note(now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.last[b.next], b.next = now, (b.next+1)%len(b.last)
}

// Active reports whether the latest changes have come at more than 20 a second.
func (b *Burst) Active(now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return now.Sub(b.last[b.next]) < time.Duration(len(b.last))*time.Second/20
}
