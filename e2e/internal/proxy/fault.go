package proxy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Fault is a disturbance of matching requests that lasts until it is lifted.
type Fault struct {
	match []Match
	// Each step, where set, reports whether the request goes on.
	onRequest func(*Fault, *exchange) bool // before the server sees it
	onAnswer  func(*Fault, *exchange) bool // after the server has acted, before the client knows
	onEvents  func(*Fault, *exchange) bool // before each piece of a watch

	proxy  *Proxy
	hits   atomic.Int64
	once   sync.Once
	lifted chan struct{}
}

// Lift ends the fault. Requests and events that it holds go on, if their client still waits.
func (f *Fault) Lift() {
	f.proxy.mu.Lock()
	f.proxy.faults = slices.DeleteFunc(slices.Clone(f.proxy.faults), func(g *Fault) bool { return g == f })
	f.proxy.mu.Unlock()
	f.once.Do(func() { close(f.lifted) })
}

// Hits counts the requests that the fault has met.
func (f *Fault) Hits() int { return int(f.hits.Load()) }

// Hang accepts requests and never answers. Matching watches that are open already fall silent.
func (p *Proxy) Hang(match ...Match) *Fault {
	return p.add(&Fault{match: match, onRequest: hold, onEvents: hold})
}

// Delay holds each request for d before the server sees it.
func (p *Proxy) Delay(d time.Duration, match ...Match) *Fault {
	return p.add(&Fault{match: match, onRequest: pause(d)})
}

// HoldEvents keeps back what watches send, a streamed initial list included. Nothing is lost.
func (p *Proxy) HoldEvents(match ...Match) *Fault {
	return p.add(&Fault{match: match, onEvents: hold})
}

// DelayEvents makes what watches send late by at least d.
func (p *Proxy) DelayEvents(d time.Duration, match ...Match) *Fault {
	return p.add(&Fault{match: match, onEvents: pause(d)})
}

// Refuse answers new requests with an HTTP status, as an API server would word it.
func (p *Proxy) Refuse(status int, match ...Match) *Fault {
	return p.RefuseRetryAfter(status, 0, match...)
}

// RefuseRetryAfter is Refuse with a Retry-After header.
func (p *Proxy) RefuseRetryAfter(status int, seconds int32, match ...Match) *Fault {
	return p.add(&Fault{match: match, onRequest: func(_ *Fault, x *exchange) bool {
		x.refuse(status, seconds)
		return false
	}})
}

// DropOne aborts the next request before the server sees it.
func (p *Proxy) DropOne(match ...Match) *Fault {
	return p.add(&Fault{match: append(slices.Clone(match), First(1)), onRequest: abort})
}

// DropAnswer lets the server carry out the next request, and aborts it before the client hears the result.
func (p *Proxy) DropAnswer(match ...Match) *Fault {
	return p.add(&Fault{match: append(slices.Clone(match), First(1)), onAnswer: abort})
}

// Before runs do ahead of each request, to stage a race. It runs on the proxy's goroutine.
func (p *Proxy) Before(do func(Request), match ...Match) *Fault {
	return p.add(&Fault{match: match, onRequest: call(do)})
}

// After runs do once the server has carried out a request, and before the client hears the result.
func (p *Proxy) After(do func(Request), match ...Match) *Fault {
	return p.add(&Fault{match: match, onAnswer: call(do)})
}

// Heal lifts every fault.
func (p *Proxy) Heal() {
	for _, f := range p.activeFaults() {
		f.Lift()
	}
}

func (p *Proxy) add(f *Fault) *Fault {
	f.proxy, f.lifted = p, make(chan struct{})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = append(slices.Clone(p.faults), f)
	return f
}

func (p *Proxy) activeFaults() []*Fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.faults
}

type step = func(*Fault, *exchange) bool

// pass takes an exchange through one step of every fault. A fault decides once for each request, because a Match may count.
func (p *Proxy) pass(x *exchange, stepOf func(*Fault) step) bool {
	for _, f := range p.activeFaults() {
		do := stepOf(f)
		if do == nil {
			continue
		}
		hit, decided := x.decided[f]
		if !decided {
			if hit = matches(x.record.Request, f.match); hit {
				f.hits.Add(1)
			}
			if x.decided == nil {
				x.decided = map[*Fault]bool{}
			}
			x.decided[f] = hit
		}
		if hit && !do(f, x) {
			return false
		}
	}
	return true
}

func hold(f *Fault, x *exchange) bool { return wait(f, x, nil) }

func pause(d time.Duration) step {
	return func(f *Fault, x *exchange) bool { return wait(f, x, time.After(d)) }
}

func wait(f *Fault, x *exchange, until <-chan time.Time) bool {
	select {
	case <-f.lifted:
	case <-until:
	case <-x.ended:
		return false
	}
	return true
}

func abort(*Fault, *exchange) bool { return false }

func call(do func(Request)) step {
	return func(_ *Fault, x *exchange) bool {
		do(x.record.snapshot())
		return true
	}
}

func (x *exchange) refuse(code int, retryAfter int32) {
	status := metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure,
		Code:     int32(code),
		Reason:   metav1.StatusReason(strings.ReplaceAll(http.StatusText(code), " ", "")),
		Message:  fmt.Sprintf("the test proxy refused to %s %s", x.record.Verb, x.record.Path),
	}
	if code == http.StatusInternalServerError {
		status.Reason = metav1.StatusReasonInternalError
	}
	if retryAfter > 0 {
		status.Details = &metav1.StatusDetails{RetryAfterSeconds: retryAfter}
		x.w.Header().Set("Retry-After", strconv.Itoa(int(retryAfter)))
	}
	x.w.Header().Set("Content-Type", "application/json")
	x.record.status.Store(int64(code))
	x.w.WriteHeader(code)
	x.complete = json.NewEncoder(x).Encode(status) == nil
}
