// Package federation runs Hanse's controllers on the host: members, parents, and the index from events to parents.
//
// No reconcile here waits for a member. Each member has a connection (package membercache) and a queue (package
// propagate) of its own, and the controllers only hand over targets and merge results.
//
// The package serves the hanse command. The machinery is under internal, one job to a package.
package federation
