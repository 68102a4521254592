package hooks

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/federation/internal/index"
	"hanse.dev/hanse/federation/internal/leaving"
	"hanse.dev/hanse/federation/internal/placement"
	"hanse.dev/hanse/federation/internal/webhook"
)

// together is how long a round waits for the links that finish at about the same time.
const together = 25 * time.Millisecond

// place finds the rows, and moves their timers on.
func (r *round) place() {
	current, decisions := r.current(), map[string]placement.Decision{}
	fleet := r.runner.roster
	fleet.Brake.Begin(r.ref)
	r.placement = r.stored.Placement
	if placed := r.rule(); placed.rule == nil || r.paused {
		fleet.Index.Remove(r.ref)
	} else {
		r.placement = placed.id
		p := index.Parent{Ref: r.ref, Rule: placed.rule, Tailorings: []index.Tailoring{everything{}}}
		for _, d := range fleet.Index.Place(p, func(member string) placement.Standing { return standing(current, member) }) {
			if _, holds := current[d.Member.Name]; holds || d.Answer == placement.Yes && !r.ending {
				decisions[d.Member.Name] = d
			}
		}
	}
	for name := range current {
		if _, decided := decisions[name]; !decided {
			decisions[name] = placement.Decision{Answer: placement.Unknown}
		}
	}
	var rows []leaving.Row
	for _, name := range slices.Sorted(maps.Keys(decisions)) {
		if member := fleet.Member(name); member != nil {
			r.rows = append(r.rows, row{member: member, old: current[name]})
			rows = append(rows, leaving.Row{Member: name, Decision: decisions[name], Leaving: cmp.Or(current[name], &v1alpha1.HookMember{}).Leaving})
		}
	}
	if r.ending {
		fleet.Brake.Count(r.ref, nil)
	} else {
		r.step(rows)
	}
	for i := range rows {
		r.rows[i].Row = rows[i]
	}
}

func (r *round) step(rows []leaving.Row) {
	brake := r.runner.roster.Brake
	leaving.Advance(rows, r.now, r.placement != r.stored.Placement)
	brake.Count(r.ref, rows)
	next, undecided := leaving.Step(rows, leaving.Parent{
		UID: string(r.uid), Annotations: r.annotations(), Delay: leaving.Delay(r.config.spec.Placement),
		Member: func(name string) leaving.Verdict { return brake.Verdict(r.ref, name) },
	}, r.now)
	if r.undecided = undecided; next > 0 {
		r.again(urgent, next)
	}
}

// rule returns the parent's placement. It has no rule if it is not valid.
func (r *round) rule() placed {
	selector := r.object.clusterSelector
	switch {
	case r.config.invalid != nil:
		r.trouble = failure(v1alpha1.ReasonInvalidSpec, "the FederatedController %s is not valid; its status says why", r.runner.name)
		return placed{}
	case selector == "":
		return r.config.placed
	case r.narrowed.config != r.config || r.narrowed.selector != selector:
		own, err := compilePlacement(r.config.spec.Placement, selector)
		if err != nil {
			r.trouble = failure(v1alpha1.ReasonInvalidSpec, "%v", err)
			return placed{}
		}
		r.narrowed = narrowed{own, r.config, selector}
	}
	return r.narrowed.placed
}

// current finds the members that hold the parent: by the stored rows, by the links, and by its children.
func (r *round) current() map[string]*v1alpha1.HookMember {
	current := make(map[string]*v1alpha1.HookMember, len(r.stored.Members))
	for i := range r.stored.Members {
		current[r.stored.Members[i].Name] = &r.stored.Members[i]
	}
	for name, l := range r.links {
		if _, stored := current[name]; l.member != r.runner.roster.Member(name) || !stored && l.gone() && !r.ending {
			r.unlink(name)
		} else if !stored {
			current[name] = nil
		}
	}
	if r.strays.Swap(false) || r.ending {
		for _, m := range r.runner.roster.Members() {
			if _, known := current[m.Name]; !known && m.Holds(r.ref) {
				current[m.Name] = nil
				r.strays.Store(true) // until the member has a link
			}
		}
	}
	return current
}

func standing(current map[string]*v1alpha1.HookMember, member string) placement.Standing {
	switch old, holds := current[member]; {
	case !holds:
		return placement.NotPlaced
	case old != nil && old.Leaving != nil:
		return placement.Leaving
	default:
		return placement.Placed
	}
}

