package propagate

import (
	"slices"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/membercache"
	"hanse.dev/hanse/propagate/internal/health"
)

// record is all that is kept of an object in a member. It never changes.
type record struct {
	summary
	resourceVersion string
	// parents are the marks of its parents. There are none if the marks are another object's or another installation's.
	parents []string
	// object is the JSON of the whole object, where that was asked for.
	object []byte
}

// summary is the part of a record that can be compared.
type summary struct {
	key          types.NamespacedName
	uid          types.UID
	installation string
	marked       bool // it carries its own identity
	terminating  bool
	halfTaken    bool
	hash         string
	node         string
	deletion     v1alpha1.DeletionPolicy
	// fields is Hanse's entry in managedFields. Children of one shape share it, in all members.
	fields unique.Handle[string]
	health health.Status
	// readyReplicas is the field of that name in its status.
	readyReplicas int32
}

func (m *Member) reduce(o *unstructured.Unstructured, resource membercache.Resource, detail membercache.Detail) *record {
	annotations := o.GetAnnotations()
	r := &record{resourceVersion: o.GetResourceVersion(), summary: summary{
		key:           types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()},
		uid:           o.GetUID(),
		installation:  o.GetLabels()[v1alpha1.LabelInstallation],
		terminating:   o.GetDeletionTimestamp() != nil,
		hash:          annotations[v1alpha1.AnnotationHash],
		node:          annotations[v1alpha1.AnnotationNode],
		deletion:      v1alpha1.DeletionPolicy(annotations[v1alpha1.AnnotationDeletionPolicy]),
		fields:        unique.Make(ownFields(o)),
		health:        health.Of(o, resource.HasStatus),
		readyReplicas: countAt(o.Object, "status", "readyReplicas"),
	}}
	if r.installation == m.options.InstallationID {
		r.installation = m.options.InstallationID // one copy for all
	}
	self := Ref{resource.Group, o.GetKind(), r.key.Namespace, r.key.Name}
	r.marked = annotations[v1alpha1.AnnotationChild] == self.mark()
	r.halfTaken = r.marked && halfTaken(o, r.fields.Value(), annotations)
	if r.marked && (r.installation == "" || r.installation == m.options.InstallationID) {
		if json.Unmarshal([]byte(annotations[v1alpha1.AnnotationParents]), &r.parents) != nil {
			r.parents = nil
		}
	}
	if detail == membercache.Whole {
		whole := &unstructured.Unstructured{Object: o.Object}
		managed, _, _ := unstructured.NestedFieldNoCopy(o.Object, "metadata", "managedFields")
		whole.SetManagedFields(nil)
		r.object, _ = json.Marshal(whole.Object) // it came from JSON
		if metadata, ok := o.Object["metadata"].(map[string]any); ok && managed != nil {
			metadata["managedFields"] = managed
		}
	}
	return r
}

// managers returns the entries of managedFields without the conversion that GetManagedFields pays for on every event.
func managers(o *unstructured.Unstructured) []map[string]any {
	value, _, _ := unstructured.NestedFieldNoCopy(o.Object, "metadata", "managedFields")
	list, _ := value.([]any)
	entries := make([]map[string]any, 0, len(list))
	for _, item := range list {
		if entry, ok := item.(map[string]any); ok {
			entries = append(entries, entry)
		}
	}
	return entries
}

func isOwnEntry(entry map[string]any) bool {
	return entry["manager"] == v1alpha1.FieldManager && entry["operation"] == string(metav1.ManagedFieldsOperationApply) &&
		entry["subresource"] == nil
}

func entryFields(entry map[string]any) string {
	text, _ := json.Marshal(entry["fieldsV1"]) // it came from JSON
	return string(text)
}

func ownFields(o *unstructured.Unstructured) string {
	for _, entry := range managers(o) {
		if isOwnEntry(entry) {
			return entryFields(entry)
		}
	}
	return ""
}

// same reports whether no sync could tell two records apart.
func (r *record) same(other *record) bool {
	if r == nil || other == nil {
		return r == other
	}
	return r.summary == other.summary && slices.Equal(r.parents, other.parents) &&
		(r.object == nil && other.object == nil || r.resourceVersion == other.resourceVersion)
}

// before reports whether resource version a is surely older than b. Both must come from one kind and one epoch.
func before(a, b string) bool {
	if a == "" {
		return b != ""
	}
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}
