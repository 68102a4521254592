package hooks

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hanse.dev/hanse/api/v1alpha1"
)

// releaseAll takes Hanse's finalizer and state off every parent of a controller. Host is a JSON client with no base path.
func releaseAll(ctx context.Context, host rest.Interface, c *v1alpha1.FederatedController) error {
	parents := parentsOn{host, resourceOf(c.Spec.ParentResource.ResourceRule)}
	err := parents.release(ctx)
	if !apierrors.IsNotFound(err) || parents.resource.Group == "" {
		return client.IgnoreNotFound(err)
	}
	// The parents may live on under another version.
	group, err := send[metav1.APIGroup](ctx, host.Get().AbsPath("/apis", parents.resource.Group))
	for _, served := range group.Versions {
		parents.resource.Version = served.Version
		if err = parents.release(ctx); !apierrors.IsNotFound(err) {
			break
		}
	}
	return client.IgnoreNotFound(err)
}

func (p parentsOn) release(ctx context.Context) error {
	for next := ""; ; {
		page, err := send[metav1.PartialObjectMetadataList](ctx, p.request(http.MethodGet, "").Param("limit", "500").Param("continue", next).
			SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"))
		if err != nil {
			return err
		}
		var group errgroup.Group
		group.SetLimit(roundWorkers)
		for _, parent := range page.Items {
			group.Go(func() error { return p.releaseOne(ctx, parent) })
		}
		if err, next = group.Wait(), page.Continue; err != nil || next == "" {
			return err
		}
	}
}

func (p parentsOn) releaseOne(ctx context.Context, parent metav1.PartialObjectMetadata) error {
	namespace, name, stale := parent.Namespace, parent.Name, false
	err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if stale {
			if parent, err = send[metav1.PartialObjectMetadata](ctx, p.request(http.MethodGet, namespace).Name(name)); err != nil {
				return err
			}
		}
		if stale = true; !slices.Contains(parent.Finalizers, v1alpha1.Finalizer) {
			return nil
		}
		others := otherFinalizers(parent.Finalizers)
		return p.patch(namespace, name, types.MergePatchType, marks(parent.ResourceVersion, others, "")).Do(ctx).Error()
	})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("releasing %s %s: %w", p.resource.GroupResource(), types.NamespacedName{Namespace: namespace, Name: name}, err)
	}
	return nil
}
