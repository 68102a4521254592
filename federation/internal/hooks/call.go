package hooks

import (
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/federation/internal/webhook"
	"hanse.dev/hanse/membercache"
	"hanse.dev/hanse/propagate"
)

// call is one look at one link, which asks the hook if there is a reason.
type call struct {
	*link
	// The order and the kinds are those at the start. The link's may change while the hook is thinking.
	order    *order
	kinds    *childKinds
	observed []propagate.ObservedKind
	version  string
	input    digest
}

// run holds the parent's lock, except while it waits for the member's discovery or for the hook.
func (l *link) run(ctx context.Context) {
	l.parent.mu.Lock()
	defer l.parent.mu.Unlock()
	if !l.alive() {
		return
	}
	c := &call{link: l, order: l.order}
	// A removal that has been called off must not wait in a member's queue for whatever the next target waits for.
	if (c.order.mode == syncing || c.order.mode == stalling) && !l.finalized && l.target != nil && l.target.Intent == propagate.Remove {
		l.aim(l.blank(propagate.Hold), true)
	}
	switch {
	case c.order.mode == holding:
		l.trouble = nil
		l.stop()
		l.aim(l.blank(propagate.Hold), false)
	case c.order.mode == removing || l.finalized:
		c.remove(ctx)
	case c.order.mode == stalling:
		if l.stop(); l.target == nil {
			l.aim(l.blank(propagate.Hold), false)
		}
	default:
		known := c.resolve(ctx, false) && c.observe()
		if c.nothingToFinalize(known) {
			l.finalized = true
			l.wake()
		} else if known {
			c.sync(ctx)
		}
	}
}

// nothingToFinalize recognises a member that has no child, and either lacks a child resource or is known only from the
// parent's annotation, which its author can write: the hook's children must not reach a member that the placement excludes.
func (c *call) nothingToFinalize(known bool) bool {
	unserved := !known && c.trouble != nil && c.trouble.reason == v1alpha1.ReasonNotServed
	hearsay := known && c.order.excluded && c.answered == digest{}
	return (unserved || hearsay) && c.alive() && c.link.order.mode == finalizing && !c.member.Holds(c.parent.ref)
}

// unlocked reports whether the link still wants the same of the member afterwards.
func (c *call) unlocked(do func()) bool {
	c.parent.mu.Unlock()
	do()
	c.parent.mu.Lock()
	return c.alive() && c.link.order.mode == c.order.mode
}

func (l *link) wake() { l.parent.runner.calls.add(&l.task, l.urgent.Load()) }

func (l *link) blank(intent propagate.Intent) *propagate.Target {
	t := &propagate.Target{
		Parent: l.parent.ref, Intent: intent, NamespaceLabels: l.order.namespaceLabels, Memory: l.memory,
		Observer: &propagate.Observer{Synced: l.wake},
		// A hook sees its children's health, so the order of things is its business.
		Policy: propagate.Policy{Pruning: propagate.PruneNow, Adopt: l.order.config.spec.ConflictPolicy == v1alpha1.ConflictAdopt},
	}
	if l.kinds != nil {
		t.Observer = l.kinds.observer
	}
	return t
}

// aim hands a target to the member, unless that has the same one.
func (l *link) aim(t *propagate.Target, fresh bool) {
	if old := l.target; old != nil && old.Intent == t.Intent && old.Policy == t.Policy && slices.Equal(old.Observer.Kinds, t.Observer.Kinds) &&
		slices.EqualFunc(old.Children, t.Children, (*propagate.Child).Like) && slices.Equal(old.Keep, t.Keep) &&
		maps.Equal(old.NamespaceLabels, t.NamespaceLabels) {
		return
	}
	if l.result != nil {
		l.memory.Jobs = l.result.Jobs
	}
	l.target, l.result = t, nil
	l.member.Set(t, fresh || l.urgent.Load())
	if t.Intent == propagate.Apply && l.urgent.Load() {
		l.parent.runner.roster.Burst.Note(time.Now())
	}
}

func (l *link) troubled(t *trouble) { l.trouble, l.tried = t, l.tried || !t.provisional }

