package propagate

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"

	"hanse.dev/hanse/api/v1alpha1"
)

// health is the outcome of a child that is in order.
func (w *work) health(ctx context.Context) outcome {
	state, message := w.record.health.State, w.record.health.Message
	if check := w.child.options.Check; check != nil {
		var object map[string]any
		if json.Unmarshal(w.record.object, &object) != nil {
			o := trouble(v1alpha1.StateProgressing, v1alpha1.ReasonSyncing, "%s: waiting for its whole content", w.ref).forNow().again()
			o.applied = true
			return o
		}
		state, message = check.Check(object)
	} else if class := w.record.health.StorageClass; class != "" && w.bindsLate(ctx, class) {
		state = v1alpha1.StateReady
	}
	if state == v1alpha1.StateReady {
		return ready
	}
	o := trouble(state, v1alpha1.ReasonProgressing, "%s: %s", w.ref, message)
	o.applied, o.retry = true, w.record.health.StorageClass != "" // the class may yet come
	if state == v1alpha1.StateFailed {
		o.reason = v1alpha1.ReasonUnhealthy
	}
	return o
}

// bindsLate reports whether a storage class binds a claim only once it has a pod. That cannot change in a class.
func (w *work) bindsLate(ctx context.Context, class string) bool {
	if !w.state.boundLate {
		c := client{
			member: w.member, rest: w.conn.REST(), key: types.NamespacedName{Name: class},
			resource: schema.GroupVersionResource{Group: "storage.k8s.io", Version: "v1", Resource: "storageclasses"},
		}
		o, err := c.get(ctx)
		w.state.boundLate = err == nil && o != nil && o.Object["volumeBindingMode"] == "WaitForFirstConsumer"
	}
	return w.state.boundLate
}
