package pacing

import (
	"testing"
	"time"
)

func TestBurst(t *testing.T) {
	for gap, want := range map[time.Duration]bool{10 * time.Millisecond: true, 100 * time.Millisecond: false} {
		b, now := &Burst{}, time.Now()
		for i := range 50 {
			now = now.Add(gap)
			if b.Note(now); b.Active(now) != (want && i >= 7) {
				t.Fatalf("change %d, %s after the last: active is %v", i+1, gap, b.Active(now))
			}
		}
		if b.Active(now.Add(time.Second)) {
			t.Error("the burst does not end")
		}
	}
}
