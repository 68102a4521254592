package hooks

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hanse.dev/hanse/api/v1alpha1"
)

// parentsOn makes requests about one resource of the host.
type parentsOn struct {
	host     rest.Interface
	resource schema.GroupVersionResource
}

func (p parentsOn) request(verb, namespace string) *rest.Request {
	root := "/apis"
	if p.resource.Group == "" {
		root = "/api"
	}
	return p.host.Verb(verb).AbsPath(root, p.resource.Group, p.resource.Version).
		NamespaceIfScoped(namespace, namespace != "").Resource(p.resource.Resource)
}

func (p parentsOn) patch(namespace, name string, kind types.PatchType, body []byte) *rest.Request {
	return p.request(http.MethodPatch, namespace).Name(name).Param("fieldManager", v1alpha1.FieldManager).
		SetHeader("Content-Type", string(kind)).Body(body)
}

// marks is a merge patch that sets the finalizers and the state of a parent that has not changed. An empty state is removed.
func marks(version string, finalizers []string, state string) []byte {
	annotations := map[string]*string{v1alpha1.AnnotationState: &state}
	if state == "" { // an approval to abandon the children must not count again if the parent comes back
		annotations = map[string]*string{v1alpha1.AnnotationState: nil, v1alpha1.AnnotationApprove: nil}
	}
	return encode(map[string]any{"metadata": map[string]any{
		"resourceVersion": version, "finalizers": finalizers, "annotations": annotations,
	}})
}

func send[T any](ctx context.Context, req *rest.Request) (answer T, err error) {
	result := req.Do(ctx)
	if err := result.Error(); err != nil {
		return answer, err
	}
	body, _ := result.Raw()
	return answer, json.Unmarshal(body, &answer)
}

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
		others := (&object{finalizers: parent.Finalizers}).otherFinalizers()
		return p.patch(namespace, name, types.MergePatchType, marks(parent.ResourceVersion, others, "")).Do(ctx).Error()
	})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("releasing %s %s: %w", p.resource.GroupResource(), types.NamespacedName{Namespace: namespace, Name: name}, err)
	}
	return nil
}
