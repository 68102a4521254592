package parents

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"hanse.dev/hanse/federation/internal/rounds"
	"hanse.dev/hanse/federation/internal/token"
)

// finalize is the round of a parent that is being deleted.
func (r *round) finalize(ctx context.Context) error {
	r.roster.Brake.Count(r.ref, nil)
	if !r.finalized {
		return nil
	}
	uninstalling, err := r.uninstalling(ctx)
	if err != nil {
		return err
	}
	if uninstalling || token.Approved(r.object.GetAnnotations(), r.abandonToken()) {
		for name := range r.links {
			r.unlink(name)
		}
		return r.removeFinalizer(ctx)
	}

	// Where the status is behind, children may be in a member that has no row, and only its caches can tell.
	settled := !r.behind || rounds.Settled(r.roster)
	r.strays.Store(true)
	r.compile()
	r.rollout = r.stored.Rollout
	r.decide(r.current())
	r.aim()
	r.dispatch()
	if len(r.status().Members) == 0 && settled {
		return r.removeFinalizer(ctx)
	}
	if !settled {
		r.again(rounds.Routine, settling)
	}
	return r.report(ctx)
}

func (r *round) abandonToken() string { return token.New(waitAbandon, string(r.uid)) }

// uninstalling reports whether the parent is going because its CRD is. Removing Hanse must never empty the fleet.
func (r *round) uninstalling(ctx context.Context) (bool, error) {
	if r.crdChecked {
		return false, nil
	}
	state, err := rounds.CRDOf(ctx, r.live, schema.GroupResource{Group: r.ref.Group, Resource: strings.ToLower(r.ref.Kind) + "s"})
	r.crdChecked = err == nil && state == rounds.CRDPresent
	return state != rounds.CRDPresent, err
}
