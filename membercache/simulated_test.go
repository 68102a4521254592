package membercache

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"go.uber.org/goleak"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

// The tests in this file run against a simulated server, for faults and orderings that a real one cannot be made to show on demand.
// Package e2e has the tests against real servers.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var configMap = schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}

// andCrash, at the end of a watch's last words, breaks the socket after them.
const andCrash = "!"

type simulated struct {
	*Member
	set    *Set[string]
	server *httptest.Server

	clusterID  atomic.Value
	cutWatches atomic.Bool
	// lastWords has what the next watch sends before it ends.
	lastWords             chan string
	watches               atomic.Int32
	lostProbes            atomic.Int32
	lists, writes, probes atomic.Int32

	mu    sync.Mutex
	lines []string // log lines and callbacks, in order
}

func (s *simulated) note(line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lines = append(s.lines, line)
}

func (s *simulated) noted(text string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Count(strings.Join(s.lines, "\n"), text)
}

func (s *simulated) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch {
	case r.Method != http.MethodGet:
		s.writes.Add(1)
		w.Header().Set("Warning", `299 - "mind the gap"`)
		_, _ = fmt.Fprint(w, `{}`)
	case r.URL.Path == "/version":
		_, _ = fmt.Fprint(w, `{"gitVersion": "v1.2.3"}`)
	case r.URL.Path == "/api/v1/namespaces/kube-system":
		s.probes.Add(1)
		if s.lostProbes.Load() > 0 {
			s.lostProbes.Add(-1)
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		_, _ = fmt.Fprintf(w, `{"metadata": {"uid": %q}}`, s.clusterID.Load())
	case r.URL.Path == "/api/v1":
		_, _ = fmt.Fprint(w, `{"groupVersion": "v1", "resources": [{"name": "configmaps", "kind": "ConfigMap", "namespaced": true}]}`)
	case r.URL.Path != "/api/v1/configmaps":
		w.WriteHeader(http.StatusNotFound)
	case r.URL.Query().Get("watch") == "true":
		w.(http.Flusher).Flush()
		s.watches.Add(1)
		seconds, _ := strconv.Atoi(r.URL.Query().Get("timeoutSeconds"))
		for end := time.Now().Add(time.Duration(seconds) * time.Second); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
			if s.cutWatches.Load() || r.Context().Err() != nil {
				return
			}
			select {
			case words := <-s.lastWords:
				words, crash := strings.CutSuffix(words, andCrash)
				if _, _ = fmt.Fprint(w, words); crash {
					w.(http.Flusher).Flush()
					s.server.CloseClientConnections()
				}
				return
			default:
			}
		}
	default:
		version, kind := "v1", "ConfigMapList"
		if strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata") {
			version, kind = "meta.k8s.io/v1", "PartialObjectMetadataList"
		}
		items := json.RawMessage(fmt.Sprintf(`[{"metadata": {"name": "list-%d"}}]`, s.lists.Add(1)))
		_, _ = fmt.Fprintf(w, `{"apiVersion": %q, "kind": %q, "metadata": {"resourceVersion": "7"}, "items": %s}`, version, kind, items)
	}
}

