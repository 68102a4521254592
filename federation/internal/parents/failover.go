package parents

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/federation/internal/placement"
	"hanse.dev/hanse/federation/internal/rounds"
	"hanse.dev/hanse/federation/internal/token"
)

// failsOver reports whether the spec asks for failover, and has something that it could move.
func (r *round) failsOver() bool {
	return r.spec.Placement.Failover != nil && (r.spec.Placement.Pick != nil || r.spec.Replicas != nil)
}

// watchHealth moves on the failover timers of the members that hold the parent.
func (r *round) watchHealth(current map[string]standing) map[string]*v1alpha1.FailoverStatus {
	if !r.failsOver() {
		return nil
	}
	timers := map[string]*v1alpha1.FailoverStatus{}
	for name, s := range current {
		switch {
		case s.old == nil:
		case r.problem != nil || r.deleting() || r.spec.Suspend: // no replacement would be written
			timers[name] = s.old.Failover
		case s.Standing == placement.Placed:
			health, outlook := r.roster.Index.Health(name)
			after := r.spec.Placement.Failover.After.Duration.Duration
			var wait time.Duration
			if timers[name], wait = placement.StepFailover(s.old.Failover, health, outlook, after, r.now); wait > 0 {
				r.again(rounds.Urgent, wait)
			}
		case failedOver(s.old.Failover):
			timers[name] = &v1alpha1.FailoverStatus{Active: true}
		}
	}
	return timers
}

func failedOver(s *v1alpha1.FailoverStatus) bool { return s != nil && s.Active }

// replaced reports whether a row is that of a pick that has failed over, and whose children still wait for the replacement.
func (row *row) replaced() bool { return row.Leaving != nil && failedOver(row.failover) }

// relieve ends the wait of the picks that have failed over, once the members that are placed are all ready.
// With replicas, it is their surplus that waits.
func (r *round) relieve() {
	if r.problem != nil || !slices.ContainsFunc(r.rows, func(row row) bool { return row.replaced() }) {
		return
	}
	ready := token.Approved(r.object.GetAnnotations(), r.handoverToken()) || !slices.ContainsFunc(r.rows, func(row row) bool {
		result := r.verdictOf(&row)
		return row.Leaving == nil && (result == nil || result.State != v1alpha1.StateReady)
	})
	for i := range r.rows {
		if row := &r.rows[i]; row.replaced() && (row.share == nil && ready || row.share != nil && running(row.share) == 0) {
			row.failover = nil
		}
	}
}

// wordFailover adds a row's timer to its status. Fresh is false for a stored row, which has its words already.
func (r *round) wordFailover(s *v1alpha1.MemberStatus, row *row, fresh bool, m *merged) {
	if s.Failover = row.failover; !r.failsOver() || r.deleting() {
		return
	}
	if row.replaced() && row.share == nil {
		m.offer(v1alpha1.Approval{Token: r.handoverToken(), Message: "remove the children of the failed member although its replacement is not ready"})
		if s.State != v1alpha1.StateUnreachable && r.handsOver(row) {
			s.State, s.Reason = v1alpha1.StateRemoving, v1alpha1.ReasonHandingOver
			s.Message = "it has failed over, and the children stay until the placed members are ready; hanse approve ends the wait"
		}
	}
	due := func() string {
		return row.failover.Since.Add(r.spec.Placement.Failover.After.Duration.Duration).UTC().Format(time.RFC3339)
	}
	timed := row.failover != nil && row.failover.Since != nil
	if timed && row.failover.Active && row.share != nil && m.returning == "" {
		m.returning = row.Member + " is back, and takes replicas again at " + due()
	}
	if !fresh || s.State != v1alpha1.StateUnreachable {
		return
	}
	switch health, outlook := r.roster.Index.Health(row.Member); {
	case row.Decision.Stranded:
		s.Message += "; it would fail over, but no other member can take its place"
	case failedOver(row.failover):
		s.Message += "; it has failed over"
	case timed:
		s.Message += "; it fails over at " + due()
	case row.Leaving == nil && health == placement.Dead && outlook != placement.Clear:
		s.Message += "; failover has stopped, since most members look dead"
	}
}

// announceFailover records as an event that a member has failed over, or is trusted again.
func (r *round) announceFailover(old, cur v1alpha1.MemberStatus) {
	switch was, is := failedOver(old.Failover), failedOver(cur.Failover); {
	case is && !was:
		r.options.Recorder.Eventf(r.object, nil, corev1.EventTypeWarning, "FailedOver", "Failover",
			"%s has been dead for placement.failover.after, so what it ran moves to other members", cur.Name)
	case was && !is && cur.Leaving == nil && r.failsOver():
		r.options.Recorder.Eventf(r.object, nil, corev1.EventTypeNormal, "FailedBack", "Failover",
			"%s has been alive for placement.failover.after, and takes its share again", cur.Name)
	}
}
