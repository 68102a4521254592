// Package health judges an object by its status: kstatus, corrected where that is too quick to call something healthy.
package health

import (
	"fmt"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/propagate/internal/manifest"
)

// Status is an object's health.
type Status struct {
	// State is StateReady, StateProgressing or StateFailed.
	State   v1alpha1.MemberState
	Message string
	// StorageClass is set on a claim that is healthy after all if that class waits for the first pod.
	StorageClass string
}

var healthy = Status{State: v1alpha1.StateReady}

func progressing(message string) Status {
	return Status{State: v1alpha1.StateProgressing, Message: message}
}

// Of judges an object. A kind without a status subresource is healthy by existing.
func Of(o *unstructured.Unstructured, hasStatus bool) Status {
	if !hasStatus {
		return healthy
	}
	kind := o.GroupVersionKind().GroupKind()
	switch kind.String() {
	case "Job.batch":
		return job(o)
	case "PersistentVolumeClaim":
		if class := awaitedClass(o); class != "" {
			return Status{State: v1alpha1.StateProgressing, Message: "it is not bound", StorageClass: class}
		}
	case "APIService.apiregistration.k8s.io":
		if available, message := condition(o, "Available"); !available {
			return progressing("it is not available: " + message)
		}
	}
	if current, _ := o.Object["status"].(map[string]any); len(current) == 0 && !manifest.BuiltIn(kind.Group) {
		return progressing("it has no status yet; if no controller will give it one, add a healthChecks entry for it")
	}
	return fromKstatus(o)
}

func fromKstatus(o *unstructured.Unstructured) (s Status) {
	// kstatus asserts the types of status fields that any controller in the member can write.
	defer func() {
		if problem := recover(); problem != nil {
			s = progressing(fmt.Sprint("its status cannot be read: ", problem))
		}
	}()
	result, err := status.Compute(o)
	switch {
	case err != nil:
		return progressing("its status cannot be read: " + err.Error())
	case result.Status == status.CurrentStatus:
		return healthy
	case result.Status == status.FailedStatus:
		return Status{State: v1alpha1.StateFailed, Message: result.Message}
	}
	return progressing(result.Message)
}

func job(o *unstructured.Unstructured) Status {
	if complete, _ := condition(o, "Complete"); complete {
		return healthy
	}
	if failed, message := condition(o, "Failed"); failed {
		return Status{State: v1alpha1.StateFailed, Message: "it has failed: " + message}
	}
	return progressing("it is not complete")
}

// awaitedClass returns the storage class of a pending claim for which no pod has been scheduled.
func awaitedClass(o *unstructured.Unstructured) string {
	phase, _, _ := unstructured.NestedString(o.Object, "status", "phase")
	volume, _, _ := unstructured.NestedString(o.Object, "spec", "volumeName")
	if phase != "Pending" || volume != "" || o.GetAnnotations()["volume.kubernetes.io/selected-node"] != "" {
		return ""
	}
	class, _, _ := unstructured.NestedString(o.Object, "spec", "storageClassName")
	return class
}

func condition(o *unstructured.Unstructured, name string) (bool, string) {
	value, _, _ := unstructured.NestedFieldNoCopy(o.Object, "status", "conditions")
	conditions, _ := value.([]any)
	for _, item := range conditions {
		if c, _ := item.(map[string]any); c["type"] == name {
			message, _ := c["message"].(string)
			return c["status"] == "True", message
		}
	}
	return false, "it has no condition " + name
}
