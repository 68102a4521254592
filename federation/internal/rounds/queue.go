package rounds

import (
	"context"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"hanse.dev/hanse/federation/internal/roster"
	"hanse.dev/hanse/propagate"
)

// Priority orders a queue.
type Priority int

// A change goes before the status of an earlier one, and that before a mere check. A retry is urgent.
const (
	Routine Priority = iota - 2
	Reporting
	Urgent
)

// Queue holds the parents that are due for a round.
type Queue struct {
	priorityqueue.PriorityQueue[propagate.Ref]
}

// NewQueue returns a queue that has metrics if it has a name.
func NewQueue(name string) Queue {
	return Queue{priorityqueue.New(name, func(o *priorityqueue.Opts[propagate.Ref]) {
		o.RateLimiter = workqueue.NewTypedItemExponentialFailureRateLimiter[propagate.Ref](20*time.Millisecond, 10*time.Second)
	})}
}

// Enqueue asks for a round. Of several requests, the highest priority and the earliest time count.
func (q Queue) Enqueue(parent propagate.Ref, p Priority, after time.Duration) {
	q.AddWithOpts(priorityqueue.AddOpts{Priority: new(int(p)), After: after}, parent)
}

// Resync checks each listed parent once in a period, evenly spread, until ctx ends. With no period it returns at once.
func Resync[P any](ctx context.Context, period time.Duration, list func() []P, check func(P)) {
	for period > 0 {
		parents := list()
		start, steps := time.Now(), max(len(parents), 1)
		for i := range steps {
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Until(start.Add(period / time.Duration(steps) * time.Duration(i+1)))):
			}
			if i < len(parents) {
				roster.Woke(roster.CauseResync, 1)
				check(parents[i])
			}
		}
	}
}
