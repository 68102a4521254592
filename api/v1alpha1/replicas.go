package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Replicas divides the replicas of one child among the members.
type Replicas struct {
	// Target chooses exactly one manifest or source, of a kind with a scale subresource.
	Target Target `json:"target"`
	// Total is the sum of all shares. Default: the count in the manifest or source, before overrides.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	// +optional
	Total *int32 `json:"total,omitempty"`
	// Weights give each member its part. The first match counts, and a member that matches none gets no replica.
	// Default: equal parts.
	// +kubebuilder:validation:MaxItems=5000
	// +listType=atomic
	// +optional
	Weights []Weight `json:"weights,omitempty"`
}

// Weight applies to each member that passes both clusters and clusterSelector, or to all.
type Weight struct {
	// Clusters names members. An empty list is no member.
	// +kubebuilder:validation:MaxItems=5000
	// +kubebuilder:validation:items:MaxLength=253
	// +optional
	Clusters []string `json:"clusters,omitzero"`
	// ClusterSelector chooses members by label.
	// +optional
	ClusterSelector *LabelSelector `json:"clusterSelector,omitempty"`
	// Weight is the member's part, relative to the others'. With 0 it gets only its min. Default: 1.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	// +optional
	Weight *int32 `json:"weight,omitempty"`
	// Min is the least that the member gets.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	// +optional
	Min int32 `json:"min,omitempty"`
	// Max is the most that the member gets. Default: no limit.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	// +optional
	Max *int32 `json:"max,omitempty"`
}

// ReplicasStatus sums up the members' shares.
type ReplicasStatus struct {
	// Desired is the sum of the shares.
	Desired int32 `json:"desired"`
	// Ready is how many replicas are ready, in the members that can be reached.
	Ready int64 `json:"ready"`
}

// Share is one member's part of the replicas. The member is told to run Desired plus Surplus.
type Share struct {
	// Desired is what the division gives the member.
	Desired int32 `json:"desired"`
	// Ready is how many replicas are ready there.
	Ready int32 `json:"ready"`
	// Surplus is what the member has given up, and runs until the receivers are ready.
	// +optional
	Surplus int32 `json:"surplus,omitempty"`
	// Since is when the surplus began.
	// +optional
	Since *metav1.Time `json:"since,omitempty"`
	// Receiving is set while a surplus elsewhere waits for this member.
	// +optional
	Receiving bool `json:"receiving,omitempty"`
	// Path is the JSON pointer to the child's count, if the member does not keep that at /spec/replicas.
	// +kubebuilder:validation:MaxLength=128
	// +optional
	Path string `json:"path,omitempty"`
}

// Reasons that come with replicas.
const (
	ReasonReplicasImpossible = "ReplicasImpossible"
	ReasonNotScalable        = "NotScalable"
	ReasonHandingOver        = "HandingOver"
)
