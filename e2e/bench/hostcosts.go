package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"hanse.dev/hanse/api/v1alpha1"
)

// variant is a parent less one of the things that the host pays for. It has a CRD in a group of its own, where the admission policy
// does not reach.
type variant struct {
	name string
	// schema changes the CRD's.
	schema                    func(map[string]any)
	noStatus, noManagedFields bool
}

var variants = []variant{
	{name: "no policy"},
	{name: "no policy, no CEL rules", schema: dropRules},
	{name: "no policy, no schema", schema: func(schema map[string]any) {
		clear(schema)
		schema["type"], schema["x-kubernetes-preserve-unknown-fields"] = "object", true
	}},
	{name: "no policy, no status", noStatus: true},
	{name: "no policy, no managedFields", noManagedFields: true},
}

func dropRules(schema map[string]any) {
	delete(schema, "x-kubernetes-validations")
	for _, value := range schema {
		if below, ok := value.(map[string]any); ok {
			dropRules(below)
		}
	}
}

// hostCosts times the host's answer to an edit of a ConfigMap, of a parent, and of each variant. They take turns, so that a change in
// the machine's speed meets all alike.
func (t *trial) hostCosts(ctx context.Context, r *rig) error {
	name := nameOf(0)
	model, err := r.readyParent(ctx, name)
	if err != nil {
		return err
	}
	type subject struct {
		name, path string
		dynamic.ResourceInterface
		times []float64
	}
	const inParent = "/spec/manifests/0/data/revision"
	subjects := []*subject{
		{name: "ConfigMap", path: "/data/revision", ResourceInterface: r.host.objects.Resource(configMaps).Namespace(namespace)},
		{name: "parent", path: inParent, ResourceInterface: r.host.objects.Resource(parents).Namespace(namespace)},
	}
	if _, err := subjects[0].Create(ctx, &unstructured.Unstructured{Object: configMap(name, 0)}, metav1.CreateOptions{}); err != nil {
		return err
	}
	for i, v := range variants {
		copies, err := v.install(ctx, r, fmt.Sprintf("v%d.example.com", i), model)
		if err != nil {
			return fmt.Errorf("%s: %w", v.name, err)
		}
		subjects = append(subjects, &subject{name: v.name, path: inParent, ResourceInterface: copies})
	}
	for range t.count(400) {
		for _, s := range subjects {
			// The pause is for the host's own watch of the last edit.
			if err := sleep(ctx, 2*time.Millisecond); err != nil {
				return err
			}
			start := time.Now()
			if _, err := s.Patch(ctx, name, types.JSONPatchType, revisionPatch(s.path, r.nextRevision()), metav1.PatchOptions{}); err != nil {
				return err
			}
			s.times = append(s.times, milliseconds(time.Since(start)))
		}
	}
	for _, s := range subjects {
		t.add(s.name, median(s.times), "ms").against("ConfigMap", median(subjects[0].times))
	}
	return nil
}

// readyParent returns a parent as the controller leaves it, and stops the controller.
func (r *rig) readyParent(ctx context.Context, name string) (*unstructured.Unstructured, error) {
	defer r.killController()
	if err := r.install(ctx); err != nil {
		return nil, err
	}
	if err := errors.Join(r.create(ctx, name, 0), r.converge(ctx)); err != nil {
		return nil, err
	}
	return r.host.objects.Resource(parents).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
}

// install makes the variant's CRD, and a copy of the model by the writes that made that.
func (v variant) install(ctx context.Context, r *rig, group string, model *unstructured.Unstructured) (dynamic.ResourceInterface, error) {
	original, err := r.host.objects.Resource(definitions).Get(ctx, parents.GroupResource().String(), metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	resource, spec := parents, original.Object["spec"].(map[string]any)
	resource.Group, spec["group"] = group, group
	if v.schema != nil {
		v.schema(spec["versions"].([]any)[0].(map[string]any)["schema"].(map[string]any)["openAPIV3Schema"].(map[string]any))
	}
	crd := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	crd.SetGroupVersionKind(original.GroupVersionKind())
	crd.SetName(resource.GroupResource().String())
	if _, err := r.host.objects.Resource(definitions).Create(ctx, crd, metav1.CreateOptions{}); err != nil {
		return nil, err
	}

	copies, object := r.host.objects.Resource(resource).Namespace(namespace), parent(model.GetName(), configMap(model.GetName(), 0))
	object.SetAPIVersion(resource.GroupVersion().String())
	for start := time.Now(); ; time.Sleep(100 * time.Millisecond) { // until the CRD is established
		if _, err = copies.Create(ctx, object, metav1.CreateOptions{}); err == nil || ctx.Err() != nil || time.Since(start) > time.Minute {
			break
		}
	}
	set := func(value map[string]any, subresource ...string) {
		patch, _ := json.Marshal(value) // it came from JSON
		options := metav1.PatchOptions{FieldManager: v1alpha1.FieldManager}
		_, failure := copies.Patch(ctx, model.GetName(), types.MergePatchType, patch, options, subresource...)
		err = cmp.Or(err, failure)
	}
	set(map[string]any{"metadata": map[string]any{"finalizers": model.GetFinalizers()}})
	if !v.noStatus {
		set(map[string]any{"status": model.Object["status"]}, "status")
	}
	if v.noManagedFields {
		set(map[string]any{"metadata": map[string]any{"managedFields": []struct{}{{}}}})
	}
	return copies, err
}
