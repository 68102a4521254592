package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"

	"hanse.dev/hanse/e2e/internal/harness"
	"hanse.dev/hanse/e2e/internal/proxy"
)

const fleetNote = `{apiVersion: v1, kind: ConfigMap, metadata: {name: note}, data: {text: %s}}`

func TestFleetProxyRecords(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, NoHost: true, Proxy: true})
	p, ctx := e.A.Proxy(), t.Context()
	client := kubernetes.NewForConfigOrDie(e.A.Admin().Config())
	notes := client.CoreV1().ConfigMaps(e.NS)
	e.A.Apply(fleetNote, "bypasses")
	dry := []string{metav1.DryRunAll}

	note, err := notes.Get(ctx, "note", metav1.GetOptions{})
	e.Must(err)
	_, err = notes.Update(ctx, note, metav1.UpdateOptions{DryRun: dry})
	e.Must(err)
	e.Must(notes.Delete(ctx, "note", metav1.DeleteOptions{DryRun: dry}))
	e.Must(client.CoreV1().RESTClient().Delete().Namespace(e.NS).Resource("configmaps").Name("note").
		SetHeader("Content-Type", "application/json").Body([]byte(`{"dryRun":["All"]}`)).Do(ctx).Error())
	e.Must(notes.Delete(ctx, "note", metav1.DeleteOptions{}))
	_, err = client.CoreV1().Namespaces().UpdateStatus(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.NS}}, metav1.UpdateOptions{})
	e.Must(err)
	_, err = client.Discovery().ServerGroups()
	e.Must(err)

	var got strings.Builder
	for _, r := range p.Requests(proxy.Not(proxy.Discovery)) {
		fmt.Fprintf(&got, "%s %s/%s/%s/%s dry=%t %d\n", r.Verb, r.Resource, r.Namespace, r.Name, r.Subresource, r.DryRun, r.Status)
	}
	want := e.Expand(`get configmaps/$NS/note/ dry=false 200
update configmaps/$NS/note/ dry=true 200
delete configmaps/$NS/note/ dry=true 200
delete configmaps/$NS/note/ dry=true 200
delete configmaps/$NS/note/ dry=false 200
update namespaces//$NS/status dry=false 200
`)
	if got.String() != want {
		t.Errorf("recorded\n%swant\n%s", &got, want)
	}
	e.ExpectWrites(2)
	if discovery := p.Requests(proxy.Discovery); len(discovery) != 2 || discovery.Bytes() == 0 || p.Connections() != 1 {
		t.Errorf("%d connections, and discovery of %d bytes:%v", p.Connections(), discovery.Bytes(), discovery)
	}
}

func TestFleetProxyFaults(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, NoHost: true, Proxy: true})
	p, ctx := e.A.Proxy(), t.Context()
	p.RequirePrefix("/clusters/a")
	client := kubernetes.NewForConfigOrDie(e.A.Admin().Config())
	notes := client.CoreV1().ConfigMaps(e.NS)
	e.A.Apply(fleetNote, "one")
	get := func(ctx context.Context) error {
		return client.CoreV1().RESTClient().Get().Namespace(e.NS).Resource("configmaps").Name("note").MaxRetries(0).Do(ctx).Error()
	}
	expect := func(what string, ok bool) {
		t.Helper()
		if !ok {
			t.Fatalf("want %s:%v", what, p.Requests())
		}
	}

	p.Refuse(http.StatusForbidden, proxy.Resource("secrets"))
	p.RefuseRetryAfter(http.StatusTooManyRequests, 7, proxy.Verb("get"), proxy.First(1))
	seconds, _ := apierrors.SuggestsClientDelay(get(ctx))
	expect("one 429 with Retry-After", seconds == 7 && get(ctx) == nil)
	p.DropOne()
	expect("one dropped request", get(ctx) != nil && get(ctx) == nil)
	p.DropAnswer(proxy.Write)
	expect("a delete whose answer is lost", notes.Delete(ctx, "note", metav1.DeleteOptions{}) != nil && !e.A.Exists("cm/note"))
	before := p.Before(func(proxy.Request) {
		_, _ = kubernetes.NewForConfigOrDie(e.A.Config()).CoreV1().ConfigMaps(e.NS).
			Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "note"}}, metav1.CreateOptions{})
	})
	expect("an object made just before the request", get(ctx) == nil && before.Hits() == 1)
	p.Heal()

	for _, start := range []func() *proxy.Fault{func() *proxy.Fault { return p.Hang() }, func() *proxy.Fault { return p.Delay(time.Hour) }} {
		fault, answer := start(), make(chan error, 1)
		go func() { answer <- get(ctx) }()
		e.Eventually(func() error { return fleetWant("a held request", fault.Hits() == 1) })
		e.Consistently(300*time.Millisecond, func() error { return fleetWant("no answer", len(answer) == 0) })
		fault.Lift()
		e.Must(<-answer)
	}

	events, err := notes.Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=note"})
	e.Must(err)
	<-events.ResultChan()
	held := p.HoldEvents()
	e.A.Apply(fleetNote, "two")
	select {
	case event := <-events.ResultChan():
		t.Fatalf("a held event arrived: %v", event)
	case <-time.After(500 * time.Millisecond):
	}
	held.Lift()
	expect("the held event", (<-events.ResultChan()).Type == watch.Modified)
	p.Cut(proxy.Verb("watch"))
	for event := range events.ResultChan() {
		expect("the end of the watch", event.Type == watch.Error)
	}

	p.CutConnections()
	e.Eventually(func() error { return fleetWant("no connection", p.Connections() == 0) })
	p.Down()
	e.Eventually(func() error { return fleetWant("a refused connection", errors.Is(get(ctx), syscall.ECONNREFUSED)) })
	e.Must(p.Up())
	e.Must(get(ctx))
}

