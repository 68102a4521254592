package hooks

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/federation/internal/pacing"
	"hanse.dev/hanse/federation/internal/rounds"
	"hanse.dev/hanse/membercache"
	"hanse.dev/hanse/propagate"
)

// trouble is what is in the way of a controller, a parent, or a parent in one member.
type trouble struct {
	state           v1alpha1.MemberState
	reason, message string
	// provisional is set if it only awaits a first reading, so that what was stored still stands.
	provisional bool
}

func (t *trouble) equal(other *trouble) bool {
	return t == other || t != nil && other != nil && *t == *other
}

func failure(reason, format string, args ...any) *trouble {
	return &trouble{state: v1alpha1.StateFailed, reason: reason, message: pacing.Shorten(fmt.Sprintf(format, args...))}
}

func waiting(what string) *trouble {
	return &trouble{state: v1alpha1.StatePending, reason: v1alpha1.ReasonSyncing, message: "waiting for " + what, provisional: true}
}

func missingRight(verbs, resource string) *trouble {
	return failure(v1alpha1.ReasonForbidden, "the controller may not %s %s on the host; an admin can grant that in a ClusterRole labelled %s=true",
		verbs, resource, v1alpha1.LabelAggregate)
}

// hostTrouble words the state of a cache on the host.
func hostTrouble(state membercache.State, resource string) *trouble {
	switch state {
	case membercache.Synced:
		return nil
	case membercache.Forbidden:
		return missingRight("list and watch", resource)
	case membercache.NotServed:
		return failure(v1alpha1.ReasonNotServed, "the host does not serve %s in this version; install its CRD, or correct the name", resource)
	case membercache.TimedOut:
		return failure(v1alpha1.ReasonCacheSyncTimeout, "the host did not list and watch %s within --cache-sync-timeout", resource)
	default:
		return waiting("the host's " + resource)
	}
}

func troubleOf(r *propagate.Result) *trouble {
	return &trouble{state: r.State, reason: r.Reason, message: r.Message, provisional: r.Provisional}
}

func discoveryTrouble(err error, resource schema.GroupVersionResource) *trouble {
	if _, disconnected := errors.AsType[*membercache.Error](err); disconnected {
		return waiting("the connection to the host")
	}
	if errors.Is(err, membercache.ErrNotServed) {
		return hostTrouble(membercache.NotServed, resource.GroupResource().String())
	}
	return failure(v1alpha1.ReasonCacheFailed, "the host's discovery of %s fails", resource.GroupVersion())
}

// refusalOf returns nil unless the host objects to what a write holds. It leaves out the host's own words,
// which quote values that a hook may have taken from a Secret.
func refusalOf(what string, err error) *trouble {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	var why []string
	switch {
	case !answered:
		return nil
	case rounds.TooLarge(err):
		why = []string{"it is too large"}
	case deniedByAdmission(err):
		why = []string{"an admission rule denies it"}
	case !apierrors.IsInvalid(err):
		return nil
	case status.ErrStatus.Details != nil:
		for _, cause := range status.ErrStatus.Details.Causes {
			why = append(why, cause.Field+": "+string(cause.Type))
		}
	}
	slices.Sort(why) // the host's order differs from one attempt to the next
	return failure(v1alpha1.ReasonStatusRefused, "the host refuses %s", strings.Join(append([]string{what}, why...), "; "))
}

// deniedByAdmission goes by the words, since a webhook or a policy chooses the status code.
func deniedByAdmission(err error) bool {
	text := err.Error()
	return strings.Contains(text, "admission webhook") && strings.Contains(text, "denied the request") ||
		strings.Contains(text, "ValidatingAdmissionPolicy") && strings.Contains(text, "denied request")
}
