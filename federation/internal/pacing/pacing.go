// Package pacing limits how often, and how much, the controllers of parents write to the host.
//
// A write to the host costs about as much as one to each member, so results are gathered into few writes.
package pacing

import (
	"strings"
	"time"
	"unicode/utf8"
)

const (
	// GatherFor is how long a status waits for members that have not answered.
	GatherFor = 900 * time.Millisecond
	// YieldFor is how long it waits for a member that is working through changes.
	YieldFor = 10 * time.Second
	// CrowdFor is how long a first status waits for a Crowd.
	CrowdFor = 5 * time.Minute
	// Spacing is the least time between two writes of one parent's status.
	Spacing = 400 * time.Millisecond

	// MaxMessages keeps the status of a parent on thousands of troubled members small enough to store.
	MaxMessages      = 20
	maxMessageLength = 1024
)

// Shorten makes a message fit a row, a condition or an event.
func Shorten(message string) string {
	message = strings.ToValidUTF8(message, "?")
	if len(message) <= maxMessageLength {
		return message
	}
	end := maxMessageLength - len("...")
	for !utf8.RuneStart(message[end]) {
		end--
	}
	return message[:end] + "..."
}
