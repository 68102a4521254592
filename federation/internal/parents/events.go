package parents

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/federation/internal/hostwatch"
	"hanse.dev/hanse/federation/internal/pacing"
	"hanse.dev/hanse/federation/internal/roster"
	"hanse.dev/hanse/propagate"
)

// priority orders the queue: a change goes before the status of an earlier one, and that before a mere check.
type priority int

const (
	routine priority = iota - 2
	reporting
	urgent
)

func (c *Controller) enqueue(ref propagate.Ref, p priority, after time.Duration) {
	c.queue.AddWithOpts(priorityqueue.AddOpts{Priority: new(int(p)), After: after}, ref)
}

// watch follows both kinds, and returns once the parents that exist are queued.
func (c *Controller) watch(ctx context.Context) error {
	var listed []toolscache.DoneChecker
	for _, kind := range []string{v1alpha1.KindFederatedResource, v1alpha1.KindClusterFederatedResource} {
		done, err := hostwatch.Follow(ctx, c.cache, newObject(kind), func(old, cur v1alpha1.Parent, initial bool) { c.changed(kind, old, cur, initial) })
		if err != nil {
			return err
		}
		listed = append(listed, done)
	}
	toolscache.WaitFor(ctx, "", listed...)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listed = ctx.Err() == nil
	return nil
}

func (c *Controller) changed(kind string, old, cur v1alpha1.Parent, initial bool) {
	tally(old, cur)
	last := cur
	if last == nil {
		last = old
	}
	ref := propagate.Ref{Group: v1alpha1.GroupVersion.Group, Kind: kind, Namespace: last.GetNamespace(), Name: last.GetName()}
	if initial {
		c.mu.Lock()
		c.unseen[ref] = true
		c.mu.Unlock()
	}
	switch {
	case initial && cur.GetStatus().ObservedGeneration == cur.GetGeneration():
		roster.Woke(roster.CauseParent, 1)
		c.enqueue(ref, routine, 0)
	case old == nil || cur == nil || edited(old, cur):
		roster.Woke(roster.CauseParent, 1)
		c.enqueue(ref, urgent, 0)
	case !equality.Semantic.DeepEqual(old.GetStatus(), cur.GetStatus()):
		if p := c.parent(ref); p == nil || !p.wrote(cur.GetStatus()) {
			c.enqueue(ref, reporting, 0)
		}
	}
}

// edited tells somebody's change from the echo of the finalizer or the status.
func edited(old, cur v1alpha1.Parent) bool {
	return old.GetUID() != cur.GetUID() || old.GetGeneration() != cur.GetGeneration() || hasFinalizer(old) && !hasFinalizer(cur) ||
		old.GetAnnotations()[v1alpha1.AnnotationApprove] != cur.GetAnnotations()[v1alpha1.AnnotationApprove] ||
		old.GetAnnotations()[v1alpha1.AnnotationUndo] != cur.GetAnnotations()[v1alpha1.AnnotationUndo]
}

// Wake implements roster.Owner.
func (c *Controller) Wake(ref propagate.Ref) { c.enqueue(ref, urgent, 0) }

// Report implements roster.Owner. Results that come together share a round: only the last one is in a hurry.
func (c *Controller) Report(member *roster.Member, result propagate.Result) {
	ref := result.Target.Parent
	p := c.parent(ref)
	if p == nil {
		return
	}
	switch taken, awaited := p.take(member, result); {
	case !taken:
	case awaited == 0:
		c.enqueue(ref, reporting, 0)
	default:
		c.enqueue(ref, reporting, pacing.GatherFor)
	}
}

// Stray implements roster.Owner. A parent that has had no round yet will look by itself.
func (c *Controller) Stray(ref propagate.Ref) {
	if p := c.parent(ref); p != nil {
		p.strays.Store(true)
		c.enqueue(ref, reporting, 0)
	}
}

// Gone implements roster.Owner.
func (c *Controller) Gone(ref propagate.Ref) bool {
	_, err := c.cached(context.Background(), ref)
	return apierrors.IsNotFound(err)
}

// Warm implements roster.Owner.
func (c *Controller) Warm() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.listed && len(c.unseen) == 0 && (len(c.claiming) == 0 || time.Now().After(c.claimBy))
}

// resync checks each parent once in a period, evenly spread.
func (c *Controller) resync(ctx context.Context) error {
	for c.options.ResyncPeriod > 0 {
		c.mu.Lock()
		parents := slices.Collect(maps.Values(c.parents))
		c.mu.Unlock()
		start, steps := time.Now(), max(len(parents), 1)
		for i := range steps {
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(time.Until(start.Add(c.options.ResyncPeriod / time.Duration(steps) * time.Duration(i+1)))):
			}
			if i < len(parents) {
				roster.Woke(roster.CauseResync, 1)
				parents[i].resync()
				c.enqueue(parents[i].ref, routine, 0)
			}
		}
	}
	return nil
}
