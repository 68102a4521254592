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

func TestStatusesTakeTurnsOnlyAmongEdits(t *testing.T) {
	b, now := &Burst{}, time.Now()
	b.Note(now)
	for due := time.Duration(0); due < 2*time.Second; due += turnEvery {
		if wait, granted := b.Turn(now); granted != (due <= time.Second) || granted && wait != due || !granted && wait <= 0 {
			t.Fatalf("the status due at %s waits %s; granted: %t", due, wait, granted)
		}
	}
	for range 2 {
		if wait, granted := b.Turn(now.Add(lively)); wait != 0 || !granted {
			t.Fatalf("with no edit about, a status waits %s; granted: %t", wait, granted)
		}
	}
}
