package hooks

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/federation/internal/related"
	"hanse.dev/hanse/federation/internal/roster"
	"hanse.dev/hanse/federation/internal/rounds"
	"hanse.dev/hanse/membercache"
	"hanse.dev/hanse/propagate"
)

const roundWorkers = 16

// runner is one FederatedController at work. It implements roster.Owner.
type runner struct {
	*supervisor
	name     string
	uid      types.UID
	resource schema.GroupVersionResource
	config   atomic.Pointer[config]
	log      logr.Logger

	queue   rounds.Queue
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
		queue: rounds.NewQueue(""),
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
	running.Go(func() { rounds.Resync(ctx, s.ResyncPeriod, r.known, r.resync) })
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
	r.enqueueAll(rounds.Urgent)
}

func (r *runner) known() []propagate.Ref {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.parents))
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
		default:
			// A conflict means that the host's cache is behind, which is no error, and may last.
			if r.queue.NumRequeues(ref) == 0 && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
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

// resync has the members check a parent's children again. The hook's input is as it was, so that is no reason for a call.
func (r *runner) resync(ref propagate.Ref) {
	p := r.parent(ref)
	if p == nil {
		return
	}
	r.queue.Enqueue(ref, rounds.Routine, 0)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		l.member.Resync(ref)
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
func (r *runner) Wake(ref propagate.Ref) { r.queue.Enqueue(ref, rounds.Urgent, 0) }

// Report implements roster.Owner. It wakes the link at once, so that no round takes it for finished before it has seen the children.
func (r *runner) Report(member *roster.Member, result *propagate.Result) {
	if p := r.parent(result.Target.Parent); p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		if l := p.links[member.Name]; l != nil && l.member == member && l.target == result.Target {
			l.result = result
			l.wake()
		}
	}
}

// Stray implements roster.Owner.
func (r *runner) Stray(ref propagate.Ref) {
	if p := r.parent(ref); p != nil {
		p.strays.Store(true)
		r.queue.Enqueue(ref, rounds.Reporting, 0)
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
