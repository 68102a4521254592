// Package rounds holds the steps that a round takes alike for every sort of parent: queueing, the periodic check,
// the timers of members that are leaving, and reading the host's answers. It keeps no state of a parent.
package rounds
