package propagate

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/propagate/internal/fields"
)

// overcome tries the ways past an update that the member calls invalid. It returns errStale if one was taken.
func (w *work) overcome(ctx context.Context, sent outgoing, refusal error) error {
	decided := w.record
	if err := w.refresh(ctx); err != nil {
		return err
	}
	if w.record == nil || w.record.uid != decided.uid || !slices.Equal(w.record.parents, decided.parents) {
		return errStale
	}
	if changes := withoutDefaults(sent.whole(), w.live, refusal); changes != nil {
		w.state.failed = true
		if _, err := w.carefully(func(dryRun bool) (object, error) {
			return w.client().patch(ctx, w.record, changes, dryRun)
		}); err == nil {
			return errStale
		}
	}
	if !w.mayRecreate(refusal) || !isImmutable(refusal) && !w.unreachableInPlace(ctx) {
		return refusal
	}
	return w.replace(ctx)
}

// replace deletes a child if its replacement is valid, and then returns errStale.
func (w *work) replace(ctx context.Context) error {
	// A member validates a new object before it looks whether the name is taken.
	if err := w.client().create(ctx, w.marked(w.child.Object(), []string{w.slot.mark}), true); !apierrors.IsAlreadyExists(err) {
		if err == nil {
			return w.stale(ctx)
		}
		return err
	}
	_, err := w.carefully(func(dryRun bool) (object, error) { return w.client().delete(ctx, w.record, dryRun) })
	if err != nil {
		return err
	}
	return errStale
}

func (w *work) mayRecreate(refusal error) bool {
	// A duplicate comes from merging with somebody's edit, and a policy's refusal is not to be got round.
	if strings.Contains(refusal.Error(), "ValidatingAdmissionPolicy") || strings.Contains(refusal.Error(), "admission webhook") ||
		slices.ContainsFunc(causes(refusal), func(c metav1.StatusCause) bool { return c.Type == metav1.CauseTypeFieldValueDuplicate }) {
		return false
	}
	return w.child.recreate && (!holdsData(w.ref.GroupKind()) || w.child.deletion == v1alpha1.DeletionDelete)
}

// unreachableInPlace recognises an immutable field whatever the refusal's words. If the desired content could take
// the object's place whole, the refusal is due to a field that somebody has added, and that is no reason to delete.
func (w *work) unreachableInPlace(ctx context.Context) bool {
	o := w.marked(w.child.Object(), w.record.parents)
	o.SetResourceVersion(w.record.resourceVersion)
	return apierrors.IsInvalid(w.client().tryUpdate(ctx, o))
}

func (w *work) recreateHint() string {
	if holdsData(w.ref.GroupKind()) {
		return "to replace it and lose what it holds, annotate it with " + v1alpha1.AnnotationRecreate + `: "true" and ` +
			v1alpha1.AnnotationDeletionPolicy + ": Delete"
	}
	return "to replace it, annotate it with " + v1alpha1.AnnotationRecreate + `: "true"`
}

func isImmutable(err error) bool {
	return apierrors.IsInvalid(err) && slices.ContainsFunc(
		[]string{"immutable", "may not change", "cannot change", "cannot be changed", "updates to statefulset spec", "updates to parameters are forbidden"},
		func(words string) bool { return strings.Contains(err.Error(), words) })
}

// withoutDefaults handles a default that the new content rules out, as rollingUpdate is once the strategy is Recreate.
// Apply cannot remove a field that nobody owns. So this returns a merge patch that removes it and sets the plain
// values beside it in one step, or nil if the refusal has any other cause.
func withoutDefaults(desired, live *unstructured.Unstructured, refusal error) map[string]any {
	var changes map[string]any
	for _, cause := range causes(refusal) {
		steps := strings.Split(cause.Field, ".")
		declared := desired.Object
		depth := 0
		for ; depth < len(steps)-1; depth++ {
			next, ok := declared[steps[depth]].(map[string]any)
			if !ok {
				break
			}
			declared = next
		}
		path := steps[:depth+1]
		_, isDeclared := declared[path[depth]]
		_, exists, _ := unstructured.NestedFieldNoCopy(live.Object, path...)
		if depth == 0 || path[0] == "metadata" || isDeclared || !exists || chosen(live, path) {
			return nil
		}
		if changes == nil {
			changes = map[string]any{}
		}
		for key, value := range declared {
			switch value.(type) {
			case string, bool, int64:
				_ = unstructured.SetNestedField(changes, value, append(slices.Clone(path[:depth]), key)...)
			}
		}
		_ = unstructured.SetNestedField(changes, nil, path...)
	}
	return changes
}

// chosen reports whether somebody has set a field on purpose. Whoever creates an object without apply also
// owns its defaults, so a manager that has the field only since the object's creation does not count.
func chosen(live *unstructured.Unstructured, steps []string) bool {
	path := make(fields.Path, len(steps))
	for i, step := range steps {
		path[i] = "f:" + step
	}
	return slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		created := live.GetCreationTimestamp()
		inherited := entry.Operation == metav1.ManagedFieldsOperationUpdate &&
			(entry.Time == nil || entry.Time.Equal(&created) || entry.Manager == "kubectl-client-side-apply" || entry.Manager == "before-first-apply")
		return !inherited && entry.FieldsV1 != nil && fields.Parse(entry.FieldsV1.GetRawString()).Has(path)
	})
}
