package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// KindFederatedController is the kind of a FederatedController.
const KindFederatedController = "FederatedController"

// FederatedController makes a resource on the host a parent, whose children in each member come from a webhook.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=fc,categories=hanse
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Parents,type=string,JSONPath=`.spec.parentResource.resource`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Degraded,type=string,JSONPath=`.status.conditions[?(@.type=="Degraded")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type FederatedController struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec FederatedControllerSpec `json:"spec"`
	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status FederatedControllerStatus `json:"status,omitzero"`
}

// FederatedControllerList is a list of FederatedControllers.
// +kubebuilder:object:root=true
type FederatedControllerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []FederatedController `json:"items"`
}

// FederatedControllerSpec has the shape of a metacontroller CompositeController's, with a placement.
type FederatedControllerSpec struct {
	// ParentResource is the resource on the host whose objects are the parents. It can have one controller.
	ParentResource ParentResource `json:"parentResource"`
	// ChildResources are the resources of which the hooks see and return children.
	// +kubebuilder:validation:MaxItems=64
	// +listType=map
	// +listMapKey=apiVersion
	// +listMapKey=resource
	// +optional
	ChildResources []ChildResource `json:"childResources,omitempty"`
	// Hooks are the webhooks to call.
	Hooks Hooks `json:"hooks"`
	// GenerateSelector labels each child controller-uid=<the parent's UID>. Without it, children must match the parent's spec.selector.
	// +optional
	GenerateSelector bool `json:"generateSelector,omitempty"`
	// ResyncPeriodSeconds repeats a call after this long without one. Default, and 0: never.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=31622400
	// +optional
	ResyncPeriodSeconds int32 `json:"resyncPeriodSeconds,omitempty"`
	// Placement chooses the members of every parent. A parent narrows it with the annotation hanse.dev/cluster-selector.
	Placement Eligibility `json:"placement"`
	// ConflictPolicy says what to do about an object that exists already and that no installation manages. Default: Fail.
	// +optional
	ConflictPolicy ConflictPolicy `json:"conflictPolicy,omitempty"`
}

// ResourceRule names a resource.
type ResourceRule struct {
	// APIVersion is the group and version, such as v1 or apps/v1.
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	APIVersion string `json:"apiVersion"`
	// Resource is the plural name in lower case, such as deployments.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
	Resource string `json:"resource"`
}

// ParentResource chooses a controller's parents.
// +kubebuilder:validation:XValidation:rule="self.apiVersion == oldSelf.apiVersion && self.resource == oldSelf.resource",message="apiVersion and resource are immutable; delete the controller and create it again, which leaves the children running"
// +kubebuilder:validation:XValidation:rule="!self.apiVersion.startsWith('hanse.dev/')",message="Hanse's own kinds cannot be the parents of a hook"
type ParentResource struct {
	ResourceRule `json:",inline"`

	// LabelSelector limits the parents. One that stops matching is finalized if there is a finalize hook, and else left as it is.
	// +optional
	LabelSelector *LabelSelector `json:"labelSelector,omitempty"`
	// IgnoreStatusChanges calls no hook when somebody else changes a parent's status. Hanse's own writes never call one.
	// +optional
	IgnoreStatusChanges bool `json:"ignoreStatusChanges,omitempty"`
}

// ChildResource is a resource in the members, and how its children are updated.
type ChildResource struct {
	ResourceRule `json:",inline"`

	// UpdateStrategy says what happens to a child that differs from what the hook returns.
	// +optional
	UpdateStrategy UpdateStrategy `json:"updateStrategy,omitzero"`
}

// FederatedControllerStatus says whether a controller can do its work.
// +structType=atomic
type FederatedControllerStatus struct {
	// ObservedGeneration is the generation that this status describes.
	// +kubebuilder:default=-1
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions are Ready and, while they are true, Reconciling, Stalled and Degraded.
	// +kubebuilder:validation:MaxItems=8
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
