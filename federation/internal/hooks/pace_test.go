package hooks

import (
	"testing"
	"time"

	"hanse.dev/hanse/federation/internal/pacing"
)

func TestPaceWritesWhenTheAnswersAreIn(t *testing.T) {
	type phase struct {
		from time.Duration
		outlook
	}
	var (
		queued, stuck     = outlook{awaiting: true, busy: true}, outlook{awaiting: true}
		oneLags, oneHangs = outlook{awaiting: true, busy: true, ripe: true}, outlook{awaiting: true, ripe: true}
		done              = outlook{ripe: true}
	)
	const s = time.Second
	for name, c := range map[string]struct {
		phases []phase
		want   time.Duration
	}{
		"all have answered":         {[]phase{{0, done}}, 0},
		"a slow hook's second call": {[]phase{{0, stuck}, {3 * s, done}}, 3 * s},
		"long queues":               {[]phase{{0, queued}, {25 * s, oneLags}, {30 * s, done}}, 30 * s},
		"queues that pause":         {[]phase{{0, queued}, {15 * s, stuck}, {20 * s, queued}, {40 * s, done}}, 40 * s},
		"a lagging queue pauses":    {[]phase{{0, oneLags}, {2 * s, oneHangs}, {2*s + s/2, oneLags}, {5 * s, done}}, 5 * s},
		"a member hangs":            {[]phase{{0, stuck}, {2 * s, oneHangs}}, 2*s + pacing.GatherFor},
		"a member lags for ever":    {[]phase{{0, queued}, {2 * s, oneLags}}, 2*s + pacing.YieldFor},
		"all members hang":          {[]phase{{0, stuck}}, pacing.YieldFor},
		"queues that never end":     {[]phase{{0, queued}}, longestWait},
	} {
		var p pace
		start, at := time.Unix(1000, 0), time.Duration(0)
		for ; at < 2*longestWait; at += s / 10 {
			var now outlook
			for _, phase := range c.phases {
				if phase.from <= at {
					now = phase.outlook
				}
			}
			if p.gather(now, start.Add(at)) <= 0 {
				break
			}
		}
		if at != c.want {
			t.Errorf("%s: written after %s, want %s", name, at, c.want)
		}
		p.Written = start.Add(at)
		if p.caughtUp(); p.Wait(&pacing.Host{}, pacing.News{}, p.Written) != pacing.Spacing {
			t.Errorf("%s: the next write is not spaced", name)
		}
	}
}
