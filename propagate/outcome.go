package propagate

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/membercache"
)

// outcome is how one child stands.
type outcome struct {
	state           v1alpha1.MemberState
	reason, message string
	applied         bool
	provisional     bool
	unsettled       bool // of merged outcomes: see Result
	// retry is set if no event will say when the cause has gone.
	retry bool
	// err is the member's refusal, if that was the cause.
	err error
}

var ready = outcome{state: v1alpha1.StateReady, applied: true}

func trouble(state v1alpha1.MemberState, reason, format string, args ...any) outcome {
	return outcome{state: state, reason: reason, message: fmt.Sprintf(format, args...)}
}

func (o outcome) again() outcome {
	o.retry = true
	return o
}

func (o outcome) forNow() outcome {
	o.provisional = true
	return o
}

// gravity lists the states from the least to the most in need of attention.
var gravity = []v1alpha1.MemberState{
	v1alpha1.StateReady, v1alpha1.StateProgressing, v1alpha1.StateRemoving, v1alpha1.StateDrifted,
	v1alpha1.StatePending, v1alpha1.StateHeld, v1alpha1.StateFailed, v1alpha1.StateUnreachable,
}

// worst merges outcomes. It shows the first of the gravest, and counts the others that are not ready.
func worst(outcomes []outcome) outcome {
	merged, troubled := ready, 0
	applied, provisional, retry, unsettled := true, false, false, false
	for _, o := range outcomes {
		applied, provisional, retry = applied && o.applied, provisional || o.provisional, retry || o.retry
		if o.state != v1alpha1.StateReady {
			troubled++
			unsettled = unsettled || o.reason != v1alpha1.ReasonDrifted && o.reason != v1alpha1.ReasonRemovalHeld
		}
		if slices.Index(gravity, o.state) > slices.Index(gravity, merged.state) {
			merged = o
		}
	}
	if troubled > 1 {
		merged.message += fmt.Sprintf(" (and %d more)", troubled-1)
	}
	merged.applied, merged.provisional, merged.retry, merged.unsettled = applied, provisional, retry, unsettled
	return merged
}

func cacheOutcome(status membercache.CacheStatus) outcome {
	name := membercache.KindName(status.Kind)
	switch status.State {
	case membercache.NotServed:
		return trouble(v1alpha1.StateFailed, v1alpha1.ReasonNotServed,
			"the member does not serve %s; install its CRD, or use a version that the member has", name)
	case membercache.Forbidden:
		return trouble(v1alpha1.StateFailed, v1alpha1.ReasonForbidden, "the cache of %s is forbidden: %s", name, status.Message)
	case membercache.TimedOut:
		return trouble(v1alpha1.StatePending, v1alpha1.ReasonCacheSyncTimeout, "waiting for the cache of %s, which has missed its deadline", name)
	default:
		return trouble(v1alpha1.StatePending, v1alpha1.ReasonSyncing, "waiting for the cache of %s", name).forNow()
	}
}

// refused turns the error of a request about a child into an outcome.
func refused(ref Ref, reason string, err error) outcome {
	var status apierrors.APIStatus
	o := trouble(v1alpha1.StateFailed, reason, "%s: %s", ref, explain(ref, err)).again()
	o.err = err
	switch {
	case errors.Is(err, errBusy), errors.Is(err, context.Canceled):
		o.state, o.reason, o.provisional = v1alpha1.StatePending, v1alpha1.ReasonProgressing, true
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot "):
		o.reason = v1alpha1.ReasonForbidden
	case errors.Is(err, errUnanswered), apierrors.IsTooManyRequests(err), apierrors.IsServiceUnavailable(err), apierrors.IsConflict(err),
		errors.As(err, &status) && status.Status().Code == 504:
		o.state = v1alpha1.StatePending
	}
	return o
}

// explain words an error for a status. The words stay the same from one attempt to the next, and never hold a
// Secret's value, which parsers, validators and webhooks may all quote.
func explain(ref Ref, err error) string {
	var network *net.OpError
	var refusal apierrors.APIStatus
	switch {
	case errors.As(err, &network):
		return "the member did not answer: " + network.Err.Error()
	case ref.GroupKind() != secretKind || !errors.As(err, &refusal):
		return err.Error()
	}
	status := refusal.Status()
	if missingNamespace(err) || apierrors.IsForbidden(err) && isPlainDenial(status) {
		return err.Error()
	}
	parts := []string{fmt.Sprintf("the member refused it with status %d %s", status.Code, status.Reason)}
	for _, cause := range causes(err) {
		if cause.Field != "" {
			parts = append(parts, cause.Field+": "+string(cause.Type))
		}
	}
	return strings.Join(parts, "; ") + " (the member's own words are left out, since they may quote the Secret)"
}

// isPlainDenial recognises the refusals of authorization, quotas and namespaces, which see no content.
func isPlainDenial(status metav1.Status) bool {
	_, cause, _ := strings.Cut(status.Message, " is forbidden: ")
	return !strings.HasPrefix(status.Message, "admission webhook") &&
		(strings.HasPrefix(cause, "User ") || strings.HasPrefix(cause, "exceeded quota") || strings.HasPrefix(cause, "unable to create new content"))
}

func missingNamespace(err error) bool {
	var status apierrors.APIStatus
	return apierrors.IsNotFound(err) && errors.As(err, &status) && status.Status().Details != nil && status.Status().Details.Kind == "namespaces"
}

func causes(err error) []metav1.StatusCause {
	var status apierrors.APIStatus
	if !errors.As(err, &status) || status.Status().Details == nil {
		return nil
	}
	return status.Status().Details.Causes
}