// decidedAnew reports whether something must be stored before the members get their orders.
func (r *round) decidedAnew() bool {
	return !r.object.held() || slices.ContainsFunc(r.rows, func(row row) bool {
		return row.old == nil || !equality.Semantic.DeepEqual(row.Leaving, row.old.Leaving)
	})
}

// dispatch gives each row's link its order.
func (r *round) dispatch(namespaceLabels map[string]string) {
	base := order{config: r.config, parent: r.object, namespaceLabels: namespaceLabels}
	var unrelated *trouble
	if slices.ContainsFunc(r.rows, func(row row) bool { return r.modeOf(row) == syncing || r.modeOf(row) == finalizing }) {
		base.related, base.digest.related, unrelated = r.relate()
		r.trouble = cmp.Or(r.trouble, unrelated)
	}
	for _, row := range r.rows {
		o := base
		o.mode, o.member = r.modeOf(row), cmp.Or(row.Decision.Member, row.member.Placement())
		if (o.mode == finalizing || o.mode == removing) && !r.runner.roster.Warm() {
			r.again(routine, settling) // a removal must not outrun a parent that would take a child over
			continue
		}
		l := r.link(row)
		o.excluded = row.Decision.Answer == placement.No
		if l.finalized && (o.mode == syncing || o.mode == holding) {
			l.finalized = false
			l.wake()
		}
		if o.mode == syncing || o.mode == finalizing {
			if unrelated != nil || !r.complete(&o, row) {
				o.mode = stalling
			}
		}
		old := l.order
		if l.order = &o; old == nil || old.mode != o.mode || old.digest != o.digest {
			l.urgent.Store(!r.inherited || row.old == nil || l.tried)
			l.wake()
		}
	}
	if len(r.links) > 0 {
		r.seed = nil
	}
}

func (r *round) modeOf(row row) mode {
	switch going := r.ending || row.Leaving != nil && row.Leaving.Released; {
	case going && r.config.finalize != nil:
		return finalizing
	case going:
		return removing
	case row.Leaving != nil || r.paused || r.trouble != nil && r.trouble.reason == v1alpha1.ReasonInvalidSpec:
		return holding
	default:
		return syncing
	}
}

// complete adds the rest of a hook's input to an order, and reports whether it is all known.
func (r *round) complete(o *order, row row) bool {
	if r.config.spec.Placement.Nodes != nil {
		if row.Decision.Answer != placement.Yes && (o.mode == syncing || row.Decision.Provisional) {
			return false
		}
		o.nodes = r.runner.roster.Index.Nodes(r.ref, row.Member)
	}
	o.digest.controller, o.digest.parent = r.config.digest, r.inputDigest(o.mode)
	o.digest.member, o.digest.nodes = digestOf(clusterOf(o.member)), digestOf(nodesOf(o))
	return true
}

func (r *round) inputDigest(m mode) uint64 { return r.object.digest + 8*r.foreign + uint64(m) }

func (r *round) link(row row) *link {
	p := r.parent
	if l := p.links[row.Member]; l != nil {
		return l
	}
	l := &link{parent: p, member: row.member, earlier: p.earlier[row.Member] || p.unaccounted}
	l.task = task{lane: row.Member, run: l.run, idle: func() { p.runner.enqueue(p.ref, reporting, together) }}
	l.status, l.counts = p.answerOf(row.Member)
	if l.memory.AnyKind = l.earlier; row.old != nil {
		l.memory.Jobs = row.old.Jobs
	}
	delete(p.earlier, row.Member)
	delete(p.recalled, row.Member)
	p.links[row.Member] = l
	return l
}

func clusterOf(m *placement.Member) webhook.Cluster {
	cluster := webhook.Cluster{Name: m.Name, Labels: map[string]string{}, Annotations: map[string]string{}}
	maps.Copy(cluster.Labels, m.Labels)
	maps.Copy(cluster.Annotations, m.Annotations)
	delete(cluster.Annotations, v1alpha1.AnnotationApprove)
	return cluster
}

func nodesOf(o *order) []webhook.Node {
	if o.config.spec.Placement.Nodes == nil {
		return nil
	}
	nodes := make([]webhook.Node, len(o.nodes))
	for i, match := range o.nodes {
		n := match.Node
		nodes[i] = webhook.Node{Name: n.Name, Labels: maps.Collect(n.Labels()), Taints: append([]v1alpha1.Taint{}, n.Taints()...)}
	}
	return nodes
}
