package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr/testr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"

	"hanse.dev/hanse/e2e/internal/harness"
	"hanse.dev/hanse/e2e/internal/proxy"
	"hanse.dev/hanse/membercache"
)

// The tests in this file use membercache as a library, with nothing else of Hanse.

var (
	cacheConfigMaps = corev1.SchemeGroupVersion.WithKind("ConfigMap")
	cacheServices   = corev1.SchemeGroupVersion.WithKind("Service")
)

// cacheUser is a running member with one set, of the objects in the test's namespace that have the label "followed".
type cacheUser struct {
	*membercache.Member
	*membercache.Set[*unstructured.Unstructured]
	e       *harness.Env
	deleted sync.Map // name to final state
}

func startCacheUser(t *testing.T, e *harness.Env, config membercache.Config, o membercache.Options) *cacheUser {
	o.ProbeInterval = 200 * time.Millisecond
	u := &cacheUser{Member: membercache.New("a", o), e: e}
	u.Set = membercache.NewSet(u.Member, membercache.View[*unstructured.Unstructured]{
		Namespace:     e.NS,
		LabelSelector: "followed",
		Reduce: func(o *unstructured.Unstructured, _ membercache.Resource, _ membercache.Detail) *unstructured.Unstructured {
			return o
		},
		OnEvent: func(_ schema.GroupVersionKind, old, cur *unstructured.Unstructured) {
			if cur == nil {
				u.deleted.Store(old.GetName(), old)
			}
		},
	})
	u.Configure(config)
	ctx, cancel := context.WithCancel(klog.NewContext(t.Context(), testr.New(t)))
	stopped := make(chan error)
	go func() { stopped <- u.Start(ctx) }()
	t.Cleanup(func() {
		cancel()
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	})
	return u
}

func (u *cacheUser) waitState(kind schema.GroupVersionKind, want membercache.State) (got membercache.CacheStatus) {
	u.e.Eventually(func() error {
		got = u.Cache(kind).Status()
		return memberWant(got.State == want, "cache %+v of member %+v, want %s", got, u.Status(), want)
	})
	return got
}

func (u *cacheUser) waitReason(want membercache.Reason, inMessage string) {
	u.e.Eventually(func() error {
		got := u.Status()
		return memberWant(got.Reason == want && strings.Contains(got.Message, inMessage), "member %+v, want %s %q", got, want, inMessage)
	})
}

func (u *cacheUser) waitObject(kind schema.GroupVersionKind, name string) (o *unstructured.Unstructured) {
	u.e.Eventually(func() error {
		o, _ = u.Cache(kind).Get(u.e.NS, name)
		return memberWant(o != nil, "the cache lacks %s", name)
	})
	return o
}

func (u *cacheUser) create(ctx context.Context, name string) error {
	conn, err := u.Connection()
	if err != nil {
		return err
	}
	body := fmt.Sprintf(`{"metadata": {"name": %q, "labels": {"followed": ""}}}`, name)
	return conn.REST().Post().AbsPath("/api/v1/namespaces", u.e.NS, "configmaps").Body([]byte(body)).Do(ctx).Error()
}

func memberWant(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

const cacheNote = `{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {followed: ""}}, data: {text: hello}}`

// memberCRD takes a version.
const memberCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.$NS.example.com}
spec:
  group: $NS.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: %s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`

func TestCacheFetchesOnlyWhatIsAskedFor(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, NoHost: true, Proxy: true})
	e.A.Apply(cacheNote, "mine")
	e.A.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: unrelated}}`)
	u := startCacheUser(t, e, membercache.Config{REST: e.A.Admin().Config()}, membercache.Options{})
	u.Need(cacheConfigMaps, membercache.Summary)
	u.Need(cacheServices, membercache.Summary)
	u.waitState(cacheConfigMaps, membercache.Synced)
	if r := u.waitState(cacheServices, membercache.Synced).Resource; !r.HasStatus || !r.Namespaced || r.HasScale || r.Resource != "services" {
		t.Errorf("Services are served as %+v", r)
	}
	conn, err := u.Connection()
	e.Must(err)
	if got := u.Status(); conn.ClusterID() != e.A.Field("ns/kube-system", ".metadata.uid") || !strings.HasPrefix(got.Version, "v1.") {
		t.Errorf("the member is %+v", got)
	}
	mine := u.waitObject(cacheConfigMaps, "mine")
	if mine.Object["data"] != nil || len(mine.GetManagedFields()) == 0 || mine.GetKind() != "ConfigMap" || len(u.Cache(cacheConfigMaps).List()) != 1 {
		t.Errorf("a kind without status is kept as %v, among %d", mine, len(u.Cache(cacheConfigMaps).List()))
	}

	u.Need(cacheConfigMaps, membercache.Whole)
	u.waitState(cacheConfigMaps, membercache.Synced)
	if whole := u.waitObject(cacheConfigMaps, "mine"); whole.Object["data"] == nil {
		t.Errorf("Synced without the whole object: %v", whole)
	}
	e.A.Delete("cm/mine")
	e.Eventually(func() error {
		_, ok := u.deleted.Load("mine")
		return memberWant(ok && len(u.Cache(cacheConfigMaps).List()) == 0, "no deletion was reported")
	})

	for _, r := range e.A.Proxy().Requests(proxy.Verb("list")) {
		if r.Query.Has("resourceVersion") || strings.Contains(r.Accept, "PartialObjectMetadata") && r.Resource == "services" {
			t.Errorf("a list may be stale, or lacks the status: %v", r)
		}
	}
	if asked := e.A.Proxy().Requests(proxy.Discovery); len(asked) != 1 || asked[0].Path != "/api/v1" {
		t.Errorf("discovery for two kinds of one group:%v", asked)
	}
	u.Close()
	e.Eventually(func() error {
		open := e.A.Proxy().Requests(proxy.Verb("watch"), proxy.Open)
		return memberWant(len(open) == 0, "watches outlive their set:%v", open)
	})
}

