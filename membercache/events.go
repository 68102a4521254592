package membercache

import (
	"context"
	"errors"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/json"
)

var errNoEvent = errors.New("the watch sent something that is not an event")

// watchWhole is the dynamic client's Watch at a third of the cost: that one reads each event many times over to find its end and its kind.
func (c *Connection) watchWhole(ctx context.Context, r Resource, namespace string, options metav1.ListOptions) (watch.Interface, error) {
	root := "/apis"
	if r.Group == "" {
		root = "/api"
	}
	options.Watch = true
	body, err := c.reader.Get().AbsPath(root, r.Group, r.Version).NamespaceIfScoped(namespace, namespace != "").Resource(r.Resource).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Stream(ctx)
	if err != nil {
		return nil, err
	}
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return watch.NewStreamWatcher(wholeEvents{body, json.NewDecoderCaseSensitivePreserveInts(body)}, reporter), nil
}

// wholeEvents is a watch.Decoder for JSON objects of any kind.
type wholeEvents struct {
	body   io.Closer
	stream json.Decoder
}

func (e wholeEvents) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object any             `json:"object"`
	}
	if err := e.stream.Decode(&event); err != nil {
		return "", nil, err
	}
	object, _ := event.Object.(map[string]any)
	switch event.Type {
	case watch.Added, watch.Modified, watch.Deleted, watch.Bookmark, watch.Error:
		if object["kind"] != nil {
			return event.Type, &unstructured.Unstructured{Object: object}, nil
		}
	}
	return "", nil, errNoEvent
}

func (e wholeEvents) Close() { _ = e.body.Close() }
