package propagate

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/membercache"
)

// departure is the last that a cache showed of a child. It may only have lost its label.
type departure struct {
	record *record
	// witnessed is set if a watch reported it, so that the record is the child's final state.
	witnessed bool
}

// stray is a child whose parent has no slot.
type stray struct{ parent, child Ref }

func (m *Member) view() membercache.View[*record] {
	return membercache.View[*record]{
		LabelSelector:  labels.Set{v1alpha1.LabelInstallation: m.options.InstallationID}.String(),
		Reduce:         reducing[*unstructured.Unstructured](m),
		ReduceMetadata: reducing[*metav1.PartialObjectMetadata](m),
		Index:          func(r *record) []string { return r.parents },
		OnEvent:        m.onEvent,
		OnStatus:       m.onStatus,
	}
}

func reducing[T object](m *Member) func(T, membercache.Resource, membercache.Detail) *record {
	return func(o T, r membercache.Resource, d membercache.Detail) *record { return m.reduce(o, r, d) }
}

func refOf(gvk schema.GroupVersionKind, r *record) Ref {
	return Ref{gvk.Group, gvk.Kind, r.key.Namespace, r.key.Name}
}

func (m *Member) onEvent(gvk schema.GroupVersionKind, old, cur *record) {
	m.mu.Lock()
	woken, strays := m.take(gvk, old, cur)
	m.mu.Unlock()
	if woken > 0 {
		m.options.Woke(true, woken)
	}
	m.reportStrays(strays)
}

func (m *Member) take(gvk schema.GroupVersionKind, old, cur *record) (woken int, strays []stray) {
	k := m.kinds[gvk]
	if k == nil {
		return 0, nil
	}
	last := cmp.Or(cur, old)
	ref, listing := refOf(gvk, last), k.cache.Status().Epoch != k.epoch
	if cur == nil {
		m.noteDeparture(ref, departure{old, !listing})
		if k.users == 0 {
			m.sweepSoon()
		}
	}
	drifted := m.drifted[ref]
	delete(m.drifted, ref)
	if listing {
		return 0, nil // onStatus follows
	}
	w, expected := k.ahead[last.key]
	k.observe(last, cur == nil)
	if gvk.GroupKind() == crdKind && cur != nil && cur.health.State == v1alpha1.StateReady && !cur.same(old) {
		m.retryGroupOf(cur.key.Name)
	}
	_, stillAhead := k.ahead[last.key]
	if drifted && cur != nil && expected {
		m.drifted[ref] = true // this may be the late echo of a write from before the drift
	}
	if stillAhead || expected && w.echoedBy(cur) || !expected && !drifted && cur.same(old) {
		return 0, nil
	}
	if l := m.leases[ref]; l != nil {
		l.missed, l.old, l.cur = true, cmp.Or(l.old, old), cur
		return 0, nil
	}
	return m.wakeFor(ref, nil, old, cur)
}

// echoedBy reports whether an event says only what the write's answer said. An orphaned child leaves the cache.
func (w write) echoedBy(cur *record) bool {
	if w.deleted || w.record.installation == "" {
		return cur == nil
	}
	return w.record.same(cur)
}

func (m *Member) noteDeparture(ref Ref, d departure) {
	for _, mark := range d.record.parents {
		parent, _ := parseMark(mark)
		if s := m.slots[parent]; s != nil {
			if s.vanished == nil {
				s.vanished = map[Ref]departure{}
			}
			s.vanished[ref] = d
		}
	}
}

// wakeFor queues the parents that own or want a child.
func (m *Member) wakeFor(ref Ref, except *slot, records ...*record) (woken int, strays []stray) {
	slots := map[*slot]bool{}
	for _, c := range m.claims[ref] {
		slots[c.slot] = true
	}
	for i, r := range records {
		if r == nil {
			continue
		}
		for _, mark := range r.parents {
			parent, valid := parseMark(mark)
			if s := m.slots[parent]; s != nil {
				slots[s] = true
			} else if valid && i == len(records)-1 {
				strays = append(strays, stray{parent, ref})
			}
		}
	}
	delete(slots, except)
	for s := range slots {
		m.queue.add(s, true)
	}
	return len(slots), strays
}

func (m *Member) onStatus(status membercache.CacheStatus) {
	gvk, state, epoch := status.Kind, status.State, status.Epoch
	var strays []stray
	owners := map[*slot]bool{}
	m.mu.Lock()
	if k := m.kinds[gvk]; k != nil {
		if k.epoch != epoch {
			k.epoch, k.seen = epoch, ""
			clear(k.ahead)
		}
		if state == membercache.Synced {
			k.used = true
			strays = m.findOwners(k, owners)
		}
		m.sweepSoon()
	}
	m.mu.Unlock()
	m.wake(false, func(s *slot) bool {
		return owners[s] || s.anyKind || slices.Contains(s.holds, gvk.GroupKind()) || slices.Contains(s.target.observed(), gvk)
	})
	m.Settled()
	m.reportStrays(strays)
}

func (m *Member) findOwners(k *kind, owners map[*slot]bool) (strays []stray) {
	for _, r := range k.cache.List() {
		if before(k.seen, r.resourceVersion) {
			k.seen = r.resourceVersion
		}
		for _, mark := range r.parents {
			parent, valid := parseMark(mark)
			if s := m.slots[parent]; s != nil {
				owners[s] = true
			} else if valid {
				strays = append(strays, stray{parent, refOf(k.gvk, r)})
			}
		}
	}
	return strays
}

func (m *Member) reportStrays(strays []stray) {
	for _, s := range strays {
		m.options.Stray(s.parent, s.child)
	}
}

// retryGroupOf ends the back-off of the caches that wait for a CRD that has just been established.
func (m *Member) retryGroupOf(crd string) {
	_, group, _ := strings.Cut(crd, ".")
	for gvk, k := range m.kinds {
		if gvk.Group == group && k.status().State == membercache.NotServed {
			k.cache.Retry()
		}
	}
}