func simulate(t *testing.T, o Options) *simulated {
	t.Parallel()
	s := &simulated{Member: New("sim", o), lastWords: make(chan string)}
	s.clusterID.Store("first")
	s.server = httptest.NewUnstartedServer(s)
	s.server.EnableHTTP2 = true
	s.server.StartTLS()
	s.set = NewSet(s.Member, View[string]{
		Reduce: func(o *unstructured.Unstructured, _ Resource, d Detail) string {
			return fmt.Sprintf("%s %s %d", o.GetKind(), o.GetName(), d)
		},
		Index:    strings.Fields,
		OnEvent:  func(_ schema.GroupVersionKind, old, cur string) { s.note(fmt.Sprintf("event %q %q", old, cur)) },
		OnStatus: func(c CacheStatus) { s.note(fmt.Sprintf("on %s %d", c.State, c.Epoch)) },
	})
	s.Configure(Config{REST: &rest.Config{Host: s.server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}, SyncTimeout: 2 * time.Second})
	ctx, cancel := context.WithCancel(klog.NewContext(t.Context(), funcr.New(func(_, line string) { s.note(line) }, funcr.Options{})))
	stopped := make(chan error)
	go func() { stopped <- s.Start(ctx) }()
	t.Cleanup(func() {
		cancel()
		if err := <-stopped; err != nil {
			t.Error(err)
		}
		s.server.Close()
		if t.Failed() {
			t.Log(strings.Join(s.lines, "\n"))
		}
	})
	eventually(t, "a connection", func() bool { return s.Status().Reason == Connected })
	return s
}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for end := time.Now().Add(time.Minute); !ok(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (s *simulated) await(t *testing.T, state State) {
	t.Helper()
	eventually(t, string(state), func() bool { return s.set.Cache(configMap).Status().State == state })
}

func TestSimulatedNeedsAreCountedAndDetailFollowsThem(t *testing.T) {
	s := simulate(t, Options{})
	releaseMetadata := s.set.Need(configMap, Metadata)
	eventually(t, "the event, then the state", func() bool { return s.noted("on Synced 1") == 1 })
	if s.noted(`event "" "ConfigMap list-1 0"`) != 1 {
		t.Error("the first list made no event")
	}
	cache := s.set.Cache(configMap)

	releaseWhole := s.set.Need(configMap, Whole)
	if state := cache.Status().State; state == Synced && len(cache.ByIndex("2")) == 0 {
		t.Error("Synced with less detail than was asked for")
	}
	eventually(t, "a second epoch", func() bool { return s.noted("on Synced 2") == 1 })
	if got, _ := cache.Get("", "list-2"); got != "ConfigMap list-2 2" || len(cache.List()) != 1 || len(cache.ByIndex("list-1")) != 0 {
		t.Errorf("the cache holds %q", cache.List())
	}
	if s.noted(`event "ConfigMap list-1 0" ""`) != 1 {
		t.Error("what vanished between the lists made no event")
	}

	releaseWhole()
	releaseWhole()
	eventually(t, "metadata again", func() bool { return len(cache.ByIndex("0")) == 1 })
	releaseMetadata()
	if s.set.Cache(configMap) != nil || len(s.Status().Caches) != 0 || cache.Status().State == Synced {
		t.Error("the cache outlived its last need")
	}
	s.set.Need(configMap, Metadata)
	eventually(t, "an epoch above all earlier ones", func() bool { return s.noted("on Synced 4") == 1 })
}

func TestSimulatedWatchesThatAreAcceptedAndThenCut(t *testing.T) {
	s := simulate(t, Options{ProbeInterval: 100 * time.Millisecond})
	s.set.Need(configMap, Metadata)
	s.await(t, Synced)
	s.cutWatches.Store(true)
	s.await(t, TimedOut)
	eventually(t, "a reminder", func() bool { return s.noted(`"ConfigMap.v1 (TimedOut)"`) > 0 })
	if n := s.noted(`"kind"="ConfigMap" "apiVersion"="v1" "state"="Synced"`); n != 1 {
		t.Errorf("the cache turned Synced %d times while its watches were being cut", n)
	}
	s.cutWatches.Store(false)
	s.await(t, Synced)
}

func TestSimulatedLostProbes(t *testing.T) {
	s := simulate(t, Options{ProbeInterval: 20 * time.Millisecond})
	first, _ := s.Connection()
	s.lostProbes.Store(probeFailures - 1)
	before := s.probes.Load()
	eventually(t, "more probes", func() bool { return s.probes.Load() > before+2*probeFailures })
	if conn, _ := s.Connection(); conn != first {
		t.Fatal("lost answers ended the connection")
	}
	s.lostProbes.Store(1 << 20)
	eventually(t, "a verdict", func() bool { return s.Status().Reason == Unreachable })
	if err := first.REST().Get().AbsPath("/version").Do(t.Context()).Error(); !errors.Is(err, errClosed) {
		t.Errorf("a request on the closed connection gave %v", err)
	}
	s.lostProbes.Store(0)
	eventually(t, "recovery", func() bool { return s.Status().Reason == Connected })
}

func TestSimulatedNoWriteReachesAReplacedCluster(t *testing.T) {
	s := simulate(t, Options{ProbeInterval: time.Hour, Admit: func(id string) error {
		if id != "first" {
			return &Error{Reason: "Replaced", Message: "another cluster"}
		}
		return nil
	}})
	conn, _ := s.Connection()
	write := func() error { return conn.REST().Post().AbsPath("/api/v1/configmaps").Do(t.Context()).Error() }
	if err := errors.Join(write(), write()); err != nil || s.noted("mind the gap") != 1 {
		t.Fatalf("two writes gave %v and %d warning lines", err, s.noted("mind the gap"))
	}
	s.clusterID.Store("second")
	conn.doubt()
	if err := write(); err == nil || s.writes.Load() != 2 {
		t.Errorf("the write gave %v, and the server has had %d", err, s.writes.Load())
	}
	eventually(t, "the caller's reason", func() bool { return s.Status().Reason == "Replaced" })
}

func TestSimulatedMadeUpGroupsAreForgotten(t *testing.T) {
	s := simulate(t, Options{})
	conn, _ := s.Connection()
	if kind, err := conn.KindOf(t.Context(), configMap.GroupVersion().WithResource("configmaps")); kind != configMap {
		t.Fatalf("got %v, %v", kind, err)
	}
	madeUp := func(i int) schema.GroupVersionKind {
		return schema.GroupVersionKind{Group: fmt.Sprint("g", i), Version: "v1", Kind: "Widget"}
	}
	asked := 0
	eventually(t, "the first to go", func() bool {
		if _, err := conn.Resolve(t.Context(), madeUp(asked)); !errors.Is(err, ErrNotServed) {
			t.Fatal(err)
		}
		asked++
		return conn.discovery.groups[madeUp(0).GroupVersion()] == nil
	})
	if conn.discovery.groups[configMap.GroupVersion()] == nil {
		t.Error("a group that exists went too")
	}
}
