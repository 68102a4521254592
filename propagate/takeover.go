package propagate

import (
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/propagate/internal/fields"
)

// ownAlone takes the fields that Hanse has applied away from the managers that had the same values: a field that
// they still co-owned would stay when the parent drops it. Those that apply keep their share, unless Hanse has been
// told to take over from them.
func (w *work) ownAlone(ctx context.Context, applied *unstructured.Unstructured, tries int) error {
	metadata := map[string]any{}
	if entries, shared := withoutShares(applied, w.record.fields.Value(), w.state.adopting); shared {
		metadata["managedFields"] = entries
	}
	if applied.GetAnnotations()[v1alpha1.AnnotationOrphanedFrom] != "" {
		metadata["annotations"] = map[string]any{v1alpha1.AnnotationOrphanedFrom: nil}
	}
	var err error
	if len(metadata) > 0 {
		_, err = w.carefully(func(dryRun bool) (*unstructured.Unstructured, error) {
			return w.client().patch(ctx, w.record, map[string]any{"metadata": metadata}, dryRun)
		})
	}
	if !apierrors.IsConflict(err) || tries == 0 {
		w.state.adopting = w.state.adopting && err != nil
		return err
	}
	// A controller in the member was quick to answer the apply.
	uid := w.record.uid
	if err := w.refresh(ctx); err != nil {
		return err
	}
	if w.record == nil || w.record.uid != uid || !slices.Contains(w.record.parents, w.slot.mark) {
		return errStale
	}
	return w.ownAlone(ctx, w.live, tries-1)
}

// finishTakeover makes up for an ownAlone that an error or a crash has kept from following its apply.
func (w *work) finishTakeover(ctx context.Context) error {
	if _, held := w.heldBack(w.ref, ""); held || !w.record.halfTaken && !w.state.adopting {
		return nil
	}
	if !w.read {
		return w.stale(ctx)
	}
	return w.ownAlone(ctx, w.live, attempts)
}

// halfTaken recognises a child that ownAlone has yet to visit. An update owns only what it changes, so a manager
// that updates comes to share a field with Hanse only by Hanse's apply.
func halfTaken(o *unstructured.Unstructured, own string, annotations map[string]string) bool {
	_, shared := withoutShares(o, own, false)
	return shared || annotations[v1alpha1.AnnotationOrphanedFrom] != ""
}

// withoutShares returns the object's managedFields with Hanse's own fields in no other entry, and whether any was.
func withoutShares(o *unstructured.Unstructured, own string, fromAppliers bool) (entries []map[string]any, shared bool) {
	var ours fields.Set
	for _, entry := range managers(o) {
		applies := entry["operation"] == string(metav1.ManagedFieldsOperationApply)
		if isOwnEntry(entry) || entry["subresource"] == "status" || applies && !fromAppliers {
			entries = append(entries, entry)
			continue
		}
		if ours == nil {
			ours = fields.Parse(own)
		}
		theirs := fields.Parse(entryFields(entry))
		rest := theirs.Minus(ours)
		if theirs.Minus(rest) != nil {
			entry, shared = maps.Clone(entry), true
			entry["fieldsV1"] = rest
		}
		if rest != nil {
			entries = append(entries, entry)
		}
	}
	return entries, shared
}
