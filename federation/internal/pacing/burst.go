package pacing

import (
	"sync"
	"time"
)

// Burst tells whether changes are pouring in. The host is then the bottleneck, and statuses wait so that children go out first.
type Burst struct {
	mu sync.Mutex
	// last is a ring of the latest changes, whose oldest is at next.
	last [20]time.Time
	next int
}

// Note counts a change that has been handed to the members.
func (b *Burst) Note(now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.last[b.next], b.next = now, (b.next+1)%len(b.last)
}

// Active reports whether the last half second has had 20 changes.
func (b *Burst) Active(now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return now.Sub(b.last[b.next]) < 500*time.Millisecond
}
