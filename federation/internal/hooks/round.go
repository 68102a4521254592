package hooks

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/federation/internal/leaving"
	"hanse.dev/hanse/federation/internal/roster"
	"hanse.dev/hanse/federation/internal/token"
	"hanse.dev/hanse/membercache"
	"hanse.dev/hanse/propagate"
)

// round is one reconcile of one parent. It holds the parent's lock, except while it waits for the host.
type round struct {
	*parent
	config *config
	kind   schema.GroupVersionKind
	// hasStatus is set if the parent has a status subresource.
	hasStatus bool
	stored    v1alpha1.HookState
	now       time.Time
	// ending is set if the parent is leaving every member, and paused if it only is not selected.
	ending, paused bool
	// braked is set if it is paused until somebody approves its end.
	braked bool

	// What the round has found.
	placement string
	rows      []row
	// trouble is the parent's own, and refused that with the host.
	trouble, refused *trouble
	undecided        bool
}

// row is one member that is placed, or still holds children.
type row struct {
	leaving.Row
	member *roster.Member
	// old is the stored row, if there is one.
	old *v1alpha1.HookMember
}

func (r *runner) reconcile(ctx context.Context, ref propagate.Ref) error {
	cache := r.parentCache()
	if cache == nil || cache.Status().Kind.Kind != ref.Kind {
		r.drop(ref)
		return nil
	}
	status := cache.Status()
	cached, exists := cache.Get(ref.Namespace, ref.Name)
	config := r.config.Load()
	switch {
	case !exists && status.State != membercache.Synced && r.parent(ref) != nil:
		return nil
	case !exists || !cached.held() && (cached.deleting || config.invalid != nil || !config.parents.Matches(cached.labels)) && !r.holds(ref, cached):
		r.drop(ref)
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, hostTimeout)
	defer cancel()
	p := r.take(ref, cached)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refresh(cached, status.Epoch, config)
	this := &round{parent: p, config: config, kind: status.Kind, hasStatus: status.Resource.HasStatus, now: time.Now()}
	this.stored, _ = p.object.stored()
	err := this.run(ctx)
	r.note(ref, this.worst(), err != nil || !this.awaited().any)
	return err
}

// holds reports whether Hanse has put its finalizer on a parent since the version that the cache shows.
func (r *runner) holds(ref propagate.Ref, cached *object) bool {
	p := r.parent(ref)
	if p == nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.object.uid == cached.uid && p.object.held() && older(cached, p.object)
}

func older(a, b *object) bool {
	order, err := resourceversion.CompareResourceVersion(a.version, b.version)
	return err == nil && order < 0
}

// take returns the parent's memory. That of an earlier object of the same name is dropped.
func (r *runner) take(ref propagate.Ref, o *object) *parent {
	if p := r.parent(ref); p != nil && p.uid == o.uid {
		return p
	} else if p != nil {
		r.drop(ref)
	}
	state, known := o.stored()
	seen, has := observedGeneration(o.status)
	p := &parent{
		runner: r, ref: ref, uid: o.uid, object: o, links: map[string]*link{},
		inherited: o.held() && (!has || seen == o.generation), unaccounted: o.held() && !known,
	}
	p.ledger, p.earlier = newLedger(o, state, known), map[string]bool{}
	for _, row := range state.Members {
		p.earlier[row.Name] = true
	}
	p.strays.Store(true)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.parents[ref] = p
	return p
}

// refresh takes the cache's version, unless that has yet to show the last write. A fresh list is newer than any write.
func (p *parent) refresh(cached *object, epoch uint64, config *config) {
	if epoch == p.epoch && older(cached, p.object) {
		return
	}
	if !bytes.Equal(cached.status, p.object.status) {
		p.sent = 0
		if l := p.links[p.sole]; l != nil && len(p.links) == 1 {
			l.status = encodeStatus(decode(cached.status))
		}
		if config.spec.ParentResource.IgnoreStatusChanges {
			p.overwritten = true
		} else {
			p.foreign++
		}
	}
	p.inherited = p.inherited && cached.digest == p.object.digest
	p.object, p.epoch = cached, epoch
}

func (r *round) run(ctx context.Context) error {
	selected := r.config.invalid != nil || r.config.parents.Matches(r.object.labels)
	finalized := !selected && r.config.finalize != nil
	// A parent's own label is explicit. An edit of the controller's selector, which may be a slip that hits them all, is not.
	r.braked = finalized && !r.object.deleting && r.stored.Selector != r.config.selector && !token.Approved(r.annotations(), r.deselectToken())
	r.ending = r.object.deleting || finalized && !r.braked
	r.paused = !selected && !r.ending
	if !r.object.held() && (r.ending || r.paused) {
		return nil
	}
	if r.ending {
		if abandoned, err := r.abandoned(ctx); err != nil {
			return err
		} else if abandoned {
			return r.letGo(ctx)
		}
	}
	var namespaceLabels map[string]string
	if err := r.unlocked(func() (err error) {
		namespaceLabels, err = r.runner.roster.NamespaceLabels(ctx, r.ref.Namespace)
		return err
	}); err != nil {
		return err
	}
	r.place()
	if !r.ending && r.decidedAnew() {
		if err := r.writeState(ctx, r.state()); err != nil {
			return err
		}
	}
	r.dispatch(namespaceLabels)
	if r.ending && r.emptied() {
		return r.letGo(ctx)
	}
	return r.report(ctx)
}

func (r *round) unlocked(do func() error) error {
	r.mu.Unlock()
	defer r.mu.Lock()
	return do()
}

func (r *round) again(p priority, after time.Duration) {
	r.runner.enqueue(r.ref, p, max(after, time.Millisecond))
}

func (r *round) annotations() map[string]string {
	return map[string]string{v1alpha1.AnnotationApprove: r.object.approve}
}

func (r *round) deselectToken() string {
	return token.New("deselect", string(r.uid), r.config.selector)
}

func (r *round) abandonToken() string { return token.New("abandon", string(r.uid)) }

// abandoned reports whether the children are to stay: because a person says so, or because the parent only goes with its CRD.
// It asks the host, since a cache of CRDs might hear of that after the parents' cache.
func (r *round) abandoned(ctx context.Context) (bool, error) {
	if token.Approved(r.annotations(), r.abandonToken()) {
		return true, nil
	}
	if r.crdChecked || !r.object.deleting {
		return false, nil
	}
	crd, name := &metav1.PartialObjectMetadata{}, r.runner.resource.GroupResource().String()
	crd.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	err := r.unlocked(func() error {
		err := r.runner.live.Get(ctx, client.ObjectKey{Name: name}, crd)
		if !apierrors.IsNotFound(err) {
			return err
		}
		// Either the kind is built in, or the parent has gone with its CRD.
		parents, err := r.parents()
		if err != nil {
			return err
		}
		return parents.request(http.MethodGet, r.ref.Namespace).Name(r.ref.Name).Do(ctx).Error()
	})
	if err != nil {
		return false, fmt.Errorf("looking whether the CRD %s is being deleted: %w", name, err)
	}
	r.crdChecked = crd.DeletionTimestamp == nil
	return !r.crdChecked, nil
}

// emptied reports whether every member has confirmed that the children are gone.
func (r *round) emptied() bool {
	if r.unaccounted && slices.ContainsFunc(r.runner.roster.Members(), func(m *roster.Member) bool { return !m.Settled() }) {
		r.again(routine, settling)
		return false
	}
	return !slices.ContainsFunc(r.rows, func(row row) bool { return r.links[row.Member] == nil || !r.links[row.Member].gone() })
}
