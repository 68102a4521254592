package parents

import (
	"testing"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/federation/internal/leaving"
	"hanse.dev/hanse/federation/internal/placement"
	"hanse.dev/hanse/propagate"
)

// The brake holds an edit that leaves no member. A member that changes while the edit's status still waits must not be blamed on the edit.
func TestASpecIsEditedUntilItsGenerationHasBeenDispatched(t *testing.T) {
	object, target := &v1alpha1.FederatedResource{}, &propagate.Target{}
	p := &parent{links: map[string]*link{"a": {target: target}}}
	for _, step := range []struct {
		name                 string
		generation, observed int64
		answer               placement.Answer
		problem              *problem
		before, after        bool
	}{
		{"a restart finds a current status", 1, 1, placement.Unknown, nil, false, false},
		{"an edit is dispatched", 2, 1, placement.Yes, nil, true, false},
		{"a member changes before the status is written", 2, 1, placement.No, nil, false, false},
		{"an edit's placement is not known in full", 3, 1, placement.Unknown, nil, true, true},
		{"it has no children to give", 3, 1, placement.Yes, &problem{provisional: true}, true, true},
		{"it is dispatched at last", 3, 1, placement.No, nil, true, false},
		{"the status is written", 3, 3, placement.Yes, nil, false, false},
	} {
		object.Generation = step.generation
		r := &round{parent: p, object: object, problem: step.problem, stored: &v1alpha1.ParentStatus{ObservedGeneration: step.observed}}
		r.rows = []row{{Row: leaving.Row{Member: "a", Decision: placement.Decision{Answer: step.answer}}, target: target}}
		before := r.edited()
		if r.dispatch(); before != step.before || r.edited() != step.after {
			t.Errorf("%s: edited is %v before the dispatch and %v after it, want %v and %v", step.name, before, r.edited(), step.before, step.after)
		}
	}
}
