package parents

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/federation/internal/index"
	"hanse.dev/hanse/federation/internal/placement"
	"hanse.dev/hanse/federation/internal/render"
	"hanse.dev/hanse/propagate"
)

// decided is what a row's target follows from, beside its placement. It starts as stored, and stays so in a round that
// cannot decide. What it points to is replaced, and never changed in place.
type decided struct {
	share    *v1alpha1.Share
	revision int64
	update   *v1alpha1.Update
	failover *v1alpha1.FailoverStatus
}

// recall takes from a stored row the decisions that the spec still asks for.
func (r *round) recall(old *v1alpha1.MemberStatus) (d decided) {
	if old != nil && r.spec.Replicas != nil {
		d.share = old.Replicas
	}
	if old != nil && r.spec.Rollout != nil {
		d.revision, d.update = old.Revision, old.Update
	}
	return d
}

// asStored reports whether the stored row has every decision that this one has.
func (row *row) asStored() bool {
	old := cmp.Or(row.old, &v1alpha1.MemberStatus{})
	return sameShare(row.share, old.Replicas) && row.revision == old.Revision && equal(row.update, old.Update) && equal(row.failover, old.Failover)
}

// equal spares the rows that have neither side the cost of reflection.
func equal[T any](a, b *T) bool {
	return a == b || a != nil && b != nil && equality.Semantic.DeepEqual(*a, *b)
}

// labelled returns the decision's copy of the member: newer labels might not have placed the parent at all.
func (row *row) labelled() *placement.Member {
	return cmp.Or(row.Decision.Member, row.member.Placement())
}

// content is one revision, ready to render.
type content struct {
	template *render.Template
	// scaler is nil unless the revision has a child that gets a share.
	scaler      *render.Scaler
	missing     []propagate.Ref
	holdPruning bool

	// For an earlier revision: whom the parent impersonated then, and the generation for which scaler was made.
	user       string
	generation int64
}

// currentContent returns that of the spec and its sources.
func (r *round) currentContent() *content {
	return &content{template: r.compiled.template, scaler: r.compiled.scaler, missing: r.resolution.Missing, holdPruning: r.resolution.HoldPruning}
}

// tailorings lists all that makes a member's target depend on its labels.
func (r *round) tailorings() (list []index.Tailoring) {
	if r.compiled.template != nil {
		list = append(list, r.compiled.template)
	}
	if r.compiled.weights != nil {
		list = append(list, r.compiled.weights)
	}
	if r.compiled.plan != nil {
		list = append(list, r.compiled.plan)
	}
	if r.history != nil {
		for _, number := range slices.Sorted(maps.Keys(r.history.earlier)) {
			if c := r.history.earlier[number]; c != nil {
				list = append(list, c.template)
			}
		}
	}
	return list
}
