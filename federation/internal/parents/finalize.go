package parents

import (
	"context"
	"fmt"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hanse.dev/hanse/api/v1alpha1"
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
	settled := !r.behind || r.settled()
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
		r.again(routine, settling)
	}
	return r.report(ctx)
}

func (r *round) abandonToken() string { return token.New(waitAbandon, string(r.uid)) }

// uninstalling reports whether the parent is going because its CRD is. Removing Hanse must never empty the fleet.
// It asks the host, since a cache of CRDs might hear of it after the parents' cache.
func (r *round) uninstalling(ctx context.Context) (bool, error) {
	if r.crdChecked {
		return false, nil
	}
	crd := &metav1.PartialObjectMetadata{}
	crd.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	name := strings.ToLower(r.ref.Kind) + "s." + v1alpha1.GroupVersion.Group
	err := r.live.Get(ctx, client.ObjectKey{Name: name}, crd)
	if apierrors.IsNotFound(err) || crd.DeletionTimestamp != nil {
		return true, nil
	} else if err != nil {
		return false, fmt.Errorf("looking whether the CRD %s is being deleted: %w", name, err)
	}
	r.crdChecked = true
	return false, nil
}
