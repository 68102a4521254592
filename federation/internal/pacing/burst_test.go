package pacing

import (
	"testing"
	"time"
)

func TestBurst(t *testing.T) {
	for gap, want := range map[time.Duration]time.Duration{lull / 2: GatherFor, 2 * lull: lull} {
		b, start := &Burst{}, time.Now()
		for now := start; ; {
			b.Note(start.Add(now.Sub(start).Truncate(gap)))
			wait := b.Wait(now, start)
			if now = now.Add(wait); wait > 0 {
				continue
			}
			if now.Sub(start) != want {
				t.Errorf("with a change every %s, a status waits %s, want %s", gap, now.Sub(start), want)
			}
			break
		}
	}
}
