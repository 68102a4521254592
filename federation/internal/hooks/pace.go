package hooks

import (
	"cmp"
	"time"

	"hanse.dev/hanse/federation/internal/pacing"
)

// longestWait bounds the wait for a first member to finish, however long the queues are.
const longestWait = time.Minute

// outlook is how far a parent's links have come.
type outlook struct {
	// awaiting is set if more is about to come back, and busy if that waits in a queue that moves.
	awaiting, busy bool
	// ripe is set if some member has finished. Until then, a status holds only answers that the hook gave before it saw its
	// new children, and the next calls will replace them.
	ripe bool
}

// pace spaces the writes to one parent, so that a change costs one status.
type pace struct {
	pacing.Status
	// Since ripe the parent has been worth a write, and since calm nothing has been busy.
	ripe, calm time.Time
}

func (p *pace) caughtUp() { *p = pace{Status: pacing.Status{Written: p.Written}} }

// gather returns how long a parent that is out of date should yet wait for its links.
func (p *pace) gather(o outlook, now time.Time) (wait time.Duration) {
	age := p.Age(now)
	if o.ripe && p.ripe.IsZero() {
		p.ripe, p.calm = now, now
	}
	// A queue that stands still for a moment must not set off the writes of all that wait in it.
	if p.calm = cmp.Or(p.calm, now); o.busy {
		p.calm = time.Time{}
	}
	calmFor := now.Sub(cmp.Or(p.calm, now))

	switch {
	case p.ripe.IsZero():
		wait = min(pacing.YieldFor-calmFor, longestWait-age)
	case now.Sub(p.ripe) >= pacing.YieldFor:
	case o.awaiting:
		wait = pacing.GatherFor - calmFor
	}
	return wait
}
