package pacing

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestWhatAStatusWaitsFor(t *testing.T) {
	crowd := func(h *Host, _ *Status) {
		for range crowdSize {
			defer h.Crowd.Enter()()
		}
	}
	// Ten other statuses have their turns already.
	queue := func(h *Host, _ *Status) {
		h.Burst.Note(time.Now().Add(-lull))
		for range 10 {
			h.Burst.Turn(time.Now())
		}
	}
	for name, c := range map[string]struct {
		arrange func(*Host, *Status)
		news    News
		want    time.Duration
	}{
		"nothing":                {func(*Host, *Status) {}, News{}, 0},
		"the last write":         {func(_ *Host, s *Status) { s.Written = time.Now() }, News{}, Spacing},
		"its own members":        {func(*Host, *Status) {}, News{Wait: time.Second}, time.Second},
		"good news, in a crowd":  {crowd, News{AfterCrowd: func() {}}, CrowdFor},
		"bad news, in a crowd":   {crowd, News{}, 0},
		"its turn":               {queue, News{}, 10 * turnEvery},
		"an edit's, among turns": {queue, News{OfEdit: true}, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			var h Host
			var s Status
			c.arrange(&h, &s)
			wait := s.Wait(&h, c.news, time.Now())
			if wait != c.want {
				t.Errorf("%s: it waits %s, want %s", name, wait, c.want)
			}
			time.Sleep(wait)
			c.arrange(&h, new(Status))
			c.news.Wait = 0
			if again := s.Wait(&h, c.news, time.Now()); again != 0 {
				t.Errorf("%s: it has waited, and waits another %s", name, again)
			}
		})
	}
}