func TestFleetIdentities(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, NoHost: true})
	for _, id := range []*harness.Identity{e.A.User("ann"), e.A.ServiceAccount("robot")} {
		list := func(namespace string) error {
			_, err := kubernetes.NewForConfigOrDie(id.Config()).CoreV1().ConfigMaps(namespace).List(t.Context(), metav1.ListOptions{})
			return err
		}
		e.Must(fleetWant("no rights at first", apierrors.IsForbidden(list(e.NS))))
		id.Allow("list", "configmaps")
		e.Must(list(e.NS))
		e.Must(fleetWant("no rights elsewhere", apierrors.IsForbidden(list("default"))))
		e.Must(fleetWant("no right to write", apierrors.IsForbidden(id.Cluster().TryApply(fleetNote, "mine"))))
		id.Bind("cluster-admin")
		e.Must(list("default"))
		id.Revoke()
		e.Must(fleetWant("401 once revoked", apierrors.IsUnauthorized(list(e.NS))))
	}
}

func TestFleetPrivateMember(t *testing.T) {
	e := harness.Start(t, harness.Needs{Private: 1, NoHost: true})
	old := e.A.Apply(fleetNote, "old")
	snapshot := e.A.Snapshot()
	e.A.Patch("cm/note", "data: {text: new}")
	e.A.Compact()
	// Events are the one kind that is read from etcd, and never from the API server's cache.
	_, err := kubernetes.NewForConfigOrDie(e.A.Config()).CoreV1().Events(e.NS).
		List(t.Context(), metav1.ListOptions{ResourceVersion: old.GetResourceVersion(), ResourceVersionMatch: metav1.ResourceVersionMatchExact})
	e.Must(fleetWant(fmt.Sprint("an expired version, not ", err), apierrors.IsResourceExpired(err)))
	e.A.Restore(snapshot)
	e.A.Expect("cm/note", ".data.text", "old")
	e.A.Expect("cm/note", ".metadata.resourceVersion", old.GetResourceVersion())

	e.A.StartManager()
	e.A.Apply(`{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
  metadata: {name: token, annotations: {kubernetes.io/service-account.name: default}}}`)
	e.Eventually(func() error { return fleetWant("a token", e.A.Field("secret/token", ".data.token") != "") })
}

func TestFleetWorkloads(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, Workloads: true, NoHost: true})
	for _, name := range []string{"broken", "sound"} {
		e.A.Apply(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, image: "shop:%[1]s"}]}}`, name)
	}
	e.A.Apply(`
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: shop}]}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.$NS.example.com}
spec:
  group: $NS.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
{apiVersion: $NS.example.com/v1, kind: Widget, metadata: {name: one}}`)
	e.A.Expect("widgets.$NS.example.com/one", ".metadata.namespace", "$NS")
	e.A.WaitCondition("deploy/sound", "Available", "True", "")
	e.A.WaitCondition("job/once", "Complete", "True", "")
	e.A.WaitField("deploy/broken", ".status.unavailableReplicas", "1")
	e.Consistently(time.Second, func() error {
		return fleetWant("no ready pod", e.A.Field("deploy/broken", ".status.readyReplicas") == "")
	})
	e.A.Delete("deploy/sound")
	e.Eventually(func() error { return fleetWant("two pods", len(e.A.List("pods")) == 2) })
}

// TestFleetLeavesNothing runs itself as a second test binary, which starts a server and then ends badly.
func TestFleetLeavesNothing(t *testing.T) {
	const role = "HANSE_E2E_DOOMED"
	e := harness.Start(t, harness.Needs{NoHost: true})
	if os.Getenv(role) != "" {
		etcd, err := e.Fleet.StartEtcd(t.Context())
		e.Must(err)
		fmt.Println(etcd.PID(), e.Fleet.Dir)
		_, _ = os.Stdin.Read(make([]byte, 1))
		go panic("on purpose")
		time.Sleep(time.Hour)
	}
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL, 0} {
		doomed := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestFleetLeavesNothing$")
		doomed.Env = append(os.Environ(), role+"=1")
		doomed.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		stdin, inErr := doomed.StdinPipe()
		stdout, outErr := doomed.StdoutPipe()
		e.Must(errors.Join(inErr, outErr, doomed.Start()))
		var server int
		var dir string
		_, err := fmt.Fscanln(bufio.NewReader(stdout), &server, &dir)
		e.Must(errors.Join(err, syscall.Kill(server, 0)))

		// A terminal signals the whole group. With no signal, the end of its input makes it panic.
		e.Must(errors.Join(syscall.Kill(-doomed.Process.Pid, signal), stdin.Close()))
		e.Must(fleetWant("a bad end", doomed.Wait() != nil))
		e.Eventually(func() error {
			// Where nothing reaps orphans, a dead process stays listed as a zombie.
			state, _ := exec.CommandContext(t.Context(), "ps", "-o", "stat=", "-p", fmt.Sprint(server)).Output()
			_, err := os.Stat(dir)
			gone := syscall.Kill(server, 0) != nil || (len(state) > 0 && state[0] == 'Z')
			return fleetWant(fmt.Sprintf("process %d and %s gone after signal %d", server, dir, signal), gone && errors.Is(err, os.ErrNotExist))
		})
	}
}

func fleetWant(what string, ok bool) error {
	if !ok {
		return errors.New("want " + what)
	}
	return nil
}
