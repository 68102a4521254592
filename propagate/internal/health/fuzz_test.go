package health

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"hanse.dev/hanse/api/v1alpha1"
)

// FuzzStatus shows that a status of any shape, which any controller in a member can write, gets a verdict.
func FuzzStatus(f *testing.F) {
	f.Add(`{"apiVersion":"batch/v1","kind":"Job","status":{"conditions":[{"type":"Failed","status":"True","message":"m"},7]}}`)
	f.Add(`{"apiVersion":"v1","kind":"PersistentVolumeClaim","spec":{"storageClassName":"c"},"status":{"phase":"Pending"}}`)
	f.Add(`{"apiVersion":"v1","kind":"Pod","status":{"phase":"Running","containerStatuses":[{"name":1,"state":[]}]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		o := &unstructured.Unstructured{}
		if json.Unmarshal([]byte(text), &o.Object) != nil {
			return
		}
		if s := Of(o, true); s != healthy && s.State != v1alpha1.StateProgressing && s.State != v1alpha1.StateFailed {
			t.Errorf("got %+v", s)
		}
	})
}
