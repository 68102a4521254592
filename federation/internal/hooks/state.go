package hooks

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/federation/internal/leaving"
	"hanse.dev/hanse/federation/internal/pacing"
	"hanse.dev/hanse/federation/internal/placement"
	"hanse.dev/hanse/propagate"
)

// state words the rows. A member that has confirmed that the children are gone has none.
func (r *round) state() v1alpha1.HookState {
	state := v1alpha1.HookState{Placement: r.placement, Selector: r.config.selector}
	if r.paused || r.config.invalid != nil {
		state.Selector = r.stored.Selector
	}
	switch t := cmp.Or(r.trouble, r.refusal); {
	case r.braked:
		state.Reason = v1alpha1.ReasonRemovalHeld
		state.Message = "the controller's labelSelector has changed and no longer matches; undo that, or run hanse approve on the parent"
		state.Approvals = []v1alpha1.Approval{{Token: r.deselectToken(), Message: "finalize the parent, and remove its children"}}
	case t != nil && !t.provisional:
		state.Reason, state.Message = t.reason, t.message
	case t != nil || r.inherited && r.awaited().any:
		state.Reason, state.Message = r.stored.Reason, r.stored.Message
	}
	troubled := 0
	for _, row := range r.rows {
		l := r.links[row.Member]
		if l != nil && l.gone() {
			continue
		}
		m := r.word(row, l)
		if m.Message != "" {
			if troubled++; troubled > pacing.MaxMessages {
				m.Message = ""
			}
		}
		state.Members = append(state.Members, m)
		if row.Held != nil && !slices.Contains(state.Approvals, *row.Held) {
			state.Approvals = append(state.Approvals, *row.Held)
		}
	}
	if r.ending {
		state.Approvals = []v1alpha1.Approval{{Token: r.abandonToken(), Message: "let the parent go, and leave the children that have not gone"}}
	}
	r.keepAnswers(state.Members)
	return state
}

func (r *round) word(row row, l *link) v1alpha1.HookMember {
	m := v1alpha1.HookMember{Name: row.Member, Leaving: row.Leaving}
	old := cmp.Or(row.old, &m)
	if m.Jobs = old.Jobs; l != nil && l.result != nil {
		m.Jobs = l.result.Jobs
	}
	t := &trouble{state: old.State, reason: old.Reason, message: old.Message}
	switch d := row.Decision; {
	case row.Leaving != nil && !row.Leaving.Released && !r.ending:
		s := row.Status(leaving.Delay(r.config.spec.Placement))
		t = &trouble{state: s.State, reason: s.Reason, message: s.Message}
	case old.Leaving != nil && row.Leaving == nil:
		t = &trouble{}
	case l == nil || l.order == nil:
	case l.order.mode == stalling && d.Member != nil && d.Answer == placement.Unknown && !d.Provisional:
		t = &trouble{state: v1alpha1.StatePending, reason: v1alpha1.ReasonPlacementUnknown, message: d.Reason()}
	default:
		t = cmp.Or(l.verdict(), t)
	}
	m.State, m.Reason, m.Message = t.state, t.reason, pacing.Shorten(t.message)
	return m
}

// verdict returns what is in the link's way, which is empty if nothing is. It returns nil while the last verdict stands.
func (l *link) verdict() *trouble {
	result := l.result
	switch {
	case l.order.mode == holding:
		return &trouble{}
	case l.trouble != nil && !l.trouble.provisional:
		return l.trouble
	case l.trouble != nil || result == nil || result.Provisional || result.Target.Intent == propagate.Hold:
		return nil
	case result.Applied || result.State == v1alpha1.StateReady || result.State == v1alpha1.StateProgressing:
		if l.order.mode == finalizing && result.Target.Intent == propagate.Apply && result.State != v1alpha1.StateFailed {
			return &trouble{state: v1alpha1.StateRemoving, reason: v1alpha1.ReasonFinalizing, message: "the finalize hook has yet to answer finalized: true"}
		}
		if result.State != v1alpha1.StateFailed && result.State != v1alpha1.StateHeld || result.Reason == v1alpha1.ReasonUnhealthy {
			return &trouble{}
		}
	}
	return troubleOf(result)
}

// keepAnswers puts the answers into the rows that a restart could not find in the status.
func (r *round) keepAnswers(rows []v1alpha1.HookMember) {
	if len(rows) < 2 {
		return
	}
	room := maxAnswersInState
	for i := range rows {
		if status, counts := r.answerOf(rows[i].Name); counts && (r.noRoom || rows[i].Name == r.sole) && len(status) <= room {
			rows[i].Status, room = status, room-len(status)
		}
	}
}

// awaiting says whether more is about to come back from the links, and whether that is because they are working through changes.
type awaiting struct{ any, busy bool }

