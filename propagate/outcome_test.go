package propagate

import (
	"testing"

	"hanse.dev/hanse/api/v1alpha1"
)

func TestReportedDriftHidesNoUnreadyChild(t *testing.T) {
	drifted := trouble(v1alpha1.StateDrifted, v1alpha1.ReasonDrifted, "a")
	if o := worst([]outcome{ready, drifted}); o.unsettled {
		t.Errorf("drift alone: %+v", o)
	}
	if o := worst([]outcome{trouble(v1alpha1.StateProgressing, v1alpha1.ReasonProgressing, "b"), drifted}); !o.unsettled || o.state != drifted.state {
		t.Errorf("drift beside a child that is not ready: %+v", o)
	}
}
