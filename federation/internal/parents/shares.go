package parents

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/federation/internal/index"
	"hanse.dev/hanse/federation/internal/replicas"
	"hanse.dev/hanse/federation/internal/rollout"
	"hanse.dev/hanse/federation/internal/token"
	"hanse.dev/hanse/propagate"
)

const waitHandover = "handover"

// compileReplicas prepares spec.replicas for a new template.
func (r *round) compileReplicas() {
	c := &r.compiled
	if c.weights, c.scaler = nil, nil; r.spec.Replicas == nil || c.problem != nil {
		return
	}
	var err error
	if c.weights, err = replicas.Compile(r.spec.Replicas); err == nil {
		c.scaler, err = c.template.Scaler(r.spec.Replicas.Target)
	}
	c.problem = renderProblem(v1alpha1.ReasonInvalidSpec, err)
}

// divide gives each row its share of the replicas. While that cannot be done, the stored shares stand.
func (r *round) divide() {
	if r.spec.Replicas == nil || r.problem != nil {
		return
	}
	// A first division among the members that happen to have answered would have to be undone.
	sharing := slices.ContainsFunc(r.rows, func(row row) bool { return row.share != nil && row.Leaving == nil })
	if r.open != nil && r.open.Decision.Provisional && !sharing {
		r.undivided = &problem{v1alpha1.StatePending, v1alpha1.ReasonPlacementUnknown, "waiting to learn which members share the replicas", true}
		return
	}
	members, countAt := make([]replicas.Member, len(r.rows)), ""
	for i := range r.rows {
		members[i] = r.sharer(&r.rows[i])
		countAt = cmp.Or(countAt, r.replicasPath(&r.rows[i]))
	}
	total, err := r.total(cmp.Or(countAt, propagate.ReplicasPath))
	if err == nil {
		err = replicas.Step(index.Key(r.ref), total, members, false)
	}
	if err != nil {
		r.undivided = failed(v1alpha1.ReasonReplicasImpossible, "replicas: %v", err)
		return
	}
	if token.Approved(r.object.GetAnnotations(), r.handoverToken()) {
		_ = replicas.Step(index.Key(r.ref), total, members, true) // it has just succeeded
	}
	for i := range r.rows {
		members[i].Share.Path = r.replicasPath(&r.rows[i])
		if old := r.rows[i].share; members[i].Share.Surplus > 0 {
			members[i].Share.Since = cmp.Or(cmp.Or(old, &v1alpha1.Share{}).Since, new(metav1.NewTime(r.now.Truncate(time.Second))))
		}
		r.rows[i].share = members[i].Share
	}
}

func (r *round) total(path string) (int32, error) {
	if total := r.spec.Replicas.Total; total != nil {
		return *total, nil
	}
	return r.compiled.scaler.Count(path, replicas.MaxTotal)
}

func (r *round) sharer(row *row) replicas.Member {
	m := replicas.Member{Claim: r.compiled.weights.Claim(row.labelled()), Share: row.share}
	switch {
	case row.Leaving != nil && !row.Leaving.Released && r.spec.Placement.Pick == nil: // a pick has a replacement at once
		m.Role = replicas.Lingering
	case row.Leaving != nil:
		m.Role = replicas.Leaving
	case failedOver(row.failover):
		m.Role = replicas.Dead
	}
	if result := r.verdictOf(row); result != nil && result.State == v1alpha1.StateReady {
		m.Proven = min(result.Scale.Ready, running(row.share))
	}
	return m
}

// verdictOf returns the member's verdict on the last target that it was given, or nil.
func (r *round) verdictOf(row *row) *propagate.Result {
	if l := r.links[row.Member]; l != nil {
		if result := r.result(l); result != nil && !result.Provisional {
			return result
		}
	}
	return nil
}

// replicasPath returns where the member keeps the count, or "" for the usual place, which is also the first guess.
func (r *round) replicasPath(row *row) (path string) {
	if row.share != nil {
		path = row.share.Path
	}
	if result := r.verdictOf(row); result != nil {
		path = cmp.Or(result.Scale.Path, path)
	}
	if path == propagate.ReplicasPath {
		return ""
	}
	return path
}

// running is how many replicas a member is told to run.
func running(share *v1alpha1.Share) int32 {
	if share == nil {
		return 0
	}
	return share.Desired + share.Surplus
}

// scale puts a row's share into its children.
func (r *round) scale(row *row, c *content, children []*propagate.Child) ([]*propagate.Child, error) {
	if c.scaler == nil {
		return children, nil
	}
	return c.scaler.Scale(row.Member, children, cmp.Or(r.replicasPath(row), propagate.ReplicasPath), running(row.share))
}

// handsOver reports whether a member that may be left still runs what its replacement is not ready to take over.
func (r *round) handsOver(row *row) bool {
	return !r.deleting() && row.Leaving != nil && row.Leaving.Released && (running(row.share) > 0 || row.replaced())
}

// handoverToken names the move that the rows' shares describe.
func (r *round) handoverToken() string {
	subject := []string{string(r.uid), fmt.Sprint(r.object.GetGeneration())}
	for i := range r.rows {
		if row := &r.rows[i]; row.share != nil && row.share.Surplus > 0 {
			subject = append(subject, row.Member, fmt.Sprint(row.share.Desired, row.share.Surplus, cmp.Or(row.share.Since, &metav1.Time{}).Unix()))
		} else if row.replaced() {
			subject = append(subject, row.Member, fmt.Sprint(row.Leaving.Since.Unix()))
		}
	}
	return token.New(waitHandover, subject...)
}

// receivers names the members that a surplus waits for.
func (r *round) receivers() (names []string) {
	for i := range r.rows {
		if row := &r.rows[i]; row.share != nil && row.share.Receiving {
			names = append(names, row.Member)
		}
	}
	return names
}

// wordShare adds a row's share to its status, with the latest count of ready replicas.
func (r *round) wordShare(s *v1alpha1.MemberStatus, row *row, result *propagate.Result, m *merged) {
	if s.Replicas = nil; row.share == nil {
		return
	}
	s.Replicas = new(*row.share)
	if result != nil && !result.Provisional && (row.target.Intent == propagate.Apply || result.State == v1alpha1.StateUnreachable) {
		s.Replicas.Ready = result.Scale.Ready
	}
	if m.Replicas == nil {
		m.Replicas = &v1alpha1.ReplicasStatus{}
		if m.receivers = r.receivers(); len(m.receivers) > 0 {
			m.offer(v1alpha1.Approval{Token: r.handoverToken(), Message: "scale the givers down although the receivers are not ready"})
		}
	}
	m.Replicas.Desired += s.Replicas.Desired
	m.Replicas.Ready += int64(s.Replicas.Ready)

	switch {
	case s.State == v1alpha1.StateUnreachable:
	case r.handsOver(row) && len(m.receivers) == 0:
		s.State, s.Reason, s.Message = v1alpha1.StateRemoving, v1alpha1.ReasonHandingOver, "the children stay until their replicas can be divided"
	case r.handsOver(row):
		s.State, s.Reason = v1alpha1.StateRemoving, v1alpha1.ReasonHandingOver
		s.Message = "the children stay until their replicas are ready in " + rollout.Some(m.receivers) + "; hanse approve ends the wait"
	}
}

// sameShare reports whether two shares hold the same decision.
func sameShare(a, b *v1alpha1.Share) bool {
	return a == b || a != nil && b != nil && a.Desired == b.Desired && a.Surplus == b.Surplus && a.Path == b.Path && (b.Receiving || !a.Receiving)
}
