// Package parents is the controller of FederatedResources and ClusterFederatedResources.
//
// One reconcile is a round: it compiles the spec, decides where the parent is, which revision and how many
// replicas each member runs, hands each member a target, and
// merges the members' latest results into the status. A result starts another round.
//
// Invariants:
//
//   - A round works from memory and talks only to the host. It never waits for a member.
//   - The finalizer is on a parent before its first target is handed over, and goes after the last member has confirmed.
//   - A decision that cannot be derived again is stored in the status before a target follows from it.
//   - A stored row stands until its member has a verdict, and a status that has not changed is not written.
package parents
