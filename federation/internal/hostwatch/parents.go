package hostwatch

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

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
) toolscache.SharedIndexInformer {
	switch example.(type) {
	case *v1alpha1.FederatedResource:
		source = i.watching(source, "federatedresources", example)
	case *v1alpha1.ClusterFederatedResource:
		source = i.watching(source, "clusterfederatedresources", example)
	}
	return toolscache.NewSharedIndexInformer(source, example, resync, indexers)
}

func (i Informers) watching(source toolscache.ListerWatcher, resource string, example runtime.Object) toolscache.ListerWatcher {
	return &toolscache.ListWatch{
		ListWithContextFunc: toolscache.ToListerWithContext(source).ListWithContext,
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.Watch = true
			body, err := i.Host.Get().AbsPath("/apis", v1alpha1.GroupVersion.String(), resource).SetHeader("Accept", runtime.ContentTypeJSON).
				SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Stream(ctx)
			if err != nil {
				return nil, err
			}
			reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
			return watch.NewStreamWatcher(&events{body, json.NewDecoder(body), example}, reporter), nil
		},
	}
}

// events is a watch.Decoder for a stream of one known kind.
type events struct {
	body    io.Closer
	stream  *json.Decoder
	example runtime.Object
}

func (e *events) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object json.RawMessage `json:"object"`
	}
	if err := e.stream.Decode(&event); err != nil {
		return "", nil, err
	}
	object := e.example.DeepCopyObject()
	if event.Type == watch.Error {
		object = &metav1.Status{}
	}
	return event.Type, object, kjson.Unmarshal(event.Object, object)
}

func (e *events) Close() { _ = e.body.Close() }
