package hooks

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/federation/internal/related"
	"hanse.dev/hanse/federation/internal/roster"
	"hanse.dev/hanse/membercache"
	"hanse.dev/hanse/propagate"
)

const roundWorkers = 16

// priority orders the queue: a change goes before the status of an earlier one, and that before a mere check.
type priority int

const (
	routine priority = iota - 2
	reporting
	urgent
)

// runner is one FederatedController at work. It implements roster.Owner.
type runner struct {
	*supervisor
	name     string
	uid      types.UID
	resource schema.GroupVersionResource
	config   atomic.Pointer[config]
	log      logr.Logger

	queue   priorityqueue.PriorityQueue[propagate.Ref]
	calls   *pool
	related *related.Tracker
	stop    func()

	// mu is taken after a parent's.
	mu sync.Mutex
	// cache is nil while the parents' kind is not known, and unserved then says why.
	cache    *membercache.Cache[*object]
	unserved *trouble
	listed   bool
	parents  map[propagate.Ref]*parent
	// Of the parents in the first list, unseen have had no round, and untried not all their calls.
	unseen, untried map[propagate.Ref]bool
	troubled        map[propagate.Ref]*trouble
}

func startRunner(s *supervisor, c *v1alpha1.FederatedController) *runner {
	r := &runner{
		supervisor: s, name: c.Name, uid: c.UID, resource: resourceOf(c.Spec.ParentResource.ResourceRule), log: s.log.WithValues("controller", c.Name),
		unserved: waiting("the host's discovery"), parents: map[propagate.Ref]*parent{}, troubled: map[propagate.Ref]*trouble{},
		unseen: map[propagate.Ref]bool{}, untried: map[propagate.Ref]bool{},
		queue: priorityqueue.New("", func(o *priorityqueue.Opts[propagate.Ref]) {
			o.RateLimiter = workqueue.NewTypedItemExponentialFailureRateLimiter[propagate.Ref](50*time.Millisecond, 10*time.Second)
		}),
	}
	ctx, cancel := context.WithCancel(logr.NewContext(context.Background(), r.log))
	r.config.Store(newConfig(c, s.live))
	r.calls = newPool(ctx)
	r.related = related.New(s.Host, func(ref propagate.Ref) {
		roster.Woke(roster.CauseSource, 1)
		r.Wake(ref)
	})
	var running sync.WaitGroup
	running.Go(func() { r.follow(ctx) })
	for range roundWorkers {
		running.Go(func() { r.work(ctx) })
	}
	r.stop = sync.OnceFunc(func() {
		cancel()
		r.queue.ShutDown()
		running.Wait()
		r.calls.wait()
		for _, ref := range r.known() {
			r.drop(ref)
		}
		r.config.Load().close()
		requests.DeletePartialMatch(map[string]string{"controller": r.name})
	})
	return r
}

func (r *runner) configure(c *config) {
	r.config.Swap(c).close()
	r.enqueueAll(urgent)
}

// follow watches the parents whenever the host serves them.
func (r *runner) follow(ctx context.Context) {
	for pause := settling; ; pause = min(2*pause, recheck) {
		kind, _, err := r.discover(ctx, r.resource)
		if err == nil {
			r.followKind(ctx, kind)
			err = membercache.ErrNotServed
		}
		r.mu.Lock()
		if t := discoveryTrouble(err, r.resource); !t.equal(r.unserved) {
			r.unserved = t
			r.healthChanged()
		}
		r.mu.Unlock()
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (r *runner) discover(ctx context.Context, resource schema.GroupVersionResource) (kind schema.GroupVersionKind, namespaced bool, err error) {
	conn, err := r.Host.Connection()
	if err != nil {
		return kind, false, err
	}
	if kind, err = conn.KindOf(ctx, resource); err != nil {
		return kind, false, err
	}
	served, err := conn.Resolve(ctx, kind)
	return kind, served.Namespaced, err
}

func discoveryTrouble(err error, resource schema.GroupVersionResource) *trouble {
	if _, disconnected := errors.AsType[*membercache.Error](err); disconnected {
		return waiting("the connection to the host")
	}
	if errors.Is(err, membercache.ErrNotServed) {
		return hostTrouble(membercache.NotServed, resource.GroupResource().String())
	}
	return failure(v1alpha1.ReasonCacheFailed, "the host's discovery of %s fails", resource.GroupVersion())
}

// followKind returns when the kind is no longer served.
func (r *runner) followKind(ctx context.Context, kind schema.GroupVersionKind) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	set := membercache.NewSet(r.Host, membercache.View[*object]{
		Reduce: func(o *unstructured.Unstructured, _ membercache.Resource, _ membercache.Detail) *object {
			return newObject(o)
		},
		OnEvent: r.parentChanged,
		OnStatus: func(status membercache.CacheStatus) {
			if status.State == membercache.NotServed {
				cancel()
			}
			if status.State == membercache.Synced {
				r.mu.Lock()
				r.listed = true
				r.mu.Unlock()
				r.enqueueAll(routine)
			}
			r.healthChanged()
		},
	})
	r.mu.Lock()
	set.Need(kind, membercache.Whole)
	r.cache = set.Cache(kind)
	r.mu.Unlock()
	r.roster.Own(kind.GroupKind(), r)

	<-ctx.Done()
	r.roster.Own(kind.GroupKind(), nil)
	set.Close()
	r.mu.Lock()
	r.cache, r.unserved = nil, hostTrouble(membercache.NotServed, r.resource.GroupResource().String())
	r.mu.Unlock()
	r.healthChanged()
	r.enqueueAll(routine)
}

func refOf(kind schema.GroupVersionKind, o *object) propagate.Ref {
	return propagate.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: o.namespace, Name: o.name}
}