// resolve finds the kinds of the child resources, which only the member may know. Lenient leaves out those that it does not serve.
func (c *call) resolve(ctx context.Context, lenient bool) bool {
	if c.kinds = c.link.kinds; c.kinds != nil && c.kinds.config == c.order.config {
		return true
	}
	config := c.order.config
	kinds := &childKinds{config, &propagate.Observer{Synced: c.wake}, map[schema.GroupVersionKind]*v1alpha1.UpdateStrategy{}}
	var failed *trouble
	if !c.unlocked(func() {
		for i := range config.spec.ChildResources {
			child := &config.spec.ChildResources[i]
			kind, err := c.kindOf(ctx, resourceOf(child.ResourceRule))
			if lenient && errors.Is(err, membercache.ErrNotServed) {
				kinds.config = nil
				continue
			}
			if failed = c.discoveryTrouble(err, resourceOf(child.ResourceRule)); failed != nil {
				return
			}
			kinds.observer.Kinds, kinds.strategies[kind] = append(kinds.observer.Kinds, kind), &child.UpdateStrategy
		}
	}) {
		return false
	}
	if failed != nil {
		c.undiscovered(failed)
		return false
	}
	c.kinds, c.link.kinds, c.misses = kinds, kinds, 0
	return true
}

func (c *call) kindOf(ctx context.Context, resource schema.GroupVersionResource) (schema.GroupVersionKind, error) {
	conn, err := c.member.Cache.Connection()
	if err != nil {
		return schema.GroupVersionKind{}, err
	}
	return conn.KindOf(ctx, resource)
}

func (c *call) discoveryTrouble(err error, resource schema.GroupVersionResource) *trouble {
	if err == nil {
		return nil
	}
	if _, disconnected := c.member.Observe(c.parent.ref, nil); disconnected != nil {
		return troubleOf(disconnected)
	}
	if errors.Is(err, membercache.ErrNotServed) {
		return failure(v1alpha1.ReasonNotServed, "the member does not serve %s in %s; install its CRD, or correct childResources",
			resource.Resource, resource.GroupVersion())
	}
	message := "the member's discovery of " + resource.GroupVersion().String() + " fails"
	return &trouble{state: v1alpha1.StatePending, reason: v1alpha1.ReasonCacheFailed, message: message}
}

// undiscovered waits for the connection, of which a target brings word, or else tries again in a while.
func (c *call) undiscovered(t *trouble) {
	c.troubled(t)
	if c.target == nil {
		c.aim(c.blank(propagate.Hold), false)
	}
	if t.state != v1alpha1.StateUnreachable {
		c.wakeAt(time.Now().Add(min(backOff(c.misses), 5*recheck)), c.parent.runner.calls, &c.task)
		c.misses++
	}
}

func troubleOf(r *propagate.Result) *trouble {
	return &trouble{state: r.State, reason: r.Reason, message: r.Message, provisional: r.Provisional}
}

// remove needs no hook. Children from before the start may be of any child resource, so it waits until their caches can tell.
func (c *call) remove(ctx context.Context) {
	if c.target != nil && c.target.Intent == propagate.Remove {
		return
	}
	if (c.earlier || c.answered == digest{}) && !c.finalized &&
		(!c.resolve(ctx, true) || !c.observe() && (c.trouble == nil || c.trouble.reason != v1alpha1.ReasonNotServed)) {
		return
	}
	c.stop()
	t := c.blank(propagate.Remove)
	if c.target != nil {
		t.Children = c.target.Children
	}
	c.trouble, c.tried = nil, true
	c.aim(t, true)
}

func (c *call) observe() bool {
	if c.target == nil || c.target.Intent == propagate.Remove || !slices.Equal(c.target.Observer.Kinds, c.kinds.observer.Kinds) {
		c.aim(c.blank(propagate.Hold), false)
	}
	var unknown *propagate.Result
	if c.observed, unknown = c.member.Observe(c.parent.ref, c.kinds.observer.Kinds); unknown != nil {
		c.troubled(troubleOf(unknown))
		return false
	}
	var children maphash.Hash
	children.SetSeed(seed)
	for _, kind := range c.observed {
		for _, child := range kind.Children {
			_, _ = children.Write(child.JSON) // it never fails
		}
	}
	c.version, c.input = c.member.Cache.Status().Version, c.order.digest
	c.input.children, c.input.member = children.Sum64(), c.input.member^maphash.String(seed, c.version)
	return true
}

