// Package proxy stands between a client and an API server, records each request, and injects faults.
//
// It speaks TLS and HTTP/2 on both sides and adds no credentials: the API server judges the client's own token,
// impersonation headers or certificate.
package proxy

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
)

// Options describe a proxy.
type Options struct {
	// Address is where the proxy listens, and Upstream where the API server does. Both are host:port.
	Address, Upstream string
	// Serving is the proxy's certificate, and Roots verify the API server's.
	Serving tls.Certificate
	Roots   *x509.CertPool
	// KeyPair returns the key of a client's certificate, so that the proxy can present the same one to the API server.
	// Where it returns nil the request gets 401.
	KeyPair func(*x509.Certificate) *tls.Certificate
}

// Proxy is a running proxy. Its methods are safe for concurrent use.
type Proxy struct {
	options Options
	running sync.WaitGroup // the accept loop and every connection

	mu         sync.Mutex
	server     *http.Server // nil while down
	prefix     string
	conns      map[net.Conn]struct{}
	transports map[*tls.Certificate]*http.Transport
	records    []*record
	faults     []*Fault // replaced, never changed, so that requests read it without the lock
}

// record holds a Request that never changes, and beside it the parts that do.
type record struct {
	Request
	status, bytes atomic.Int64
	ended         atomic.Bool
	cut           func()
	beforeReset   bool
}

func (r *record) snapshot() Request {
	s := r.Request
	s.Status, s.Bytes, s.Open = int(r.status.Load()), r.bytes.Load(), !r.ended.Load()
	return s
}

// Start starts a proxy.
func Start(options Options) (*Proxy, error) {
	p := &Proxy{options: options, conns: map[net.Conn]struct{}{}, transports: map[*tls.Certificate]*http.Transport{}}
	return p, p.Up()
}

// URL is the address for a kubeconfig.
func (p *Proxy) URL() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return "https://" + p.options.Address + p.prefix
}

// RequirePrefix serves the API under a path such as /clusters/a, and nowhere else.
func (p *Proxy) RequirePrefix(prefix string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.prefix = prefix
}

// Down closes every connection and refuses new ones, as a dead server does.
func (p *Proxy) Down() {
	p.mu.Lock()
	server := p.server
	p.server = nil
	p.mu.Unlock()
	if server != nil {
		_ = server.Close() // the listener is gone whatever it says
	}
}

// Up listens again after Down.
func (p *Proxy) Up() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.server != nil {
		return errors.New("the proxy is up already")
	}
	listener, err := net.Listen("tcp", p.options.Address)
	if err != nil {
		return err
	}
	server := &http.Server{ // no deadlines: hanging is its job
		Handler:   http.HandlerFunc(p.serve),
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{p.options.Serving}, ClientAuth: tls.RequestClientCert},
		ConnState: p.track,
		ErrorLog:  log.New(io.Discard, "", 0), // clients that vanish are routine here
	}
	p.server = server
	p.running.Go(func() { _ = server.ServeTLS(listener, "", "") })
	return nil
}

// Close stops the proxy for good.
func (p *Proxy) Close() {
	p.Down()
	p.running.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, transport := range p.transports {
		transport.CloseIdleConnections()
	}
}

func (p *Proxy) track(conn net.Conn, state http.ConnState) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch state {
	case http.StateNew:
		p.running.Add(1)
		p.conns[conn] = struct{}{}
	case http.StateClosed:
		delete(p.conns, conn)
		p.running.Done()
	}
}

// Connections counts the clients' open connections.
func (p *Proxy) Connections() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.conns)
}

// CutConnections closes every connection. Clients may connect again at once.
func (p *Proxy) CutConnections() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn := range p.conns {
		_ = conn.(*tls.Conn).NetConn().Close() // it may be closing by itself
	}
}

// Cut aborts the open requests that match, such as the watches of one resource, and leaves their connections open.
func (p *Proxy) Cut(match ...Match) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.records {
		if s := r.snapshot(); s.Open && matches(s, match) {
			r.cut()
		}
	}
}

// Requests returns the matching requests that arrived since Reset, oldest first.
func (p *Proxy) Requests(match ...Match) Requests { return p.find(false, match) }

// Traffic is Requests together with those that were open at Reset, whose Bytes count from then.
func (p *Proxy) Traffic(match ...Match) Requests { return p.find(true, match) }

func (p *Proxy) find(older bool, match []Match) Requests {
	p.mu.Lock()
	defer p.mu.Unlock()
	var found Requests
	for _, r := range p.records {
		if s := r.snapshot(); (older || !r.beforeReset) && matches(s, match) {
			found = append(found, s)
		}
	}
	return found
}

// Reset starts the record afresh.
func (p *Proxy) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	var open []*record
	for _, r := range p.records {
		if !r.ended.Load() {
			r.beforeReset = true
			r.bytes.Store(0)
			open = append(open, r)
		}
	}
	p.records = open
}