func (r *runner) parentChanged(kind schema.GroupVersionKind, old, cur *object) {
	ref := refOf(kind, cmp.Or(cur, old))
	r.mu.Lock()
	first := !r.listed
	if first {
		r.unseen[ref], r.untried[ref] = true, true
	}
	r.mu.Unlock()
	switch {
	case first: // all are queued once the list is whole
		roster.Woke(roster.CauseParent, 1)
	case old == nil || cur == nil || old.digest != cur.digest || old.approve != cur.approve:
		roster.Woke(roster.CauseParent, 1)
		r.enqueue(ref, urgent, 0)
	default: // most likely an echo, which only the round can tell
		r.enqueue(ref, routine, 0)
	}
}

func (r *runner) enqueue(ref propagate.Ref, p priority, after time.Duration) {
	r.queue.AddWithOpts(priorityqueue.AddOpts{Priority: new(int(p)), After: after}, ref)
}

func (r *runner) known() []propagate.Ref {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.parents))
}

// enqueueAll puts the parents first whose status shows an edit that has not been acted on.
func (r *runner) enqueueAll(p priority) {
	if cache := r.parentCache(); cache != nil {
		kind := cache.Status().Kind
		for _, o := range cache.List() {
			if seen, has := observedGeneration(o.status); has && seen < o.generation || !o.held() {
				r.enqueue(refOf(kind, o), urgent, 0)
			} else {
				r.enqueue(refOf(kind, o), p, 0)
			}
		}
	}
	for _, ref := range r.known() {
		r.enqueue(ref, p, 0)
	}
}

func (r *runner) parentCache() *membercache.Cache[*object] {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.cache
}

func (r *runner) parent(ref propagate.Ref) *parent {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.parents[ref]
}

func (r *runner) work(ctx context.Context) {
	if r.roster.Wait(ctx) != nil {
		return
	}
	for {
		ref, shutDown := r.queue.Get()
		if shutDown {
			return
		}
		switch err := r.reconcile(ctx, ref); {
		case err == nil || ctx.Err() != nil:
			r.queue.Forget(ref)
		case apierrors.IsConflict(err):
			r.enqueue(ref, urgent, 20*time.Millisecond)
		default:
			if r.queue.NumRequeues(ref) == 0 && !apierrors.IsNotFound(err) {
				r.log.Error(err, "Cannot update a parent", "parent", ref.String())
			}
			r.queue.AddRateLimited(ref)
		}
		r.mu.Lock()
		delete(r.unseen, ref)
		r.mu.Unlock()
		r.queue.Done(ref)
	}
}

// drop forgets a parent, and leaves whatever children it still has.
func (r *runner) drop(ref propagate.Ref) {
	if p := r.parent(ref); p != nil {
		p.close()
	}
	r.mu.Lock()
	delete(r.parents, ref)
	r.mu.Unlock()
	r.related.Follow(ref, nil)
	r.roster.Forget(ref)
	r.note(ref, nil, true)
}

// loading reports whether parents from before the start are still to be placed, with nothing in the way.
func (r *runner) loading() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cache == nil {
		return r.unserved.provisional
	}
	state := r.cache.Status().State
	return (state == membercache.Syncing || state == membercache.Synced) && (!r.listed || len(r.unseen) > 0)
}

// Wake implements roster.Owner.
func (r *runner) Wake(ref propagate.Ref) { r.enqueue(ref, urgent, 0) }

// Report implements roster.Owner. The sync that it comes from also wakes the link, and that starts the round.
func (r *runner) Report(member *roster.Member, result propagate.Result) {
	if p := r.parent(result.Target.Parent); p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		if l := p.links[member.Name]; l != nil && l.member == member && l.target == result.Target {
			l.result = &result
		}
	}
}

// Stray implements roster.Owner.
func (r *runner) Stray(ref propagate.Ref) {
	if p := r.parent(ref); p != nil {
		p.strays.Store(true)
		r.enqueue(ref, reporting, 0)
	}
}

// Gone implements roster.Owner.
func (r *runner) Gone(ref propagate.Ref) bool {
	cache := r.parentCache()
	if cache == nil {
		return false
	}
	_, exists := cache.Get(ref.Namespace, ref.Name)
	return !exists && cache.Status().State == membercache.Synced
}

// Warm implements roster.Owner. The supervisor keeps the roster cold for the controllers from before the start.
func (r *runner) Warm() bool { return true }
