//go:build browser

package e2e

import (
	"flag"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/e2e/internal/browser"
	"hanse.dev/hanse/e2e/internal/harness"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of the page")

type uiPage struct {
	*browser.Page
	e *harness.Env
}

func openUI(t *testing.T, e *harness.Env) uiPage {
	t.Helper()
	page, err := browser.Open(t.Context(), e.Fleet, startUI(t, e))
	e.Must(err)
	t.Cleanup(page.Close)
	e.Must(page.Call("Emulation.setDeviceMetricsOverride", browser.Params{"width": 1280, "height": 640, "deviceScaleFactor": 1, "mobile": false}, nil))
	e.Must(page.Call("Emulation.setFocusEmulationEnabled", browser.Params{"enabled": true}, nil))
	return uiPage{page, e}
}

func (p uiPage) await(expression, part string) {
	p.e.Eventually(func() error {
		text, err := p.Text(expression)
		if err == nil && !strings.Contains(text, p.e.Expand(part)) {
			err = fmt.Errorf("%s lacks %q: %.2000s", expression, part, text)
		}
		return err
	})
}

func (p uiPage) shows(selector, part string) {
	p.await(fmt.Sprintf("document.querySelector(%q).innerText", selector), part)
}

func (p uiPage) press(keys ...string) {
	for _, key := range keys {
		p.e.Must(p.Press(key))
	}
}

func (p uiPage) shoot(name string) {
	if *screenshots != "" {
		p.e.Must(p.Screenshot(filepath.Join(*screenshots, name+".png")))
	}
}

func TestBrowserShowsALiveFleet(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 3, Proxy: true, Manual: true, Flags: []string{"--probe-interval=1s"}})
	for i, name := range []string{"eu-1", "eu-2", "us-1"} {
		e.RegisterAs(name, e.Members[i].Admin().Kubeconfig(), "region="+name[:2])
	}
	e.StartController()
	const parent = `{apiVersion: hanse.dev/v1alpha1, kind: ClusterFederatedResource, metadata: {name: %[1]s}, spec: {placement: %[2]s, %[4]s
  manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: %[3]q, namespace: $NS}}]}}`
	const eu = `{clusterSelector: {matchLabels: {region: eu}}}`
	e.Apply(parent, "billing", eu, "billing", "")
	e.Apply(parent, "catalogue", `{clusterSelector: {}}`, "catalogue", "")
	e.Apply(parent, "checkout", eu, "checkout", `rollout: {stages: [{name: canary, clusters: [eu-1]}, {name: europe, clusterSelector: {}, approval: true}]},`)
	e.Apply(parent, "search", `{clusters: [eu-2]}`, "search", "")
	p := openUI(t, e)
	p.shows("#summary", "3 of 3 members and 3 of 4 parents")

	e.C.Proxy().Down()
	p.shows("#members tbody tr", "us-1\t✕ Unreachable")
	p.shows("#grid tbody tr", "catalogue")
	p.shows("#grid tbody tr", "?\t✓\t✓")
	p.shoot("light")

	p.press("/", "c", "h", "e", "c")
	p.shows("#range", "1 to 1 of 1")
	p.press("Tab", "Tab", "Tab", "Enter")
	p.shows("dialog[open]", "europe: running")
	p.shows("dialog[open]", "placement.clusterSelector")
	p.await("getComputedStyle(document.body).backgroundColor", "255, 255, 255")
	e.Must(p.Call("Emulation.setEmulatedMedia", browser.Params{"features": []browser.Params{{"name": "prefers-color-scheme", "value": "dark"}}}, nil))
	p.await("getComputedStyle(document.body).backgroundColor", "20, 23, 28")
	p.shoot("dark")
	p.press("Escape")
	p.await("document.activeElement.tagName + ' ' + document.activeElement.textContent", "A checkout")

	e.Apply(parent, "checker", eu, "<img src=x>", "")
	p.shows("#grid tbody tr", "<img src=x>")
	p.await("document.images.length + ' images'", "0 images")
	p.await("performance.getEntriesByType('resource').every((r) => r.name.startsWith(location.origin))", "true")

	e.Controller.Stop()
	e.Host.Proxy().Down()
	p.shows("#problem:not([hidden])", "The host is lost")
	e.Must(e.Host.Proxy().Up())
	p.await("document.querySelector('#problem').hidden", "true")
}

// The statuses are simulated: no controller runs, and the members do not exist.
func TestBrowserCopesWithALargeFleet(t *testing.T) {
	e := harness.Start(t, harness.Needs{PrivateHost: true, Manual: true})
	var rows []v1alpha1.MemberStatus
	for i := range 100 {
		name := fmt.Sprintf("member-%02d", i)
		e.Apply(`{apiVersion: hanse.dev/v1alpha1, kind: MemberCluster, metadata: {name: %s}, spec: {secretRef: {name: none}}}`, name)
		rows = append(rows, v1alpha1.MemberStatus{Name: name, State: v1alpha1.StateReady})
	}
	var writers errgroup.Group
	writers.SetLimit(4)
	for i := range 1000 {
		writers.Go(func() error {
			p := &v1alpha1.FederatedResource{ObjectMeta: metav1.ObjectMeta{Namespace: e.NS, Name: fmt.Sprintf("p%03d", i)}}
			p.Spec.Placement.ClusterSelector = &v1alpha1.LabelSelector{}
			if err := e.Client.Create(t.Context(), p); err != nil {
				return err
			}
			ready := metav1.Condition{Type: "Ready", Status: "True", Reason: "Ready", LastTransitionTime: metav1.Now()}
			if i == 777 {
				ready.Status, ready.Reason = "False", "Progressing"
			}
			p.Status = v1alpha1.ParentStatus{ObservedGeneration: 1, Members: rows, Conditions: []metav1.Condition{ready}}
			return e.Client.Status().Update(t.Context(), p, client.FieldOwner("test"))
		})
	}
	e.Must(writers.Wait())
	p := openUI(t, e)
	p.shows("#range", "1 to 100 of 1000")
	p.shows("#grid tbody tr", "$NS/p777")
	p.await("document.querySelectorAll('#grid td.cell').length", "10000")
	p.shoot("large")
	p.press(strings.Split("/p99 member-4", "")...)
	p.await("document.querySelectorAll('#grid td.cell').length + ' cells'", "100 cells")
}