func (r *round) awaited() awaiting {
	a := awaiting{any: r.trouble != nil && r.trouble.provisional}
	for _, l := range r.links {
		pending, queued := r.runner.calls.pending(&l.task)
		applying := l.target != nil && (l.result == nil || l.result.Provisional)
		a.any = a.any || pending || applying || l.trouble != nil && l.trouble.provisional
		a.busy = a.busy || queued && r.runner.calls.moving(l.task.lane) || applying && l.member.Busy()
	}
	return a
}

// worst returns the parent's trouble that its controller's status should know of.
func (r *round) worst() *trouble {
	t := cmp.Or(r.refused, r.refusal)
	if r.trouble != nil && !r.trouble.provisional && r.trouble.reason != v1alpha1.ReasonInvalidSpec {
		t = cmp.Or(t, r.trouble)
	}
	for _, row := range r.rows {
		if l := r.links[row.Member]; t == nil && l != nil && l.trouble != nil && l.trouble == l.refusal {
			t = failure(l.trouble.reason, "%s: %s", row.Member, l.trouble.message)
		}
	}
	return t
}

// report writes the status and the state if they have changed, and the time has come.
func (r *round) report(ctx context.Context) error {
	state := r.state()
	if r.undecided || r.due(r.draft(state)) == nil && string(encode(r.state())) == r.object.state {
		r.dirty = time.Time{}
		return nil
	}
	if r.dirty.IsZero() {
		r.dirty = r.now
	}
	a, wait := r.awaited(), pacing.Spacing-r.now.Sub(r.written)
	if a.any || r.ending {
		wait = max(wait, pacing.GatherFor-r.now.Sub(r.dirty))
	}
	if (a.busy || r.runner.roster.Burst.Active(r.now)) && r.now.Sub(r.dirty) < pacing.YieldFor {
		wait = max(wait, pacing.GatherFor)
	}
	if wait > 0 {
		r.again(reporting, wait)
		return nil
	}
	// A status that the host forbids must not keep the state from saying what else is wrong.
	err := r.writeStatus(ctx, state)
	if err == nil || r.refused != nil {
		err = cmp.Or(r.writeState(ctx, r.state()), err)
	}
	if err == nil {
		r.dirty = time.Time{}
	}
	return err
}

// writeState stores the state, and with it the finalizer.
func (r *round) writeState(ctx context.Context, state v1alpha1.HookState) error {
	encoded, finalizers := string(encode(state)), r.object.finalizers
	if !r.object.held() {
		finalizers = append(r.object.otherFinalizers(), v1alpha1.Finalizer)
	} else if encoded == r.object.state {
		return nil
	}
	written, err := r.patch(ctx, types.MergePatchType, marks(r.object.version, finalizers, encoded), false, false)
	if err != nil {
		return err
	}
	r.announce(r.stored, state)
	r.object, r.stored = written, state
	for i := range r.rows {
		if at, found := slices.BinarySearchFunc(state.Members, r.rows[i].Member, byName); found {
			r.rows[i].old = &state.Members[at]
		}
	}
	return nil
}

func byName(m v1alpha1.HookMember, name string) int { return cmp.Compare(m.Name, name) }

// letGo ends Hanse's part in the parent.
func (r *round) letGo(ctx context.Context) error {
	written, err := r.patch(ctx, types.MergePatchType, marks(r.object.version, r.object.otherFinalizers(), ""), false, false)
	if client.IgnoreNotFound(err) != nil {
		return err // the links remember that they are finalized
	}
	if err == nil {
		r.object = written
	}
	for name := range r.links {
		r.unlink(name)
	}
	return nil
}

// announce records as events what has newly come in the parent's way.
func (r *round) announce(old, cur v1alpha1.HookState) {
	subject := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Namespace: r.ref.Namespace, Name: r.ref.Name, UID: r.uid, ResourceVersion: r.object.version,
	}}
	subject.SetGroupVersionKind(r.kind)
	event := func(sort, reason, message string) {
		r.runner.Recorder.Eventf(subject, nil, sort, reason, "Propagate", "%s", pacing.Shorten(message))
	}
	if cur.Reason != "" && cur.Message != old.Message {
		event(corev1.EventTypeWarning, cur.Reason, cur.Message)
	}
	for _, m := range cur.Members {
		var before v1alpha1.HookMember
		if at, found := slices.BinarySearchFunc(old.Members, m.Name, byName); found {
			before = old.Members[at]
		}
		switch {
		case m.State == "" && before.State == v1alpha1.StateFailed:
			event(corev1.EventTypeNormal, "Recovered", m.Name+": no longer held up by "+before.Reason)
		case m.Message == "" || m.Message == before.Message || m.State == v1alpha1.StateUnreachable: // a member has events of its own
		case m.State == v1alpha1.StateRemoving:
			event(corev1.EventTypeNormal, m.Reason, m.Name+": "+m.Message)
		default:
			event(corev1.EventTypeWarning, m.Reason, m.Name+": "+m.Message)
		}
	}
}
