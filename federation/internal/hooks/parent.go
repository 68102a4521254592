package hooks

import (
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/federation/internal/placement"
	"hanse.dev/hanse/federation/internal/related"
	"hanse.dev/hanse/federation/internal/roster"
	"hanse.dev/hanse/propagate"
)

// parent is what is kept of a parent between rounds.
type parent struct {
	runner *runner
	ref    propagate.Ref
	uid    types.UID
	// strays is set when the members are to be searched for children that no row accounts for.
	strays atomic.Bool

	// mu guards the rest, and the links. It is never held across a request.
	mu sync.Mutex
	// object is the newest that is known, from the cache or from a write, and epoch that of the cache at the time.
	object *object
	epoch  uint64
	// foreign counts the changes of the status that were not Hanse's.
	foreign uint64
	// inherited is set while the parent is as an earlier process left it.
	inherited bool
	// unaccounted is set if an earlier process may have put children where the state says nothing of them.
	unaccounted bool
	// earlier are the members that had a row before the start, and have no link yet.
	earlier    map[string]bool
	crdChecked bool
	narrowed   narrowed

	links  map[string]*link
	custom *customization
	ledger
	closed bool
}

// narrowed is the placement of a parent with a selector of its own.
type narrowed struct {
	placed
	config   *config
	selector string
}

// mode is what a round wants of a link.
type mode uint8

const (
	// holding leaves the children as they are.
	holding mode = iota
	// stalling keeps to the last reply, because the input is not all known.
	stalling
	syncing
	finalizing
	removing
)

// order is a round's instruction to a link, and the part of the hook's input that is the host's. It never changes.
type order struct {
	mode            mode
	config          *config
	parent          *object
	excluded        bool // the placement says no to the member
	member          *placement.Member
	nodes           []placement.Match
	related         []related.Selection
	namespaceLabels map[string]string
	// digest covers all but the children and the member's version.
	digest digest
}

// digest has one part for each cause of a call.
type digest struct{ controller, parent, member, nodes, related, children uint64 }

// link is a parent in one member.
type link struct {
	parent *parent
	member *roster.Member
	task   task
	// memory is for the member's first target.
	memory propagate.Memory
	// earlier is set if the member may have children from before the start.
	earlier bool
	// urgent is unset for the work of a restart, and after a failure.
	urgent atomic.Bool

	order  *order
	target *propagate.Target
	result *propagate.Result
	// trouble is why the hook has not been asked, or has not answered, for the current input.
	trouble *trouble
	// refusal is the trouble of the last call.
	refusal *trouble
	// tried is set once the link has a verdict of its own, which replaces the stored row.
	tried bool
	// finalized is set when the finalize hook has no more to do.
	finalized bool

	// status is the member's own, as the hook gets it back. Unless counts is set it is only the parent's from before Hanse.
	status []byte
	counts bool
	// answered is the input of the last good reply. It is zero before the first.
	answered digest
	schedule

	kinds *childKinds
	// misses counts the failures to find the kinds.
	misses int
}

// childKinds are a config's child resources, as one member serves them.
type childKinds struct {
	config     *config
	observer   *propagate.Observer
	strategies map[schema.GroupVersionKind]*v1alpha1.UpdateStrategy
}

// schedule says when a call is due although nothing has changed.
type schedule struct {
	timer *time.Timer
	// called is when the last good reply came, and asked when the hook wants to be called again.
	called, asked time.Time
	// rewrites counts the replies in a row that have changed the children whose change was their cause.
	rewrites int
	// After a failure, no call comes before retry. An edit ends that wait, unless the hook itself has set it.
	failures  int
	failed    digest
	retry     time.Time
	throttled bool
}

func (s *schedule) stop() {
	if s.timer != nil {
		s.timer.Stop()
	}
}

func (p *parent) unlink(name string) {
	l := p.links[name]
	delete(p.links, name)
	l.stop()
	l.member.Forget(p.ref)
}

func (p *parent) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for name := range p.links {
		p.unlink(name)
	}
	if p.custom != nil {
		p.custom.stop()
	}
}

func (l *link) alive() bool { return l.parent.links[l.member.Name] == l }

// gone reports whether the member has confirmed that the children are gone.
func (l *link) gone() bool {
	return l.order != nil && l.order.mode != syncing && l.order.mode != holding && l.result != nil && l.result.Gone
}
