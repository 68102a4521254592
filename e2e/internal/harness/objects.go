package harness

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"hanse.dev/hanse/e2e/internal/fleet"
)

var namespaces = corev1.SchemeGroupVersion.WithResource("namespaces")

// Apply applies YAML documents server-side, in order, and waits for any CRD among them to be served.
// With args, text is a format for fmt.Sprintf. It returns the last object as stored.
func (c *Cluster) Apply(text string, args ...any) *unstructured.Unstructured {
	c.t.Helper()
	last, err := c.apply(format(text, args))
	c.must(err)
	return last
}

// TryApply is Apply that returns the server's refusal.
func (c *Cluster) TryApply(text string, args ...any) error {
	c.t.Helper()
	_, err := c.apply(format(text, args))
	return err
}

func (c *Cluster) apply(text string) (last *unstructured.Unstructured, err error) {
	c.t.Helper()
	objects, err := fleet.Decode(c.env.Expand(text))
	if err != nil || len(objects) == 0 {
		c.t.Fatalf("no objects in this text (%v):\n%s", err, text)
	}
	for _, object := range objects {
		if last, err = c.objects.Apply(c.t.Context(), c.manager, c.namespace, object); err != nil {
			return nil, err
		}
		if last.GetKind() == "CustomResourceDefinition" && strings.Contains(fieldOf(last, ".spec.versions[*].served"), "true") {
			c.grantKind(fieldOf(last, ".spec.group"))
			c.env.Eventually(func() error {
				_, err := c.objects.Resource(object.GetName(), "")
				return err
			})
		}
	}
	return last, nil
}

// Create creates a typed object, in the default namespace if it needs one and names none.
func (c *Cluster) Create(object client.Object) {
	c.t.Helper()
	namespaced, err := c.Client.IsObjectNamespaced(object)
	c.must(err)
	if namespaced && object.GetNamespace() == "" {
		object.SetNamespace(c.namespace)
	}
	c.must(c.Client.Create(c.t.Context(), object))
}

// Patch patches the object that ref names, as "cm/shop", or its subresource, as "deploy/shop/status".
// The patch is YAML: a map is a JSON merge patch, a list a JSON patch. With args it is a format for fmt.Sprintf.
func (c *Cluster) Patch(ref, patch string, args ...any) *unstructured.Unstructured {
	c.t.Helper()
	data, err := yaml.YAMLToJSON([]byte(c.env.Expand(format(patch, args))))
	c.must(err)
	kind := types.MergePatchType
	if data[0] == '[' {
		kind = types.JSONPatchType
	}
	resource, name, subresources, err := c.resolve(ref)
	c.must(err)
	object, err := resource.Patch(c.t.Context(), name, kind, data, metav1.PatchOptions{FieldManager: c.manager}, subresources...)
	c.must(err)
	return object
}

// Delete asks for an object's deletion, and does not wait for finalizers.
func (c *Cluster) Delete(ref string) {
	c.t.Helper()
	resource, name, _, err := c.resolve(ref)
	c.must(err)
	background := metav1.DeletePropagationBackground
	c.must(resource.Delete(c.t.Context(), name, metav1.DeleteOptions{PropagationPolicy: &background}))
}

// TryGet returns the object that ref names, or an error.
func (c *Cluster) TryGet(ref string) (*unstructured.Unstructured, error) {
	resource, name, subresources, err := c.resolve(ref)
	if err != nil {
		return nil, err
	}
	return resource.Get(c.t.Context(), name, metav1.GetOptions{}, subresources...)
}

// Get returns an object that must exist now.
func (c *Cluster) Get(ref string) *unstructured.Unstructured {
	c.t.Helper()
	object, err := c.TryGet(ref)
	c.must(err)
	return object
}

// GetInto is Get into a typed object.
func (c *Cluster) GetInto(ref string, typed client.Object) {
	c.t.Helper()
	c.must(runtime.DefaultUnstructuredConverter.FromUnstructured(c.Get(ref).Object, typed))
}

// Exists reports whether an object exists now. Where its kind is not served, it does not.
func (c *Cluster) Exists(ref string) bool {
	c.t.Helper()
	_, err := c.TryGet(ref)
	if absent(err) {
		return false
	}
	c.must(err)
	return true
}

// List returns the objects of a kind in the default namespace, without those that an existing cluster keeps for itself.
func (c *Cluster) List(kind string) []unstructured.Unstructured {
	c.t.Helper()
	resource, _, _, err := c.resolve(kind)
	c.must(err)
	list, err := resource.List(c.t.Context(), metav1.ListOptions{})
	c.must(err)
	return slices.DeleteFunc(list.Items, func(o unstructured.Unstructured) bool { return c.existing() != nil && keptByCluster(&o) })
}

// Field returns what a JSONPath such as ".data.key" selects in an object, as kubectl prints it; "" if nothing.
func (c *Cluster) Field(ref, path string) string {
	c.t.Helper()
	return fieldOf(c.Get(ref), path)
}

// FieldOr is Field for an object that may go at any moment. It returns none if there is no such object.
func (c *Cluster) FieldOr(ref, path, none string) string {
	c.t.Helper()
	object, err := c.TryGet(ref)
	if absent(err) {
		return none
	}
	c.must(err)
	return fieldOf(object, path)
}

// Expect ends the test unless a field has that value now.
func (c *Cluster) Expect(ref, path, want string) {
	c.t.Helper()
	c.must(c.checkField(ref, path, want))
}

func (c *Cluster) checkField(ref, path, want string) error {
	object, err := c.TryGet(ref)
	if err != nil {
		return err
	}
	if got, want := fieldOf(object, path), c.env.Expand(want); got != want {
		return fmt.Errorf("%s: %s is %q, want %q", ref, path, got, want)
	}
	return nil
}

func (c *Cluster) resolve(ref string) (resource dynamic.ResourceInterface, name string, subresources []string, err error) {
	kind, rest, _ := strings.Cut(c.env.Expand(ref), "/")
	parts := strings.Split(rest, "/")
	resource, err = c.objects.Resource(kind, c.namespace)
	return resource, parts[0], parts[1:], err
}

func (c *Cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("in %s: %v", c.Name, err)
	}
}

// fieldOf panics on a malformed path, which is a mistake in the test's source.
func fieldOf(object *unstructured.Unstructured, path string) string {
	var out strings.Builder
	parsed := jsonpath.New(path).AllowMissingKeys(true)
	if err := parsed.Parse("{" + path + "}"); err != nil {
		panic(fmt.Sprintf("JSONPath %s: %v", path, err))
	}
	if err := parsed.Execute(&out, object.Object); err != nil {
		return "<" + err.Error() + ">"
	}
	return out.String()
}

func absent(err error) bool {
	return err != nil && (ignoreNotFound(err) == nil || meta.IsNoMatchError(err))
}

func format(text string, args []any) string {
	if len(args) == 0 {
		return text
	}
	return fmt.Sprintf(text, args...)
}
