package hostwatch

import (
	"context"
	"io"
	"net/http"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/json"

	"hanse.dev/hanse/api/v1alpha1"
)

// Informers makes the manager's informers. Those of parents decode their own events: client-go reads each ten times over to find
// its end and its kind, which makes that the controller's largest cost.
type Informers struct {
	// Host is a client with no base path.
	Host rest.Interface
}

// New is for the cache's option NewInformer.
func (i Informers) New(
	source toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers,
) (informer toolscache.SharedIndexInformer) {
	if _, isParent := example.(v1alpha1.Parent); !isParent {
		return toolscache.NewSharedIndexInformer(source, example, resync, indexers)
	}
	_, clusterScoped := example.(*v1alpha1.ClusterFederatedResource)
	return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		ListWithContextFunc: toolscache.ToListerWithContext(source).ListWithContext,
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return i.watch(ctx, options, &events{clusterScoped: clusterScoped, cached: informer.GetStore()})
		},
	}, example, resync, indexers)
}

func (i Informers) watch(ctx context.Context, options metav1.ListOptions, e *events) (watch.Interface, error) {
	resource := "federatedresources"
	if options.Watch = true; e.clusterScoped {
		resource = "clusterfederatedresources"
	}
	body, err := i.Host.Get().AbsPath("/apis", v1alpha1.GroupVersion.String(), resource).SetHeader("Accept", runtime.ContentTypeJSON).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Stream(ctx)
	if err != nil {
		return nil, err
	}
	e.body, e.stream = body, json.NewDecoderCaseSensitivePreserveInts(body)
	return watch.NewStreamWatcher(e, apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")), nil
}

// events is a watch.Decoder for a stream of one kind of parent.
type events struct {
	clusterScoped bool
	cached        toolscache.Store
	body          io.Closer
	stream        json.Decoder
}

// subject is what an event is about: a parent, which has the same fields in both kinds, or an error.
type subject struct {
	v1alpha1.FederatedResource

	Code    int32                 `json:"code"`
	Reason  metav1.StatusReason   `json:"reason"`
	Message string                `json:"message"`
	Details *metav1.StatusDetails `json:"details"`
}

func (e *events) Decode() (watch.EventType, runtime.Object, error) {
	s := &subject{}
	event := struct {
		Type   watch.EventType `json:"type"`
		Object *subject        `json:"object"`
	}{Object: s}
	// An error's status is a word, which the decoder objects to, but only after it has read the rest.
	if err := e.stream.Decode(&event); event.Type == watch.Error {
		return watch.Error, &metav1.Status{Status: metav1.StatusFailure, Code: s.Code, Reason: s.Reason, Message: s.Message, Details: s.Details}, nil
	} else if err != nil {
		return "", nil, err
	}
	// What is compiled from a spec holds on to it, so a write of Hanse's own would else leave a second copy.
	cached, _, _ := e.cached.Get(&s.FederatedResource)
	if old, ok := cached.(v1alpha1.Parent); ok && old.GetGeneration() == s.Generation && reflect.DeepEqual(old.GetSpec(), &s.Spec) {
		s.Spec = *old.GetSpec()
	}
	if e.clusterScoped {
		return event.Type, (*v1alpha1.ClusterFederatedResource)(&s.FederatedResource), nil
	}
	return event.Type, &s.FederatedResource, nil
}

func (e *events) Close() { _ = e.body.Close() }
