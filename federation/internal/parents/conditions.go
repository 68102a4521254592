package parents

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/federation/internal/pacing"
	"hanse.dev/hanse/federation/internal/rollout"
)

// verdict is what the conditions say.
type verdict struct {
	ready, reconciling, stalled bool
	reason, message             string
}

// conditions follow kstatus: Reconciling and Stalled are there only while they are true.
func (r *round) conditions(m *merged) []metav1.Condition {
	v, known := r.verdict(m)
	if !known {
		return r.stored.Conditions
	}
	var conditions []metav1.Condition
	add := func(name string, holds bool, reason string) {
		c := metav1.Condition{
			Type: name, Status: metav1.ConditionFalse, Reason: reason, Message: v.message,
			ObservedGeneration: m.ObservedGeneration, LastTransitionTime: metav1.NewTime(r.now.Truncate(time.Second)),
		}
		if holds {
			c.Status = metav1.ConditionTrue
		}
		if old := meta.FindStatusCondition(r.stored.Conditions, name); old != nil && old.Status == c.Status {
			c.LastTransitionTime = old.LastTransitionTime
		}
		conditions = append(conditions, c)
	}
	if v.ready {
		add(v1alpha1.ConditionReady, true, v1alpha1.ReasonReady)
	} else {
		add(v1alpha1.ConditionReady, false, v.reason)
	}
	if v.reconciling {
		add(v1alpha1.ConditionReconciling, true, v.reason)
	}
	if v.stalled {
		add(v1alpha1.ConditionStalled, true, v.reason)
	}
	return conditions
}

// verdict puts first what a person has to act on. It is not known while a first reading could bear out the stored one.
func (r *round) verdict(m *merged) (v verdict, known bool) {
	rows := func(match func(v1alpha1.MemberStatus) bool) []v1alpha1.MemberStatus {
		return slices.DeleteFunc(slices.Clone(m.Members), func(s v1alpha1.MemberStatus) bool { return !match(s) })
	}
	held := rows(func(s v1alpha1.MemberStatus) bool { return s.Reason == v1alpha1.ReasonRemovalHeld })
	broken := rows(func(s v1alpha1.MemberStatus) bool { return s.State == v1alpha1.StateFailed })
	unready := rows(func(s v1alpha1.MemberStatus) bool { return s.State != v1alpha1.StateReady && s.Leaving == nil })
	going := rows(func(s v1alpha1.MemberStatus) bool { return s.Leaving != nil })
	opening := r.open != nil && r.open.Decision.Provisional
	switch {
	case r.deleting():
		return deletionVerdict(m, broken, rows(func(s v1alpha1.MemberStatus) bool { return s.State != v1alpha1.StateFailed })), true
	case r.problem != nil && r.problem.provisional && r.inherited:
		return v, false
	case r.problem != nil:
		v = verdict{reconciling: r.problem.provisional, stalled: !r.problem.provisional, reason: r.problem.reason}
		v.message = pacing.Shorten(r.problem.message)
	case r.undivided != nil && !r.undivided.provisional:
		v = verdict{stalled: true, reason: r.undivided.reason, message: pacing.Shorten(r.undivided.message)}
	case len(held) > 0:
		v = verdict{stalled: true, reason: v1alpha1.ReasonRemovalHeld, message: m.describe(held)}
	case stopped(r.rollout) && m.Summary.Members > 0:
		v = r.rolloutVerdict(m, unready)
	case len(broken) > 0:
		v = verdict{stalled: true, reason: broken[0].Reason, message: m.describe(broken)}
	case len(r.resolution.Missing) > 0:
		v = verdict{stalled: true, reason: r.resolution.Reason, message: pacing.Shorten(r.resolution.Message)}
	case len(unready) > 0 && r.rollout != nil && r.rollout.Phase != v1alpha1.RolloutComplete:
		v = r.rolloutVerdict(m, unready)
	case len(unready) > 0:
		v = verdict{reconciling: !r.spec.Suspend, reason: unready[0].Reason, message: m.describe(unready)}
	case opening && r.inherited:
		return v, false
	case r.open != nil && (m.Summary.Members == 0 || opening && !r.wasReady()):
		v = verdict{reconciling: true, reason: v1alpha1.ReasonPlacementUnknown, message: pacing.Shorten(r.open.Member + ": " + r.open.Decision.Reason())}
	case m.Summary.Members == 0:
		v = verdict{reconciling: len(going) > 0, reason: v1alpha1.ReasonNoMembers, message: "no member passes the placement; hanse why gives the reasons"}
	default:
		v = verdict{ready: true, message: fmt.Sprintf("ready in %d of %d members", m.Summary.Ready, m.Summary.Members)}
		if len(going) > 0 {
			v.reconciling, v.reason, v.message = true, going[0].Reason, v.message+"; leaving "+m.describe(going)
		}
	}
	v.message += r.asides(m, v)
	if template := r.compiled.template; template != nil && len(template.Warnings()) > 0 {
		v.message += "; " + pacing.Shorten(strings.Join(template.Warnings(), "; "))
	}
	return v, true
}

func deletionVerdict(m *merged, broken, others []v1alpha1.MemberStatus) verdict {
	awaited := "the members' caches"
	if waiting := slices.Concat(broken, others); len(waiting) > 0 {
		awaited = m.describe(waiting)
	}
	return verdict{
		reconciling: len(broken) == 0, stalled: len(broken) > 0,
		reason: v1alpha1.ReasonDeleting, message: "waiting for " + awaited + "; hanse approve abandons what is left",
	}
}

func (r *round) wasReady() bool {
	return r.observed() && meta.IsStatusConditionTrue(r.stored.Conditions, v1alpha1.ConditionReady)
}

// asides words the waits that do not decide the verdict.
func (r *round) asides(m *merged, v verdict) (text string) {
	if r.invalid != "" && v.reason != v1alpha1.ReasonPlacementUnknown {
		text += "; " + pacing.Shorten(r.invalid)
	}
	if s := r.rollout; s != nil && v.ready && len(m.Members) > 0 {
		text += "; " + s.Message
	}
	if len(m.receivers) > 0 {
		text += "; replicas that are moving to " + rollout.Some(m.receivers) + " also stay where they were until they are ready there"
	}
	if m.returning != "" {
		text += "; " + m.returning
	}
	if r.spec.Placement.Failover != nil && !r.failsOver() {
		text += "; placement.failover has nothing to move without placement.pick or replicas"
	}
	return text
}
