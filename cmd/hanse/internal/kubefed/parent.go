package kubefed

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/federation/inspect"
)

type federatedSpec struct {
	Template       map[string]any    `json:"template"`
	Placement      placement         `json:"placement"`
	Overrides      []clusterOverride `json:"overrides"`
	RetainReplicas bool              `json:"retainReplicas"`
}

// federated is one federated object on its way to being a parent.
type federated struct {
	*converter
	object *unstructured.Unstructured
	target target
	old    federatedSpec
	child  *unstructured.Unstructured
	spec   v1alpha1.ParentSpec
}

func (c *converter) parent(o *unstructured.Unstructured, t target) (err error) {
	f := &federated{converter: c, object: o, target: t}
	if f.old, err = specOf[federatedSpec](c, o); err != nil {
		return err
	}
	if t.Kind == "Namespace" && o.GetName() != o.GetNamespace() {
		return errors.New("KubeFed ignores a FederatedNamespace that is not in the namespace of its own name")
	}
	f.spec = v1alpha1.ParentSpec{ConflictPolicy: v1alpha1.ConflictAdopt, Suspend: t.disabled}
	if t.disabled {
		c.notef(o, "is suspended, because KubeFed's propagation of its kind is disabled")
	}
	if o.GetAnnotations()["kubefed.io/orphan"] == "true" {
		f.spec.DeletionPolicy = v1alpha1.DeletionOrphan
		c.notef(o, "gets deletionPolicy: Orphan, which also leaves the child in a member that is no longer placed")
	}
	f.makeChild()
	for _, step := range []func() error{f.place, f.override, f.content} {
		if err := step(); err != nil {
			return err
		}
	}
	f.retain()
	c.noteAnnotations(o)

	parent := f.wrap()
	if err := inspect.Check(parent); err != nil {
		c.notef(o, "gives a parent that the controller will refuse until you correct it: %v", err)
	}
	c.Objects = append(c.Objects, parent)
	return nil
}

func (f *federated) wrap() v1alpha1.Parent {
	header := metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.KindFederatedResource}
	meta := metav1.ObjectMeta{Namespace: f.object.GetNamespace(), Name: parentName(f.target.Kind, f.object.GetName()), Labels: f.object.GetLabels()}
	if f.confined() {
		return &v1alpha1.FederatedResource{TypeMeta: header, ObjectMeta: meta, Spec: f.spec}
	}
	header.Kind, meta.Namespace = v1alpha1.KindClusterFederatedResource, ""
	meta.Name = parentName(f.target.Kind, strings.TrimPrefix(f.child.GetNamespace()+"/"+f.object.GetName(), "/"))
	return &v1alpha1.ClusterFederatedResource{TypeMeta: header, ObjectMeta: meta, Spec: f.spec}
}

// confined reports whether the child can be a FederatedResource's.
func (f *federated) confined() bool {
	return f.target.namespaced && !inspect.Reserved(f.object.GetNamespace(), f.Namespace)
}

var notInAName = regexp.MustCompile(`[^a-z0-9]+`)

// parentName keeps apart the objects of different kinds that share a name, as they could in KubeFed.
func parentName(kind, name string) string {
	plain := name + "-" + strings.ToLower(kind)
	if len(validation.IsDNS1123Subdomain(plain)) == 0 {
		return plain
	}
	sum := sha256.Sum256([]byte(plain))
	return strings.TrimPrefix(fmt.Sprintf("%.200s-%x", notInAName.ReplaceAllString(strings.ToLower(plain), "-"), sum[:4]), "-")
}

func (f *federated) makeChild() {
	f.child = &unstructured.Unstructured{Object: f.old.Template}
	for _, field := range []string{"annotations", "finalizers"} {
		if value, _, _ := unstructured.NestedFieldNoCopy(f.child.Object, "metadata", field); value != nil {
			f.notef(f.object, "has %s in its template, which KubeFed never sent to members; they are left out", field)
		}
		unstructured.RemoveNestedField(f.child.Object, "metadata", field)
	}
	if f.child.Object["metadata"] == nil {
		delete(f.child.Object, "metadata")
	}
	f.child.SetAPIVersion(cmp.Or(f.child.GetAPIVersion(), f.target.GroupVersion().String()))
	f.child.SetKind(f.target.Kind)
	f.child.SetName(f.object.GetName())
	if f.child.SetNamespace(""); f.target.namespaced {
		f.child.SetNamespace(f.object.GetNamespace())
	}
}

func (f *federated) place() error {
	e := f.old.Placement.eligibility()
	if f.target.namespaced {
		limit, err := f.namespacePlacement(f.object)
		if err != nil {
			return fmt.Errorf("its FederatedNamespace cannot be read: %w", err)
		}
		if e, err = f.schedule(e, limit); err != nil {
			return err
		}
		if limit != nil {
			e = both(e, limit.eligibility())
		} else if !f.namespaceScoped {
			e = nowhere()
			f.notef(f.object, "is placed nowhere, as in KubeFed, because the input has no FederatedNamespace for it")
		}
	}
	f.spec.Placement.Eligibility = e
	return nil
}

// content keeps a Secret out of its parent, which more people can read: it becomes a source on the host.
func (f *federated) content() error {
	if !f.isSecret() {
		raw, err := json.Marshal(literal(f.child.Object))
		f.spec.Manifests = []runtime.RawExtension{{Raw: raw}}
		return err
	}
	source := v1alpha1.Source{APIVersion: "v1", Kind: "Secret", Name: f.child.GetName()}
	if !f.confined() {
		source.Namespace = f.child.GetNamespace()
	}
	if f.spec.Sources = []v1alpha1.Source{source}; f.Credentials {
		f.Objects = append(f.Objects, f.child)
	} else {
		f.notef(f.object, "takes a Secret of its name from the host, which is not printed; create it, or pass --credentials")
	}
	return nil
}

func (f *federated) isSecret() bool { return f.target.Group == "" && f.target.Kind == "Secret" }

// literal escapes what Hanse would take for a variable.
func literal(value any) any {
	switch value := value.(type) {
	case string:
		return strings.ReplaceAll(value, "$(hanse.", "$$(hanse.")
	case map[string]any:
		for key, item := range value {
			value[key] = literal(item)
		}
	case []any:
		for i, item := range value {
			value[i] = literal(item)
		}
	}
	return value
}

// retain leaves to each member the fields that KubeFed read back from it.
func (f *federated) retain() {
	var paths []string
	if f.old.RetainReplicas && f.spec.Replicas == nil {
		paths = append(paths, replicasPath)
		if slices.ContainsFunc(f.spec.Overrides, func(o v1alpha1.Override) bool {
			return slices.ContainsFunc(o.Patch, func(op v1alpha1.PatchOperation) bool { return op.Path == replicasPath })
		}) {
			f.notef(f.object, "both retains and overrides its replicas; KubeFed kept the override in force, and Hanse sets it only at creation")
		}
	}
	if spec, _ := f.child.Object["spec"].(map[string]any); f.target.Group == "" && f.target.Kind == "Service" {
		for _, field := range []string{"clusterIP", "clusterIPs", "healthCheckNodePort"} {
			if spec[field] != nil {
				paths = append(paths, "/spec/"+field)
			}
		}
		ports, _ := spec["ports"].([]any)
		for i, port := range ports {
			if port, _ := port.(map[string]any); port["nodePort"] != nil {
				paths = append(paths, fmt.Sprintf("/spec/ports/%d/nodePort", i))
			}
		}
	}
	if paths != nil {
		f.spec.IgnoreFields = []v1alpha1.IgnoreFields{{Paths: paths}}
	}
}
