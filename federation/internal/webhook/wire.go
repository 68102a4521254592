package webhook

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	objects "k8s.io/apimachinery/pkg/util/json"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/membercache"
)

const (
	maxChildren, maxRules = 10_000, 1000
	// A hook that asks to be called again at once gets a pause all the same.
	minResync, maxResync = 100 * time.Millisecond, 366 * 24 * time.Hour
)

// SyncRequest is what the sync and finalize hooks get.
type SyncRequest struct {
	Controller json.RawMessage `json:"controller"`
	Parent     json.RawMessage `json:"parent"`
	Children   Objects         `json:"children"`
	Related    Objects         `json:"related"`
	Finalizing bool            `json:"finalizing"`
	Cluster    Cluster         `json:"cluster"`
	Nodes      []Node          `json:"nodes,omitzero"`
}

// CustomizeRequest is what the customize hook gets.
type CustomizeRequest struct {
	Controller json.RawMessage `json:"controller"`
	Parent     json.RawMessage `json:"parent"`
}

// Cluster is the member that a call is about.
type Cluster struct {
	Name        string            `json:"name"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	Version     string            `json:"version"`
}

// Node is a node that the placement matches.
type Node struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels"`
	Taints []v1alpha1.Taint  `json:"taints"`
}

// Objects holds objects by kind, and then by Key.
type Objects map[string]map[string]json.RawMessage

// Of returns the objects of a kind, which is present from then on even if it has none.
func (o Objects) Of(kind schema.GroupVersionKind) map[string]json.RawMessage {
	name := membercache.KindName(kind)
	if o[name] == nil {
		o[name] = map[string]json.RawMessage{}
	}
	return o[name]
}

// Key names an object among those of its kind.
func Key(version v1alpha1.HookVersion, parentNamespace, namespace, name string) string {
	if namespace == "" || version != v1alpha1.HookV2 && namespace == parentNamespace {
		return name
	}
	return namespace + "/" + name
}

// SyncReply is what the sync and finalize hooks answer.
type SyncReply struct {
	Status      map[string]any
	Children    []map[string]any
	ResyncAfter time.Duration
	Finalized   bool
}

// ParseSync reads a reply. One that does not list its children is an error, so that only an explicit empty list prunes.
// The exception is the last answer of a finalize hook, after which every child goes anyway.
func ParseSync(body []byte, finalizing bool) (*SyncReply, error) {
	var reply map[string]any
	if err := parse(body, &reply); err != nil {
		return nil, err
	}
	r := &SyncReply{}
	var isObject, isFlag bool
	if r.Status, isObject = reply["status"].(map[string]any); !isObject && reply["status"] != nil {
		return nil, errors.New("status must be an object")
	}
	if r.Finalized, isFlag = reply["finalized"].(bool); !isFlag && reply["finalized"] != nil {
		return nil, errors.New("finalized must be true or false")
	}
	r.Finalized = r.Finalized && finalizing
	switch seconds := reply["resyncAfterSeconds"].(type) {
	case nil:
	case int64:
		r.ResyncAfter = resyncAfter(float64(seconds))
	case float64:
		r.ResyncAfter = resyncAfter(seconds)
	default:
		return nil, errors.New("resyncAfterSeconds must be a number")
	}
	children, isList := reply["children"].([]any)
	switch {
	case !isList && (reply["children"] != nil || !r.Finalized):
		return nil, errors.New("it has no list of children; to have none, answer children: []")
	case len(children) > maxChildren:
		return nil, fmt.Errorf("it has %d children, and the limit is %d", len(children), maxChildren)
	}
	for i, item := range children {
		child, isObject := item.(map[string]any)
		if !isObject {
			return nil, fmt.Errorf("children[%d] is not an object", i)
		}
		r.Children = append(r.Children, child)
	}
	return r, nil
}

func resyncAfter(seconds float64) time.Duration {
	if seconds <= 0 {
		return 0
	}
	return max(minResync, time.Duration(min(seconds, maxResync.Seconds())*float64(time.Second)))
}

// RelatedRule chooses objects on the host.
type RelatedRule struct {
	v1alpha1.ResourceRule `json:",inline"`

	LabelSelector     *metav1.LabelSelector `json:"labelSelector"`
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector"`
	Namespace         string                `json:"namespace"`
	Names             []string              `json:"names"`
}

// ParseCustomize reads a reply of the customize hook. It too must have its list, since a sync hook that is given no
// related objects may well answer with no children.
func ParseCustomize(body []byte) ([]RelatedRule, error) {
	var reply struct {
		Rules []RelatedRule `json:"relatedResources"`
	}
	switch err := parse(body, &reply); {
	case err != nil:
		return nil, err
	case reply.Rules == nil:
		return nil, errors.New("it has no list of relatedResources; to have none, answer relatedResources: []")
	case len(reply.Rules) > maxRules:
		return nil, fmt.Errorf("it has %d relatedResources, and the limit is %d", len(reply.Rules), maxRules)
	}
	return reply.Rules, nil
}

// parse words its own errors, because the decoder's quote the input.
func parse[T any](body []byte, into *T) error {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	switch {
	case len(bytes.TrimSpace(body)) == 0:
		return errors.New("it is empty")
	case objects.Unmarshal(body, into) == nil:
		return nil
	case json.Valid(body):
		return errors.New("it is JSON, but not of the shape of a reply")
	default:
		return errors.New("it is not JSON, or is cut off")
	}
}
