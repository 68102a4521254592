package propagate

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/propagate/internal/manifest"
)

// release lets children go, a tier at a time, and returns the outcomes of those that have not gone.
func (p *pass) release(ctx context.Context, left []*work) (remaining []outcome) {
	slices.SortStableFunc(left, func(a, b *work) int { return cmp.Compare(tierOf(b.ref.GroupKind()), tierOf(a.ref.GroupKind())) })
	for i, w := range left {
		if len(remaining) > 0 && tierOf(w.ref.GroupKind()) != tierOf(left[i-1].ref.GroupKind()) {
			break
		}
		o := w.closed
		if o == nil {
			o = new(w.exclusively(ctx, w.letGo))
		}
		if o.state == v1alpha1.StateReady {
			p.forget(w.ref)
		} else {
			remaining = append(remaining, *o)
		}
	}
	if len(left) > 0 && len(remaining) == 0 && p.target.Intent == Apply {
		p.after(0) // the next pass finds which kinds the parent is rid of
	}
	return remaining
}

// letGo ends the parent's part in one object: it deletes it, orphans it, or leaves it to other parents.
func (w *work) letGo(ctx context.Context) outcome {
	for try := range attempts {
		// A filtered cache does not show a child that has lost its label.
		if try > 0 || w.record == nil && !w.state.absent && !w.justDeleted() {
			if err := w.refresh(ctx); err != nil {
				return w.failure(v1alpha1.ReasonDeleteFailed, err)
			}
		}
		if !w.owned() {
			return ready
		}
		if w.record.terminating {
			return w.going()
		}
		if o, held := w.heldBack(w.ref, "removed"); held {
			return o
		}
		_, err := w.carefully(w.farewell(ctx))
		switch {
		case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		case err != nil:
			return w.failure(v1alpha1.ReasonDeleteFailed, err)
		case w.record != nil && w.record.terminating:
			return w.going()
		default:
			return ready
		}
	}
	return trouble(v1alpha1.StateRemoving, v1alpha1.ReasonDeleting, "%s: %s", w.ref, errStale).again()
}

func (w *work) justDeleted() bool {
	w.member.mu.Lock()
	defer w.member.mu.Unlock()
	return w.ahead[w.key()].deleted
}

// owned is stricter than for an update: nothing is deleted unless its marks name the parent.
func (w *work) owned() bool {
	return w.record != nil && slices.Contains(w.record.parents, w.slot.mark)
}

func (w *work) going() outcome {
	o := trouble(v1alpha1.StateRemoving, v1alpha1.ReasonDeleting, "waiting for %s to go; its finalizers or its grace period keep it", w.ref)
	o.retry = w.record.installation == ""
	return o
}

// farewell chooses the request that ends the parent's part in an object that it owns.
func (w *work) farewell(ctx context.Context) func(dryRun bool) (object, error) {
	others := slices.DeleteFunc(slices.Clone(w.record.parents), func(mark string) bool { return mark == w.slot.mark })
	if heir := w.member.heir(w.ref, w.slot); len(others) == 0 && heir != "" {
		others = []string{heir}
	}
	annotations := map[string]any{}
	metadata := map[string]any{"annotations": annotations}
	switch {
	case len(others) > 0:
		annotations[v1alpha1.AnnotationParents] = parentsMark(others)
	case w.orphans():
		for _, mark := range manifest.Marks {
			annotations[mark] = nil
		}
		annotations[v1alpha1.AnnotationOrphanedFrom] = w.slot.mark
		metadata["labels"] = map[string]any{v1alpha1.LabelInstallation: nil}
	default:
		return func(dryRun bool) (object, error) { return w.client().delete(ctx, w.record, dryRun) }
	}
	return func(dryRun bool) (object, error) {
		return w.client().patch(ctx, w.record, map[string]any{"metadata": metadata}, dryRun)
	}
}

// orphans decides between Orphan and Delete. The manifest's last annotation may never have reached the member,
// so Orphan counts from either, and Delete only from the object.
func (w *work) orphans() bool {
	if w.protected() || w.child != nil && (w.child.deletion == v1alpha1.DeletionOrphan || w.isHost && w.child.options.FromHost) {
		return true
	}
	if w.record.deletion == v1alpha1.DeletionDelete && (w.child == nil || w.child.deletion == v1alpha1.DeletionDelete) {
		return false
	}
	// Whatever else the annotation says is taken for a wish to keep the object.
	return w.record.deletion != "" && w.record.deletion != v1alpha1.DeletionDelete || w.target.Orphan || holdsData(w.ref.GroupKind())
}
