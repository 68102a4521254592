package rounds

import (
	"context"
	"fmt"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// HostRetry is how soon a round asks again for what the host has not given.
const HostRetry = 5 * time.Second

// CRDState is how the definition of a resource stands.
type CRDState uint8

// A resource that is built in has no CRD either.
const (
	CRDPresent CRDState = iota
	CRDDeleting
	CRDAbsent
)

// CRDOf tells a parent that is deleted from one that only goes with its CRD, whose children must stay.
// Live must not be a cache, which might hear of the CRD after the parents' cache has heard of the parent.
func CRDOf(ctx context.Context, live client.Reader, resource schema.GroupResource) (CRDState, error) {
	crd := &metav1.PartialObjectMetadata{}
	crd.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	switch err := live.Get(ctx, client.ObjectKey{Name: resource.String()}, crd); {
	case apierrors.IsNotFound(err):
		return CRDAbsent, nil
	case err != nil:
		return CRDPresent, fmt.Errorf("looking whether the CRD %s is being deleted: %w", resource, err)
	case crd.DeletionTimestamp != nil:
		return CRDDeleting, nil
	}
	return CRDPresent, nil
}

// TooLarge recognises the refusals of the API server and of etcd, whose words come through as an internal error.
func TooLarge(err error) bool {
	return err != nil && (apierrors.IsRequestEntityTooLargeError(err) ||
		strings.Contains(err.Error(), "request is too large") || strings.Contains(err.Error(), "message larger than max"))
}
