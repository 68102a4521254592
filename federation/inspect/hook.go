package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/federation/internal/hooks"
)

// HookParent is a FederatedController's parent in the shape of the other parents. Its spec has only the placement,
// and its status is made from the annotation hanse.dev/state.
type HookParent struct {
	*unstructured.Unstructured
	// Resource is how kubectl names its kind.
	Resource schema.GroupResource

	spec   v1alpha1.ParentSpec
	status v1alpha1.ParentStatus
}

// GetSpec implements v1alpha1.Parent.
func (p *HookParent) GetSpec() *v1alpha1.ParentSpec { return &p.spec }

// GetStatus implements v1alpha1.Parent.
func (p *HookParent) GetStatus() *v1alpha1.ParentStatus { return &p.status }

// HookParentOf finds a parent by a name for its resource, such as "sites", "site" or "sites.example.com".
// It returns nil if no FederatedController serves such a resource.
func HookParentOf(ctx context.Context, host client.Client, resource string, key client.ObjectKey) (*HookParent, error) {
	kinds, _ := host.RESTMapper().KindsFor(schema.ParseGroupResource(resource).WithVersion("")) // with none, no controller matches
	var found *HookParent
	err := eachController(ctx, host, func(c *v1alpha1.FederatedController, served *meta.RESTMapping) error {
		if found != nil || !slices.Contains(kinds, served.GroupVersionKind) {
			return nil
		}
		o := &unstructured.Unstructured{}
		o.SetGroupVersionKind(served.GroupVersionKind)
		if err := host.Get(ctx, key, o); err != nil {
			return err
		}
		found = newHookParent(c, served, o)
		return nil
	})
	return found, err
}

// HookParents lists the parents of all FederatedControllers that have Hanse's finalizer.
func HookParents(ctx context.Context, host client.Client) (all []v1alpha1.Parent, err error) {
	err = eachController(ctx, host, func(c *v1alpha1.FederatedController, served *meta.RESTMapping) error {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(served.GroupVersionKind.GroupVersion().WithKind(served.GroupVersionKind.Kind + "List"))
		if err := host.List(ctx, list); err != nil {
			return fmt.Errorf("listing the parents of the FederatedController %s: %w", c.Name, err)
		}
		for i := range list.Items {
			if slices.Contains(list.Items[i].GetFinalizers(), v1alpha1.Finalizer) {
				all = append(all, newHookParent(c, served, &list.Items[i]))
			}
		}
		return nil
	})
	return all, err
}

// eachController visits those that are at work on a resource that the host serves.
func eachController(ctx context.Context, host client.Client, visit func(*v1alpha1.FederatedController, *meta.RESTMapping) error) error {
	controllers := &v1alpha1.FederatedControllerList{}
	if err := host.List(ctx, controllers); err != nil {
		return err
	}
	for i := range controllers.Items {
		c := &controllers.Items[i]
		resource := c.Spec.ParentResource
		kind, err := host.RESTMapper().KindFor(schema.FromAPIVersionAndKind(resource.APIVersion, "").GroupVersion().WithResource(resource.Resource))
		if meta.IsNoMatchError(err) || !slices.Contains(c.Finalizers, v1alpha1.Finalizer) {
			continue
		} else if err != nil {
			return err
		}
		served, err := host.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
		if err != nil {
			return err
		}
		if err := visit(c, served); err != nil {
			return err
		}
	}
	return nil
}

func newHookParent(c *v1alpha1.FederatedController, served *meta.RESTMapping, o *unstructured.Unstructured) *HookParent {
	p := &HookParent{Unstructured: o, Resource: served.Resource.GroupResource()}
	var state v1alpha1.HookState
	_ = json.Unmarshal([]byte(o.GetAnnotations()[v1alpha1.AnnotationState]), &state) // the controller rebuilds one that cannot be read
	// With a selector that is not valid, the state says so.
	p.spec.Placement, _ = hooks.Narrow(c.Spec.Placement, o.GetAnnotations()[v1alpha1.AnnotationClusterSelector])
	p.status.ObservedGeneration, p.status.Approvals = o.GetGeneration(), state.Approvals

	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Reason: state.Reason, Message: state.Message, ObservedGeneration: o.GetGeneration()}
	for _, m := range state.Members {
		p.status.Members = append(p.status.Members, v1alpha1.MemberStatus{
			Name: m.Name, State: cmp.Or(m.State, v1alpha1.StateReady), Reason: m.Reason, Message: m.Message, Leaving: m.Leaving,
		})
		if ready.Reason == "" && m.Reason != "" {
			ready.Reason, ready.Message = m.Reason, m.Name+": "+m.Message
		}
	}
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(c.Spec.ParentResource.LabelSelector, &v1alpha1.LabelSelector{}).Standard())
	switch ready.Status = metav1.ConditionFalse; {
	case ready.Reason != "":
	case err == nil && !selector.Matches(labels.Set(o.GetLabels())):
		ready.Reason, ready.Message = "NotSelected", "it does not match the labelSelector of the FederatedController "+c.Name
	case len(state.Members) == 0:
		ready.Reason, ready.Message = v1alpha1.ReasonNoMembers, "the FederatedController "+c.Name+" has placed it on no member"
	default:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, v1alpha1.ReasonReady, "nothing is in the way; its status is the hook's"
	}
	p.status.Conditions = []metav1.Condition{ready}
	return p
}