func TestCacheListsInPages(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, NoHost: true, Proxy: true})
	const n = 510
	for i := range n {
		e.A.Create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", i), Labels: map[string]string{"followed": ""}}})
	}
	u := startCacheUser(t, e, membercache.Config{REST: e.A.Admin().Config()}, membercache.Options{})
	u.Need(cacheConfigMaps, membercache.Metadata)
	u.waitState(cacheConfigMaps, membercache.Synced)
	if got, pages := len(u.Cache(cacheConfigMaps).List()), e.A.Proxy().Requests(proxy.Verb("list")); got != n || len(pages) != 2 {
		t.Errorf("%d objects from:%v", got, pages)
	}
}

func TestAWatchThatFallsBehindResumesWithNoList(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, NoHost: true, Proxy: true})
	p, watches := e.A.Proxy(), []proxy.Match{proxy.Verb("watch"), proxy.Resource("configmaps")}
	u := startCacheUser(t, e, membercache.Config{REST: e.A.Admin().Config()}, membercache.Options{})
	u.Need(cacheConfigMaps, membercache.Whole)
	epoch := u.waitState(cacheConfigMaps, membercache.Synced).Epoch
	conn, err := u.Connection()
	if err != nil {
		t.Fatal(err)
	}

	// The large ones fill the connection, and the small ones the server's buffer for the watch.
	const large, all = 8, 250
	held := p.HoldEvents(watches...)
	for i := range all {
		data := ""
		if i < large {
			data = strings.Repeat("x", 900<<10)
		}
		body := fmt.Appendf(nil, `{"metadata": {"name": "burst-%d", "labels": {"followed": ""}}, "data": {"a": %q}}`, i, data)
		if err := conn.REST().Post().AbsPath("/api/v1/namespaces", e.NS, "configmaps").Body(body).Do(t.Context()).Error(); err != nil {
			t.Fatal(err)
		}
	}
	held.Lift()
	u.waitObject(cacheConfigMaps, fmt.Sprint("burst-", all-1))
	if seen := p.Requests(watches...); len(seen) < 2 {
		t.Fatalf("the server has not dropped the watch, so the test shows nothing:%v", seen)
	}
	if cache := u.Cache(cacheConfigMaps); len(cache.List()) != all || cache.Status().Epoch != epoch {
		t.Errorf("the cache has %d objects, after:%v", len(cache.List()), p.Requests(proxy.Verb("list")))
	}
}

func TestCacheWatchRenewalsAndFailures(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, NoHost: true, Proxy: true})
	p, watches := e.A.Proxy(), []proxy.Match{proxy.Verb("watch"), proxy.Resource("configmaps")}
	config := membercache.Config{REST: e.A.Admin().Config(), WatchTimeout: time.Second, SyncTimeout: 2 * time.Second}
	u := startCacheUser(t, e, config, membercache.Options{})
	u.Need(cacheConfigMaps, membercache.Metadata)
	epoch := u.waitState(cacheConfigMaps, membercache.Synced).Epoch

	p.Reset()
	version := e.A.Apply(cacheNote, "one").GetResourceVersion()
	e.Eventually(func() error {
		return memberWant(len(p.Requests(watches...)) >= 3, "renewals:%v", p.Requests(watches...))
	})
	last := p.Requests(watches...)[2].Query
	if resumed := last.Get("resourceVersion"); len(resumed) < len(version) || len(resumed) == len(version) && resumed < version ||
		last.Get("allowWatchBookmarks") != "true" || !slices.Contains([]string{"1", "2"}, last.Get("timeoutSeconds")) {
		t.Errorf("after version %s a watch was renewed with %v", version, last)
	}
	if lists := p.Requests(proxy.Verb("list")); len(lists) > 0 || u.Cache(cacheConfigMaps).Status().Epoch != epoch {
		t.Errorf("a renewal listed again:%v", lists)
	}

	p.Refuse(http.StatusGone, append(watches, proxy.First(1))...)
	e.Eventually(func() error {
		return memberWant(u.Cache(cacheConfigMaps).Status().Epoch > epoch, "no list after 410 Gone")
	})

	for _, fault := range []func() *proxy.Fault{
		func() *proxy.Fault { return p.Refuse(http.StatusInternalServerError, watches...) },
		func() *proxy.Fault { return p.HoldEvents(watches...) },
	} {
		e.A.Apply(cacheNote, "brief")
		u.waitObject(cacheConfigMaps, "brief")
		u.deleted.Clear()
		failing := fault()
		u.waitState(cacheConfigMaps, membercache.TimedOut)
		e.A.Delete("cm/brief")
		failing.Lift()
		u.waitState(cacheConfigMaps, membercache.Synced)
		if _, reported := u.deleted.Load("brief"); !reported {
			t.Error("what vanished while the watch was failing made no event")
		}
	}
}

