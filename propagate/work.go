package propagate

import (
	"cmp"
	"context"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"hanse.dev/hanse/membercache"
)

// childState is what a slot remembers of a child, from the first attempt to write it until it is known to be gone.
// None of it has to survive a restart.
type childState struct {
	// uid is that of the object last seen to be this parent's.
	uid types.UID
	// good is Hanse's entry in managedFields when the content with this hash was last in order.
	hash string
	good unique.Handle[string]
	// failed is set after a refusal. The next attempt is then a dry run, so that a lasting refusal costs no writes.
	failed bool
	// absent is set while the parent surely has no such object, whatever a filtered cache may be missing.
	absent bool
	// adopting is set from the decision to adopt an object until its other managers have lost what the parent declares.
	adopting bool
	// since is when a child's node was first missed.
	since time.Time
	// disputed is when another owner was first found to want other content.
	disputed time.Time
	// boundLate is set once a claim's storage class is known to wait for the first pod.
	boundLate bool
	drift     *drift
}

// work is one child in one pass.
type work struct {
	*pass
	gate
	// child is nil for a leftover that the target does not name.
	child *Child
	ref   Ref

	// paths are set for the child that has a share of replicas.
	paths scalePaths

	state *childState
	lease *lease
	// record is the best that is known of the object; nil if there is none. live is set if it was read just now.
	record *record
	live   *unstructured.Unstructured
	read   bool
}

func (w *work) key() types.NamespacedName {
	return types.NamespacedName{Namespace: w.ref.Namespace, Name: w.ref.Name}
}

func (w *work) client() client {
	return client{
		member: w.member, rest: w.conn.REST(), kind: w.kind, resource: w.Resource.GroupVersionResource, key: w.key(), user: w.target.User,
		metadataOnly: !w.Resource.HasStatus && w.detail != membercache.Whole,
	}
}

// exclusively runs do with the child's lease, its state and its newest record.
func (w *work) exclusively(ctx context.Context, do func(context.Context) outcome) outcome {
	m := w.member
	if w.lease = m.lease(ctx, w.ref); w.lease == nil {
		return refused(w.ref, "", ctx.Err())
	}
	defer m.endLease(w.ref, w.lease, w.slot)
	if w.state = w.slot.children[unique.Make(w.ref)]; w.state == nil {
		w.state = &childState{failed: w.slot.wary}
		w.slot.children[unique.Make(w.ref)] = w.state
	}
	m.mu.Lock()
	w.record = w.current(w.key())
	w.lease.old = cmp.Or(w.lease.old, w.record)
	d, departed := w.slot.vanished[w.ref]
	delete(w.slot.vanished, w.ref)
	m.mu.Unlock()
	if departed {
		w.noteJobDeparture(d)
	}
	return do(ctx)
}

// refresh replaces the cache's word with the member's.
func (w *work) refresh(ctx context.Context) error {
	live, err := w.client().get(ctx)
	if err != nil {
		return err
	}
	w.live, w.record, w.read = live, nil, true
	if live != nil {
		w.record = w.member.reduce(live, w.Resource, w.detail)
	}
	return nil
}

// wrote takes the answer to a write as the newest record. Nil is the answer to a deletion.
func (w *work) wrote(answer object) {
	done := write{record: w.record, deleted: true}
	if answer != nil {
		done = write{record: w.member.reduce(answer, w.Resource, w.detail)}
	}
	w.record, w.live, w.read, w.state.failed = done.record, nil, false, false
	if done.deleted {
		w.record = nil
	}
	m := w.member
	m.mu.Lock()
	defer m.mu.Unlock()
	w.lease.wrote = &done
	// After a fresh list the answer's resource version may be from before a restore. The list wakes the parent anyway.
	if w.epoch == w.Epoch {
		w.note(done, done.record.installation == m.options.InstallationID)
	}
}

// carefully tries a write as a dry run first if it may well be refused.
func (w *work) carefully(write func(dryRun bool) (object, error)) (object, error) {
	if w.state.failed {
		if _, err := write(true); err != nil && !refusesDryRun(err) {
			return nil, err
		}
	}
	answer, err := write(false)
	if err == nil {
		w.wrote(answer)
	}
	return answer, err
}
