// Package pacing limits how often, and how much, the controllers of parents write to the host.
//
// A write to the host costs about as much as one to each member, so results are gathered into few writes.
package pacing

import "time"

const (
	// GatherFor is how long a status waits for members that have not answered.
	GatherFor = 900 * time.Millisecond
	// YieldFor is how long it waits for a member that is working through changes.
	YieldFor = 10 * time.Second
	// CrowdFor is how long a first status waits for a Crowd.
	CrowdFor = 5 * time.Minute
	// Spacing is the least time between two writes of one parent's status.
	Spacing = 400 * time.Millisecond
)
