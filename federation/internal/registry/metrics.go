package registry

import (
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"hanse.dev/hanse/membercache"
)

var (
	memberReady = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "hanse_member_ready",
		Help: "1 if the member is connected, else 0.",
	}, []string{"member"})
	cacheSynced = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "hanse_member_cache_synced",
		Help: "1 if the member's cache of the kind is synced, else 0.",
	}, []string{"member", "kind"})
	cacheSyncSeconds = promauto.With(metrics.Registry).NewHistogram(prometheus.HistogramOpts{
		Name:    "hanse_member_cache_sync_seconds",
		Help:    "Time that a cache of a connected member took to become synced.",
		Buckets: prometheus.ExponentialBuckets(0.01, 3, 11),
	})
	cacheSyncTimeouts = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "hanse_member_cache_sync_timeouts_total",
		Help: "Times that the member's cache of the kind missed its deadline.",
	}, []string{"member", "kind"})
)

// requestsByHost is controller-runtime's count of client-go's requests, which has series for every address ever called. Registering a
// twin is the only way to reach it.
var requestsByHost = func() *prometheus.CounterVec {
	twin := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "rest_client_requests_total",
		Help: "Number of HTTP requests, partitioned by status code, method, and host.",
	}, []string{"code", "method", "host"})
	if registered, ok := errors.AsType[prometheus.AlreadyRegisteredError](metrics.Registry.Register(twin)); ok {
		if original, ok := registered.ExistingCollector.(*prometheus.CounterVec); ok {
			return original
		}
	}
	return twin
}()

// memberMetrics keeps one member's series. The label kind is the kind and its group, as in "Deployment.apps".
type memberMetrics struct {
	name string

	mu    sync.Mutex
	kinds map[string]bool // those that have series, and whether each is synced
	hosts sets.Set[string]
}

// calls notes an address of the member.
func (m *memberMetrics) calls(config *rest.Config) {
	if server, _, err := rest.DefaultServerUrlFor(config); err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.hosts.Insert(server.Host)
	}
}

func (m *memberMetrics) set(status membercache.Status) {
	kinds := map[string]bool{}
	for _, c := range status.Caches {
		kind := c.Kind.GroupKind().String()
		otherVersions, seen := kinds[kind]
		kinds[kind] = c.State == membercache.Synced && (otherVersions || !seen)
	}
	memberReady.WithLabelValues(m.name).Set(gaugeValue(status.Reason == membercache.Connected))
	m.replaceKinds(kinds)
}

func (m *memberMetrics) replaceKinds(kinds map[string]bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for kind := range m.kinds {
		if _, stays := kinds[kind]; !stays {
			cacheSynced.DeleteLabelValues(m.name, kind)
			cacheSyncTimeouts.DeleteLabelValues(m.name, kind)
		}
	}
	for kind, synced := range kinds {
		cacheSynced.WithLabelValues(m.name, kind).Set(gaugeValue(synced))
		// An alert on the increase needs the zero that came before.
		cacheSyncTimeouts.WithLabelValues(m.name, kind).Add(0)
	}
	m.kinds = kinds
}

func (m *memberMetrics) cacheChanged(c membercache.CacheStatus, elapsed time.Duration) {
	if c.State == membercache.Synced {
		cacheSyncSeconds.Observe(elapsed.Seconds())
	}
	if c.State == membercache.TimedOut {
		cacheSyncTimeouts.WithLabelValues(m.name, c.Kind.GroupKind().String()).Inc()
	}
}

func (m *memberMetrics) remove() {
	m.replaceKinds(nil)
	memberReady.DeleteLabelValues(m.name)
	cacheSyncTimeouts.DeletePartialMatch(prometheus.Labels{"member": m.name})
	m.mu.Lock()
	defer m.mu.Unlock()
	for host := range m.hosts {
		requestsByHost.DeletePartialMatch(prometheus.Labels{"host": host})
	}
}

func gaugeValue(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
