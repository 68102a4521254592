// Package v1alpha1 holds the kinds of the hanse.dev API group, and the names of Hanse's marks and reasons.
//
// There is no admission webhook, so the markers here are all the validation there is. Every list and
// string has a bound, and whatever the schema admits decodes into these types.
//
// +kubebuilder:object:generate=true
// +groupName=hanse.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of every kind in this package.
var GroupVersion = schema.GroupVersion{Group: "hanse.dev", Version: "v1alpha1"}

// AddToScheme registers the kinds of this package.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion,
		&MemberCluster{}, &MemberClusterList{},
		&FederatedController{}, &FederatedControllerList{},
		&FederatedResource{}, &FederatedResourceList{},
		&ClusterFederatedResource{}, &ClusterFederatedResourceList{},
	)
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
