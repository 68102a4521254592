package parents

import (
	"cmp"
	"fmt"
	"strings"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/federation/internal/index"
	"hanse.dev/hanse/federation/internal/placement"
	"hanse.dev/hanse/federation/internal/render"
	"hanse.dev/hanse/propagate"
)

// decided is what a row's target follows from, beside its placement. It starts as stored, and stays so in a round that
// cannot decide. What it points to is replaced, and never changed in place.
type decided struct {
	share *v1alpha1.Share
}

// recall takes from a stored row the decisions that the spec still asks for.
func (r *round) recall(old *v1alpha1.MemberStatus) (d decided) {
	if old != nil && r.spec.Replicas != nil {
		d.share = old.Replicas
	}
	return d
}

// asStored reports whether the stored row has every decision that this one has.
func (row *row) asStored() bool {
	old := cmp.Or(row.old, &v1alpha1.MemberStatus{})
	return sameShare(row.share, old.Replicas)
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
	return list
}

// some names the first few members of a list, and counts the rest.
func some(names []string) string {
	const named = 5
	if len(names) <= named {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:named], ", "), len(names)-named)
}
