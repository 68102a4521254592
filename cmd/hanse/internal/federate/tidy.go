package federate

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/cmd/hanse/internal/manifests"
	"hanse.dev/hanse/federation/inspect"
)

// installHooks are the events at which Helm makes what a release needs in order to run.
var installHooks = []string{"pre-install", "post-install", "pre-upgrade", "post-upgrade", "crd-install"}

// tidy returns the objects that belong in a member, as they should be there.
func (w *wrapping) tidy(objects []manifests.Object) (kept []manifests.Object) {
	var hooks []manifests.Object
	exports := 0
	for _, o := range objects {
		annotations := o.GetAnnotations()
		events, isHook := annotations["helm.sh/hook"]
		if isHook && !slices.ContainsFunc(strings.Split(strings.ToLower(events), ","), func(event string) bool {
			return slices.Contains(installHooks, strings.TrimSpace(event))
		}) {
			w.note("left out %s, a Helm hook for %s", describe(o), events)
			continue
		}
		if isExport(o) {
			if err := inspect.Clean(o.Unstructured); err != nil {
				w.note("left out %s, since %v", describe(o), err)
				continue
			}
			exports++
		}
		unstructured.RemoveNestedField(o.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
		if isHook {
			hooks = append(hooks, o)
		}
		if isHook && (o.GetKind() == "Job" || o.GetKind() == "Pod") {
			annotate(o, v1alpha1.AnnotationRecreate, "true")
		}
		if annotations["helm.sh/resource-policy"] == "keep" {
			annotate(o, v1alpha1.AnnotationDeletionPolicy, string(v1alpha1.DeletionOrphan))
		}
		kept = append(kept, o)
	}
	if exports > 0 {
		w.note("dropped what their cluster had set or allocated from the exported objects, %d in all", exports)
	}
	if len(hooks) > 0 {
		w.note("Helm's install and upgrade hooks are ordinary children: they keep no order, stay afterwards, and a Job runs again "+
			"when it changes: %s", describeAll(hooks))
	}
	return kept
}

// isExport reports whether a server has stored the object. What a person wrote is left as it is, finalizers and all.
func isExport(o manifests.Object) bool {
	metadata, _ := o.Object["metadata"].(map[string]any)
	return slices.ContainsFunc([]string{"uid", "resourceVersion", "creationTimestamp", "managedFields"}, func(field string) bool {
		return metadata[field] != nil
	})
}

// annotate keeps a value that is there.
func annotate(o manifests.Object, key, value string) {
	annotations := o.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	if _, has := annotations[key]; !has {
		annotations[key] = value
		o.SetAnnotations(annotations)
	}
}

// isSecret is false for an empty request for a token: each member fills its own, and a host without the account would delete it.
func isSecret(o manifests.Object) bool {
	values := func(field string) bool {
		entries, isMap := o.Object[field].(map[string]any)
		return len(entries) > 0 || !isMap && o.Object[field] != nil
	}
	return o.GetKind() == "Secret" && o.GroupVersionKind().Group == "" &&
		(o.Object["type"] != string(corev1.SecretTypeServiceAccountToken) || values("data") || values("stringData"))
}