func TestCacheTellsRefusalsFromSlowness(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, NoHost: true, Proxy: true})
	reader := e.A.User("reader")
	config := membercache.Config{REST: reader.Config(), SyncTimeout: time.Hour}
	startCacheUser(t, e, config, membercache.Options{}).waitReason(membercache.Forbidden, "Namespace kube-system")

	u := startCacheUser(t, e, config, membercache.Options{SkipIdentity: true})
	widgets := schema.GroupVersionKind{Group: e.NS + ".example.com", Version: "v1", Kind: "Widget"}
	u.Need(cacheConfigMaps, membercache.Metadata)
	u.Need(widgets, membercache.Whole)
	u.waitState(widgets, membercache.NotServed)
	for _, verb := range []string{"list", "watch"} {
		e.Eventually(func() error {
			got := u.Cache(cacheConfigMaps).Status()
			return memberWant(got.State == membercache.Forbidden && strings.Contains(got.Message, "may not "+verb+" configmaps"), "%+v", got)
		})
		reader.Allow(verb, "configmaps widgets.$NS.example.com")
	}
	u.waitState(cacheConfigMaps, membercache.Synced)

	// A failure to ask is not an answer.
	conn, err := u.Connection()
	e.Must(err)
	broken := e.A.Proxy().Refuse(http.StatusServiceUnavailable, proxy.Discovery)
	u.waitState(widgets, membercache.Syncing)
	if _, err := conn.Resolve(t.Context(), widgets); err == nil || errors.Is(err, membercache.ErrNotServed) {
		t.Errorf("failed discovery gave %v", err)
	}
	broken.Lift()

	for range 2 {
		e.A.Apply(memberCRD, "v1")
		u.waitState(widgets, membercache.Synced)
		e.A.Delete("crd/widgets.$NS.example.com")
		u.waitState(widgets, membercache.NotServed)
		e.A.WaitGone("crd/widgets.$NS.example.com")
	}
}

func TestCacheLimitsAndPausesRequests(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, NoHost: true, Proxy: true})
	p := e.A.Proxy()
	u := startCacheUser(t, e, membercache.Config{REST: e.A.Admin().Config()}, membercache.Options{})

	// One kind's 429 pauses nothing else.
	p.RefuseRetryAfter(http.StatusTooManyRequests, 3600, proxy.Resource("services"))
	u.Need(cacheServices, membercache.Metadata)
	e.Eventually(func() error { return memberWant(len(p.Requests(proxy.Resource("services"))) > 0, "no list") })
	e.Must(u.create(t.Context(), "free"))

	p.RefuseRetryAfter(http.StatusTooManyRequests, 3600, proxy.Verb("create"), proxy.First(1))
	p.Reset()
	waiting := make(chan error, 2)
	go func() { waiting <- u.create(t.Context(), "refused") }()
	probes := func(n int) {
		before := len(p.Requests(proxy.Name("kube-system")))
		e.Eventually(func() error {
			return memberWant(len(p.Requests(proxy.Name("kube-system"))) >= before+n, "the probe waits too")
		})
	}
	e.Eventually(func() error { return memberWant(len(e.A.Writes()) == 1, "no write") })
	probes(2)
	go func() { waiting <- u.create(t.Context(), "paused") }()
	probes(3)
	e.A.ExpectWrites(1)

	// A new config ends the connection and all that waits in it.
	u.Configure(membercache.Config{REST: e.A.Admin().Config(), QPS: 0.001})
	if first, second := <-waiting, <-waiting; first == nil || second == nil {
		t.Error("a request outlived its connection")
	}
	u.Close()
	u.Configure(membercache.Config{REST: e.A.Admin().Config(), QPS: 0.002})
	u.waitReason(membercache.Connected, "")
	p.Reset()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	e.Must(u.create(ctx, "first"))
	if err := u.create(ctx, "second"); err == nil {
		t.Error("a request passed the limit")
	}
	e.A.ExpectWrites(1)
}
