package membercache

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// longestPause bounds what one Retry-After can do to a member.
	longestPause = time.Minute
	// maxStuckPlugins bounds the goroutines that a credential plugin which never exits can hold.
	maxStuckPlugins = 32
)

type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// refuse fails a request without sending it.
func refuse(req *http.Request, err error) (*http.Response, error) {
	if req.Body != nil {
		_ = req.Body.Close()
	}
	return nil, err
}

// observed is the layer that every request passes.
func (c *Connection) observed(next http.RoundTripper) http.RoundTripper {
	return roundTripperFunc(func(req *http.Request) (*http.Response, error) {
		if c.ctx.Err() != nil {
			return refuse(req, errClosed)
		}
		resp, err := next.RoundTrip(req)
		switch {
		case err == nil:
			c.member.warnings.record(c.member.log, req, resp)
		case c.ctx.Err() != nil:
			// client-go would sleep and retry after the socket's own error.
			err = errClosed
		}
		return resp, err
	})
}

// gated is the layer that every request but a probe passes. Only the caller's requests may pause the member: a server also answers 429
// to the lists and watches of one kind that it cannot cache, and that must not hold up the other kinds.
func (c *Connection) gated(next http.RoundTripper, mayPause bool) http.RoundTripper {
	return roundTripperFunc(func(req *http.Request) (*http.Response, error) {
		if err := c.await(req); err != nil {
			return refuse(req, err)
		}
		resp, err := next.RoundTrip(req)
		switch {
		case err != nil && errors.Is(req.Context().Err(), context.Canceled):
		case err != nil:
			c.doubt()
			c.probeSoon.send()
		case resp.StatusCode == http.StatusUnauthorized:
			c.probeSoon.send()
		case resp.StatusCode == http.StatusTooManyRequests && mayPause:
			if seconds, err := strconv.Atoi(resp.Header.Get("Retry-After")); err == nil && seconds > 0 {
				c.throttle.pause(time.Duration(min(seconds, int(longestPause.Seconds()))) * time.Second)
				// The retry then waits in the throttle, where closing the connection can reach it.
				resp.Header.Set("Retry-After", "0")
			}
		}
		return resp, err
	})
}

func (c *Connection) await(req *http.Request) error {
	isRead := req.Method == http.MethodGet
	if isRead && req.URL.Query().Get("watch") == "true" {
		return nil
	}
	ctx, cancel := c.bind(req.Context())
	defer cancel()
	if err := c.throttle.wait(ctx); err != nil || isRead {
		return err
	}
	return c.confirm(ctx)
}

// throttle is one member's rate limit and its pause after a 429.
type throttle struct {
	limiter *rate.Limiter

	mu    sync.Mutex
	until time.Time
}

func newLimiter(qps float32) *rate.Limiter {
	if qps <= 0 {
		return rate.NewLimiter(rate.Inf, 0)
	}
	return rate.NewLimiter(rate.Limit(qps), max(1, int(qps)))
}

func (t *throttle) pause(d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if until := time.Now().Add(d); until.After(t.until) {
		t.until = until
	}
}

func (t *throttle) remaining() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Until(t.until)
}

func (t *throttle) wait(ctx context.Context) error {
	for d := t.remaining(); d > 0 && ctx.Err() == nil; d = t.remaining() {
		sleep(ctx, d, nil)
	}
	if err := t.limiter.Wait(ctx); err != nil {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return errorf(Unreachable, "the member's QPS limit leaves no time for the request")
	}
	return nil
}

// abandonStuckPlugin lets a request end while its credential plugin still runs, which client-go offers no way to stop. These are the
// only goroutines that Start does not wait for.
func (m *Member) abandonStuckPlugin(connection context.Context, next http.RoundTripper) http.RoundTripper {
	type answer struct {
		resp *http.Response
		err  error
	}
	return roundTripperFunc(func(req *http.Request) (*http.Response, error) {
		if m.stuckPlugins.Load() >= maxStuckPlugins {
			return refuse(req, errorf(Unreachable, "the credential plugin does not exit"))
		}
		answered, abandoned := make(chan answer), make(chan struct{})
		go func() {
			resp, err := next.RoundTrip(req)
			select {
			case answered <- answer{resp, err}:
			case <-abandoned:
				m.stuckPlugins.Add(-1)
				if err == nil {
					_ = resp.Body.Close()
				}
			}
		}()
		var err error = errClosed
		select {
		case a := <-answered:
			return a.resp, a.err
		case <-req.Context().Done():
			err = req.Context().Err()
		case <-connection.Done():
		}
		m.stuckPlugins.Add(1)
		close(abandoned)
		return nil, err
	})
}
