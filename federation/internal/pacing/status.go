package pacing

import (
	"cmp"
	"time"

	"hanse.dev/hanse/propagate"
)

// Host is what all parents' statuses give way to.
type Host struct {
	Burst Burst
	Crowd Crowd
}

// Status paces the writes of one parent's status.
type Status struct {
	// Written is when it was last written.
	Written time.Time
	dirty   time.Time
	hasTurn bool
}

// News describes a status that is due.
type News struct {
	Parent propagate.Ref
	// Wait is how long the parent's own members give it reason to wait.
	Wait time.Duration
	// AfterCrowd is set for a first status that holds no bad news. It is called when a Crowd that the status waits for has gone.
	AfterCrowd func()
	// OfEdit is set for the status of an edit, which takes no turn: there are no more of those than of edits.
	OfEdit bool
}

// Age notes that the status is out of date, and returns for how long it has been.
func (s *Status) Age(now time.Time) time.Duration {
	s.dirty = cmp.Or(s.dirty, now)
	return now.Sub(s.dirty)
}

// CaughtUp notes that the host has the status.
func (s *Status) CaughtUp() { *s = Status{Written: s.Written} }

// Wait returns how long to wait before asking again. Zero says to write now.
func (s *Status) Wait(h *Host, n News, now time.Time) time.Duration {
	if left := CrowdFor - s.Age(now); n.AfterCrowd != nil && left > 0 && h.Crowd.Wait(n.Parent, n.AfterCrowd) {
		return left
	}
	if wait := max(n.Wait, Spacing-now.Sub(s.Written), h.Burst.Wait(now, s.dirty)); wait > 0 {
		return wait
	}
	if n.OfEdit || s.hasTurn {
		s.hasTurn = false
		return 0
	}
	wait, granted := h.Burst.Turn(now)
	s.hasTurn = granted && wait > 0
	return wait
}
