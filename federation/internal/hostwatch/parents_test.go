package hostwatch

import (
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/json"

	"hanse.dev/hanse/api/v1alpha1"
)

func TestEventsShareAnUnchangedSpecAndEndWithTheError(t *testing.T) {
	const event = `{"type": "MODIFIED", "object": {"metadata": {"name": "a", "generation": 1}, "spec": {"manifests": [{"kind": %q}]}}}`
	stream := fmt.Sprintf(event+event+event, "A", "A", "B") +
		`{"type": "ERROR", "object": {"kind": "Status", "status": "Failure", "reason": "Expired", "code": 410, "message": "too old"}}`
	e := &events{
		clusterScoped: true, cached: toolscache.NewStore(toolscache.MetaNamespaceKeyFunc),
		stream: json.NewDecoderCaseSensitivePreserveInts(strings.NewReader(stream)),
	}
	var manifests [3][]byte
	for i := range manifests {
		_, object, err := e.Decode()
		parent, ok := object.(*v1alpha1.ClusterFederatedResource)
		if err != nil || !ok || e.cached.Update(parent) != nil {
			t.Fatalf("event %d is %#v: %v", i, object, err)
		}
		manifests[i] = parent.Spec.Manifests[0].Raw
	}
	// A restored host can give one generation to two specs.
	if &manifests[0][0] != &manifests[1][0] || string(manifests[2]) != `{"kind": "B"}` {
		t.Errorf("the manifests are %s, and the first two must be one copy", manifests)
	}
	if sort, object, err := e.Decode(); sort != watch.Error || err != nil || !apierrors.IsResourceExpired(apierrors.FromObject(object)) {
		t.Errorf("the last event is %s %#v: %v", sort, object, err)
	}
}
