// Package hooks runs FederatedControllers.
//
// The supervisor keeps a runner for each controller. A runner follows its parents on the host, and works on them in two ways.
// A round places a parent, gives each of its members an order, and stores what came back. A call, one for each parent and member,
// reads the member's children, asks the hook if anything in its input has changed, and hands the reply to the member as a target.
//
// Start reading at reconcile in round.go, then run in call.go.
//
// Invariants:
//
//   - A runner shares no worker, queue or deadline with another, and neither a round nor a member's worker waits for a hook.
//   - A hook is called only when a digest of its input has changed, a resync is due, or the last call failed. No digest covers
//     what Hanse writes to a parent.
//   - A reply that is not wholly valid changes nothing. The last good one stands.
//   - The controller has its finalizer before any parent has. A parent has it, and its rows, before any member gets an order.
package hooks
