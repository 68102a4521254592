package render

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/propagate"
)

// manifest is one object before tailoring: an entry of manifests, an item of a List there, or a source.
type manifest struct {
	// field is where the spec has it, or empty for a source.
	field string
	// ref is its identity as it is written, variables and all.
	ref       propagate.Ref
	raw       []byte
	variables []variable
	perNode   bool
	// ignore holds the paths of each entry of ignoreFields that targets it.
	ignore      [][]string
	ignoreBytes int
	check       propagate.HealthCheck
}

func (m *manifest) isSource() bool { return m.field == "" }

// String names the entry as errors do.
func (m *manifest) String() string {
	switch {
	case m.isSource():
		return "source " + m.ref.String()
	case m.ref.Name == "" || m.ref.Kind == "":
		return m.field
	}
	return fmt.Sprintf("%s (%.400s)", m.field, m.ref)
}

func decode(raw []byte) (map[string]any, error) {
	var object map[string]any
	// The decoder's own message may quote its input.
	if json.Unmarshal(raw, &object) != nil || object == nil {
		return nil, errors.New("it must be an object")
	}
	return object, nil
}

// refOf returns an object's identity. One that names no namespace is in its parent's.
func (t *Template) refOf(object map[string]any) propagate.Ref {
	o := unstructured.Unstructured{Object: object}
	gv, _ := schema.ParseGroupVersion(o.GetAPIVersion()) // NewChild reports a bad one
	ref := propagate.Ref{Group: gv.Group, Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName()}
	if ref.Namespace == "" {
		ref.Namespace = t.parent.Namespace
	}
	return ref
}

func (t *Template) addManifests(spec *v1alpha1.ParentSpec) error {
	for i, entry := range spec.Manifests {
		field := fmt.Sprintf("manifests[%d]", i)
		raw, err := entry.MarshalJSON() // the entry's own bytes, unless it was built from an object
		if err != nil {
			return fmt.Errorf("%s: it cannot be written as JSON", field)
		}
		object, err := decode(raw)
		if err == nil {
			_, err = measure(object)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", field, err)
		}
		if err := t.addManifest(field, object, raw); err != nil {
			return err
		}
	}
	if err := within("there are %d manifests, counting the items of lists", len(t.manifests), maxManifests); err != nil {
		return err
	}
	for i := range t.manifests {
		if m := &t.manifests[i]; m.perNode && spec.Placement.Nodes == nil {
			return fmt.Errorf("%s: its name has $(hanse.node), which needs placement.nodes; nodes: {} is every node", m)
		}
	}
	return nil
}

// addManifest adds an object, or the items of a list. Its raw form is nil if it is an item itself.
func (t *Template) addManifest(field string, object map[string]any, raw []byte) (err error) {
	ref := t.refOf(object)
	// A custom kind may end in List too, but then it has a name.
	if ref.Kind == "List" && ref.Group == "" || strings.HasSuffix(ref.Kind, "List") && ref.Name == "" && object["items"] != nil {
		return t.addItems(field, object["items"])
	}
	if raw == nil {
		if raw, err = json.Marshal(object); err != nil {
			return fmt.Errorf("%s: %w", field, err)
		}
	}
	perNode := slices.Contains(variablesIn(ref.Name), variable{kind: nodeName})
	t.manifests = append(t.manifests, manifest{field: field, ref: ref, raw: raw, variables: variablesIn(object), perNode: perNode})
	return nil
}

func (t *Template) addItems(field string, value any) error {
	items, ok := value.([]any)
	if !ok && value != nil {
		return fmt.Errorf("%s.items: it must be a list", field)
	}
	for i, item := range items {
		field := fmt.Sprintf("%s.items[%d]", field, i)
		object, ok := item.(map[string]any)
		if !ok {
			return fmt.Errorf("%s: it must be an object", field)
		}
		if err := t.addManifest(field, object, nil); err != nil {
			return err
		}
	}
	return nil
}

func (t *Template) addSources(sources []*unstructured.Unstructured) error {
	if err := within("there are %d manifests and sources", len(t.manifests)+len(sources), maxChildren); err != nil {
		return err
	}
	size := 0
	for _, source := range sources {
		m := manifest{ref: t.refOf(source.Object)}
		var err error
		if m.raw, err = json.Marshal(source.Object); err != nil {
			return fmt.Errorf("%s: it cannot be written as JSON", &m)
		}
		size += len(m.raw)
		if err := within("the sources take at least %d bytes", size, maxMemberBytes); err != nil {
			return err
		}
		t.manifests = append(t.manifests, m)
	}
	return nil
}

// targetKey is a v1alpha1.Target that can be compared. Any group is not the same as the core group.
type targetKey struct {
	propagate.Ref
	hasGroup bool
}

func keyOf(t v1alpha1.Target) targetKey {
	key := targetKey{Ref: propagate.Ref{Kind: t.Kind, Namespace: t.Namespace, Name: t.Name}}
	if t.Group != nil {
		key.Group, key.hasGroup = *t.Group, true
	}
	return key
}

// matchTargets finds the manifests that each of the spec's targets matches. Only 16 targets can match a manifest, one for each choice
// of fields to leave out, so the cost is the sum of the two numbers and not their product.
func (t *Template) matchTargets(spec *v1alpha1.ParentSpec) map[targetKey][]int {
	matches := map[targetKey][]int{}
	for _, o := range spec.Overrides {
		matches[keyOf(o.Target)] = nil
	}
	for _, f := range spec.IgnoreFields {
		matches[keyOf(f.Target)] = nil
	}
	for _, c := range spec.HealthChecks {
		matches[keyOf(c.Target)] = nil
	}
	for i := 0; i < len(t.manifests) && len(matches) > 0; i++ {
		for omitted := range 16 {
			key := targetKey{Ref: t.manifests[i].ref, hasGroup: omitted&1 == 0}
			for bit, field := range [...]*string{&key.Group, &key.Kind, &key.Namespace, &key.Name} {
				if omitted&(1<<bit) != 0 {
					*field = ""
				}
			}
			if list, used := matches[key]; used && (len(list) == 0 || list[len(list)-1] != i) {
				matches[key] = append(list, i)
			}
		}
	}
	return matches
}
