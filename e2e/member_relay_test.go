package e2e

import (
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"hanse.dev/hanse/e2e/internal/harness"
)

// memberRelay is a load balancer in front of a member: while it has no server, it accepts connections and keeps them waiting.
type memberRelay struct {
	kubeconfig []byte

	mu      sync.Mutex
	changed sync.Cond
	to      string
	open    []net.Conn
}

func startMemberRelay(t *testing.T, e *harness.Env, m *harness.Cluster) *memberRelay {
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	e.Must(err)
	r := &memberRelay{kubeconfig: memberKubeconfig(e, m, func(c *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) {
		c.Server = "https://" + listener.Addr().String()
	})}
	r.changed.L = &r.mu
	r.release(m)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				defer near.Close()
				far, err := (&net.Dialer{}).DialContext(t.Context(), "tcp", r.await(near))
				if err != nil {
					return
				}
				running.Go(func() {
					_, _ = io.Copy(far, near)
					_ = far.Close()
				})
				_, _ = io.Copy(near, far)
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		r.hold()
		r.release(m)
		running.Wait()
	})
	return r
}

func (r *memberRelay) await(near net.Conn) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.to == "" {
		r.changed.Wait()
	}
	r.open = append(r.open, near)
	return r.to
}

// hold cuts the open connections, and keeps new ones waiting.
func (r *memberRelay) hold() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, conn := range r.open {
		_ = conn.Close()
	}
	r.to, r.open = "", nil
}

func (r *memberRelay) release(to *harness.Cluster) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.to = strings.TrimPrefix(to.Proxy().URL(), "https://")
	r.changed.Broadcast()
}