func (c *call) sync(ctx context.Context) {
	// The reply to the last call is on its way into the member, and that sync will wake the link.
	if c.target.Intent == propagate.Apply && c.result == nil && c.input.parent == c.answered.parent {
		c.trouble = c.refusal
		return
	}
	period, start := time.Duration(c.order.config.spec.ResyncPeriodSeconds)*time.Second, time.Now()
	answered := c.answered
	if c.target.Intent != propagate.Apply && c.failures == 0 && answered == c.input {
		answered.member++ // the children have been held since, so the reply is gone
	}
	if cause, _ := c.cause(answered, c.input, period, start); cause != "" && !c.consult(ctx, cause) {
		return
	}
	c.trouble = c.refusal
	_, next := c.cause(c.answered, c.input, period, start)
	if c.failures > 0 {
		next = c.retry
	}
	c.wakeAt(next, c.parent.runner.calls, &c.task)
}

// consult calls the hook and acts on its reply. It returns false if the link has moved on meanwhile.
func (c *call) consult(ctx context.Context, cause string) bool {
	e := exchange{hook: c.order.config.sync, name: "sync", cause: cause, member: c.member.Name}
	if c.order.mode == finalizing {
		e.hook, e.name = c.order.config.finalize, "finalize"
	}
	var (
		start, status = time.Now(), c.statusForHook()
		target        = c.blank(propagate.Apply)
		reply         *webhook.SyncReply
		refusal       *trouble
		err           error
	)
	if !c.unlocked(func() {
		refusal, err = c.parent.ask(ctx, e, c.request(e.hook.Version, status), func(body []byte) (err error) {
			if reply, err = webhook.ParseSync(body, c.order.mode == finalizing); err != nil {
				return err
			}
			return c.desire(target, reply.Children)
		})
	}) || ctx.Err() != nil {
		return false
	}
	c.tried, c.refusal = true, refusal
	if err != nil {
		c.fail(c.input, err, time.Now())
		c.urgent.Store(false)
		return true
	}
	c.succeed(start, time.Now(), reply.ResyncAfter)
	c.answered, c.status, c.counts, c.parent.overwritten = c.input, encodeStatus(reply.Status), true, false
	if c.finalized = reply.Finalized; c.finalized {
		c.wake()
		return true
	}
	if cause == "child" && rewrites(c.target, target) {
		c.rewrites++
	} else if cause != "resync" {
		c.rewrites = 0
	}
	c.aim(target, cause != "start" && cause != "resync")
	c.urgent.Store(true)
	return true
}

// rewrites reports whether a target has the same children as the one before, and other content.
func rewrites(old, cur *propagate.Target) bool {
	return slices.EqualFunc(old.Children, cur.Children, func(a, b *propagate.Child) bool { return a.Ref() == b.Ref() }) &&
		!slices.EqualFunc(old.Children, cur.Children, func(a, b *propagate.Child) bool { return a.Hash() == b.Hash() })
}

func (c *call) request(version v1alpha1.HookVersion, status []byte) []byte {
	o, namespace := c.order, c.parent.ref.Namespace
	request := webhook.SyncRequest{
		Controller: o.config.json, Parent: o.parent.with(status), Children: webhook.Objects{}, Related: webhook.Objects{},
		Finalizing: o.mode == finalizing, Cluster: clusterOf(o.member), Nodes: nodesOf(o),
	}
	request.Cluster.Version = c.version
	for _, kind := range c.observed {
		children := request.Children.Of(kind.Kind)
		for _, child := range kind.Children {
			children[webhook.Key(version, namespace, child.Ref.Namespace, child.Ref.Name)] = child.JSON
		}
	}
	for _, selection := range o.related {
		objects := request.Related.Of(selection.Kind)
		for _, object := range selection.Objects {
			objects[webhook.Key(version, namespace, object.Namespace, object.Name)] = object.JSON
		}
	}
	return encode(request)
}
