package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	"hanse.dev/hanse/api/v1alpha1"
)

const itemDefinition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: items.example.com}
spec:
  group: example.com
  names: {plural: items, kind: Item}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}`

const itemController = `
apiVersion: hanse.dev/v1alpha1
kind: FederatedController
metadata: {name: items}
spec:
  parentResource: {apiVersion: example.com/v1, resource: items}
  childResources: [{apiVersion: v1, resource: configmaps, updateStrategy: {method: InPlace}}]
  generateSelector: true
  hooks: {sync: {webhook: {url: %q}}}
  placement: {clusterSelector: {}}`

var (
	items       = schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "items"}
	definitions = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	controllers = v1alpha1.GroupVersion.WithResource("federatedcontrollers")
)

// instantHook answers with the child that the parent's spec holds.
func instantHook(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Parent   struct{ Spec json.RawMessage }
		Children map[string]map[string]struct{}
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_ = json.NewEncoder(w).Encode(map[string]any{
		"status": map[string]int{"children": len(request.Children["ConfigMap.v1"])}, "children": []json.RawMessage{request.Parent.Spec},
	})
}

// hook is the fan-out again, with the same children from a hook.
func (t *trial) hook(ctx context.Context, r *rig) error {
	var calls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		instantHook(w, r)
	}))
	defer server.Close()
	if err := r.installHook(ctx, server.URL); err != nil {
		return err
	}

	cost, err := r.fanOut(ctx, t.count(1000), func(ctx context.Context, name string, revision int) error {
		_, err := r.host.objects.Resource(items).Namespace(namespace).Create(ctx, &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "example.com/v1", "kind": "Item", "metadata": map[string]any{"name": name}, "spec": configMap(name, revision),
		}}, metav1.CreateOptions{})
		return err
	})
	if err != nil {
		return err
	}
	t.add("time", cost.took.Seconds(), "s").against("from manifests", t.standard.took.Seconds()).atMost(1.5)
	t.add("calls for a parent and member", float64(calls.Load())/cost.parents/float64(len(r.members)), "").atMost(2)
	t.add("host writes for a parent", cost.hostWrites/cost.parents, "").atMost(2.2)
	t.add("controller CPU", cost.cpu.controller, "s").against("from manifests", t.standard.cpu.controller)
	t.addServers(cost.cpu, "from manifests", t.standard.cpu)
	t.add("resident memory", cost.after.resident, "MiB")
	return nil
}

func (r *rig) installHook(ctx context.Context, url string) error {
	for resource, text := range map[schema.GroupVersionResource]string{definitions: itemDefinition, controllers: fmt.Sprintf(itemController, url)} {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(text), &object.Object); err != nil {
			return err
		}
		if _, err := r.host.objects.Resource(resource).Create(ctx, object, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	err := r.controller.Await(ctx, func(ctx context.Context) error { return allReady(ctx, r.host.objects.Resource(controllers)) })
	if err != nil {
		return err
	}
	defer r.resetRequests()
	return sleep(ctx, 5*time.Second) // as in install
}
