package rounds

import (
	"slices"
	"time"

	"hanse.dev/hanse/federation/internal/leaving"
	"hanse.dev/hanse/federation/internal/roster"
	"hanse.dev/hanse/propagate"
)

// Settled reports whether every member's caches have come up or missed their deadline. Until then, children may be hidden.
func Settled(members *roster.Roster) bool {
	return !slices.ContainsFunc(members.Members(), func(m *roster.Member) bool { return !m.Settled() })
}

// Release shows a parent's advanced rows to the brake, releases the removals that are due, and queues the parent for the next.
// It fills in p.Member, and reports whether some member's brake has no verdict yet.
func (q Queue) Release(brake *leaving.Brake, parent propagate.Ref, rows []leaving.Row, p leaving.Parent, now time.Time) (undecided bool) {
	brake.Count(parent, rows)
	p.Member = func(name string) leaving.Verdict { return brake.Verdict(parent, name) }
	next, undecided := leaving.Step(rows, p, now)
	if undecided {
		q.Enqueue(parent, Routine, next) // behind the parents that the brake is waiting for
	} else if next > 0 {
		q.Enqueue(parent, Urgent, next)
	}
	return undecided
}
