package main

import (
	"slices"
	"testing"
)

func TestRatioIsTheMedianOfEachRunsOwn(t *testing.T) {
	var r report
	for _, run := range [][2]float64{{10, 10}, {30, 10}, {40, 20}} {
		r.add("fan-out", "time", run[0], "s").against("direct", run[1]).atMost(2)
		r.add("fan-out", "memory", run[0], "MiB").atMost(29)
	}
	for i, want := range [][]string{
		{"fan-out", "time", "30 s", "10 to 40", "10 s direct", "2x (1 to 3)", "<= 2x", "met"},
		{"fan-out", "memory", "30 MiB", "10 to 40", "", "", "<= 29 MiB", "MISSED"},
	} {
		if got := r.Figures[i].cells(); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestMedianOfAnEvenCount(t *testing.T) {
	if got := median([]float64{9, 1, 2, 4}); got != 3 {
		t.Errorf("got %v, want 3", got)
	}
}

func TestUnknownScenarioIsRefused(t *testing.T) {
	if chosen, err := choose("latency,fanout"); err == nil {
		t.Errorf("chose %q", chosen)
	}
}
