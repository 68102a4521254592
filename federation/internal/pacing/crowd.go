package pacing

import (
	"sync"
	"time"

	"hanse.dev/hanse/propagate"
)

const (
	// crowdSize finalizers in flight show that new parents come faster than the host takes them.
	crowdSize = 4
	// crowdLingers bridges the host's pauses.
	crowdLingers = 500 * time.Millisecond
)

// Crowd tells whether new parents are queueing for the host. A first status costs the host more than the finalizer that another
// parent's children are waiting for, so good news waits until the crowd has gone.
type Crowd struct {
	mu       sync.Mutex
	entering int
	until    time.Time
	waiting  map[propagate.Ref]func()
}

// Enter counts the write of a finalizer until done is called.
func (c *Crowd) Enter() (done func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entering++; c.entering >= crowdSize {
		c.until = time.Now().Add(crowdLingers)
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.entering--
	}
}

// Wait reports whether there is a crowd, and if so has wake called once it has gone.
func (c *Crowd) Wait(parent propagate.Ref, wake func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	left := time.Until(c.until)
	if left <= 0 {
		return false
	}
	if c.waiting == nil {
		c.waiting = map[propagate.Ref]func(){}
		time.AfterFunc(left, c.disperse)
	}
	c.waiting[parent] = wake
	return true
}

func (c *Crowd) disperse() {
	var woken map[propagate.Ref]func()
	c.mu.Lock()
	if left := time.Until(c.until); left > 0 {
		time.AfterFunc(left, c.disperse)
	} else {
		woken, c.waiting = c.waiting, nil
	}
	c.mu.Unlock()
	for _, wake := range woken {
		wake()
	}
}
