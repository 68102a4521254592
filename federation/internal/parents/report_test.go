package parents

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hanse.dev/hanse/api/v1alpha1"
)

func TestOnlyGoodNewsWaitsForACrowd(t *testing.T) {
	with := func(state v1alpha1.MemberState, reason string) v1alpha1.ParentStatus {
		return v1alpha1.ParentStatus{Members: []v1alpha1.MemberStatus{{State: v1alpha1.StateReady}, {State: state, Reason: reason}}}
	}
	stalled := with(v1alpha1.StateReady, "")
	stalled.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionStalled, Status: metav1.ConditionTrue}}
	for want, statuses := range map[bool][]v1alpha1.ParentStatus{
		true: {with(v1alpha1.StateReady, ""), with(v1alpha1.StateProgressing, ""), with(v1alpha1.StatePending, v1alpha1.ReasonProgressing)},
		false: {
			{}, stalled, with(v1alpha1.StateUnreachable, ""), with(v1alpha1.StateFailed, ""), with(v1alpha1.StateHeld, ""),
			with(v1alpha1.StatePending, v1alpha1.ReasonCacheSyncTimeout),
		},
	} {
		for _, status := range statuses {
			if got := (&merged{ParentStatus: status}).goodNews(); got != want {
				t.Errorf("%+v: good news is %t", status, got)
			}
		}
	}
}
