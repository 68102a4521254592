package e2e

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"hanse.dev/hanse/e2e/internal/harness"
	"hanse.dev/hanse/e2e/internal/proxy"
)

func TestHookControllerComesAndGoes(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, Proxy: true})
	h := startHook(t, e, siteHook)
	h.control("sites", "")
	e.WaitCondition("fc/sites", "Ready", "False", "NotServed", "install its CRD")

	noList := e.Host.Proxy().Refuse(403, proxy.Resource("sites"), proxy.Verb("list", "watch"))
	hookCRD{}.install(e.Host)
	e.WaitCondition("fc/sites", "Ready", "False", "Forbidden", "list and watch sites.", "aggregate-to-controller")
	noStatus := e.Host.Proxy().Refuse(403, proxy.Resource("sites"), proxy.Subresource("status"))
	noList.Lift()
	one := applySite(e, "one", "{color: red}")
	e.WaitCondition("fc/sites", "Ready", "False", "Forbidden", "patch sites.", "/status")
	noStatus.Lift()
	e.WaitReady("fc/sites")
	e.WaitField(one, ".status.pages", "1")
	uid := e.A.Field("cm/one", ".metadata.uid")
	stays := func() { e.A.Expect("cm/one", ".metadata.uid", uid) }

	if err := e.TryApply(`{apiVersion: hanse.dev/v1alpha1, kind: FederatedController, metadata: {name: sites},
  spec: {parentResource: {apiVersion: v1, resource: secrets}, placement: {clusters: []}, hooks: {sync: {webhook: {url: %q}}}}}`,
		h.URL); err == nil || !strings.Contains(err.Error(), "immutable") {
		t.Errorf("changing parentResource: %v", err)
	}
	e.Apply(`{apiVersion: hanse.dev/v1alpha1, kind: FederatedController, metadata: {name: rival},
  spec: {parentResource: {apiVersion: $NS.example.com/v1, resource: sites}, placement: {clusters: []}, hooks: {sync: {webhook: {url: %q}}}}}`, h.URL)
	e.WaitCondition("fc/rival", "Ready", "False", "Conflict", "sites serves")
	e.Delete("fc/rival")
	h.settle()

	e.Patch("fc/sites", "spec: {hooks: {sync: {webhook: {timeout: 20s}}}}")
	h.expect(map[string]int{"one@a": 1})
	e.Expect(one, ".metadata.finalizers[*]", "hanse.dev/children")

	e.Delete("fc/sites")
	e.WaitGone("fc/sites")
	e.Expect(one, ".metadata.finalizers", "")
	e.Expect(one, ".metadata.annotations", "")
	e.Eventually(func() error {
		if open := e.Host.Proxy().Requests(proxy.Resource("sites"), proxy.Open); len(open) > 0 {
			return fmt.Errorf("still watching: %v", open)
		}
		return nil
	})
	stays()

	h.control("sites", "")
	e.WaitField(one, ".metadata.finalizers[*]", "hanse.dev/children")
	h.await(1)
	e.Delete("crd/sites.$NS.example.com")
	e.WaitGone("crd/sites.$NS.example.com")
	e.WaitCondition("fc/sites", "Ready", "False", "NotServed")
	stays()
	e.A.ExpectWrites(0)

	hookCRD{}.install(e.Host)
	applySite(e, "one", "{color: blue}")
	e.A.WaitField("cm/one", ".data.color", "blue")
	stays()

	e.Controller.Stop()
	e.In(harness.SystemNamespace).Delete("cm/hanse-installation")
	if e.StartController().WaitExit() == 0 || !strings.Contains(e.Controller.Log(), "FederatedController sites") {
		t.Error("a new installation id was made while a parent had the finalizer")
	}
}

func TestHookChildrenOutliveHansesCRDs(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, PrivateHost: true})
	hookCRD{}.install(e.Host)
	h := startHook(t, e, siteHook)
	h.control("sites", "")
	one := applySite(e, "one", "{color: red}")
	e.WaitField(one, ".status.pages", "1")
	e.Kubectl("delete", "-f", "../config/crd")
	e.Expect(one, ".metadata.finalizers", "")
	e.A.Expect("cm/one", ".data.color", "red")

	e.Controller.Stop()
	e.Hanse("install", "--crds-only")
	e.Register(e.A)
	e.StartController()
	h.control("sites", "")
	e.Patch(one, "spec: {color: blue}")
	e.A.WaitField("cm/one", ".data.color", "blue")
	e.Controller.Stop()
	e.Hanse("uninstall")
	e.Expect(one, ".metadata.finalizers", "")
	e.A.Expect("cm/one", ".data.color", "blue")
}

func TestHookFinalizes(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 2, Proxy: true})
	hookCRD{}.install(e.Host)
	var patient atomic.Bool
	patient.Store(true)
	h := startHook(t, e, func(c hookCall) any {
		switch {
		case c.Finalizing != (c.http.URL.Path == "/finalize"):
			t.Errorf("%s was called with finalizing: %v", c.http.URL.Path, c.Finalizing)
		case c.Finalizing && patient.Load() && c.Cluster.Name == "b":
			return hookJSON{"children": []any{hookConfigMap("farewell", nil)}, "resyncAfterSeconds": 0.5}
		case c.Finalizing:
			return hookJSON{"finalized": true}
		}
		return siteReply(c)
	})
	h.control("sites", "parentResource: {labelSelector: {matchExpressions: [{key: skip, operator: DoesNotExist}]}}")
	one, two, three := applySite(e, "one", "{color: red}"), applySite(e, "two", "{color: red}"), applySite(e, "three", "{color: red}")
	for _, ref := range []string{one, two, three} {
		e.WaitField(ref, ".status.pages", "2")
	}
	h.settle()

	// Without a finalize hook, a parent that is no longer selected keeps its children.
	e.Patch(two, "{metadata: {labels: {skip: me}}, spec: {color: blue}}")
	h.expect(nil)
	e.A.Expect("cm/two", ".data.color", "red")
	e.Patch(two, "metadata: {labels: {skip: null}}")
	e.A.WaitField("cm/two", ".data.color", "blue")

	e.Patch("fc/sites", "spec: {hooks: {finalize: {webhook: {url: %q}}}}", h.URL+"/finalize")
	e.WaitReady("fc/sites")
	e.Delete(one)
	e.A.WaitGone("cm/one")
	e.B.WaitFor("cm/farewell")
	waitHookRow(e, one, "b", "Finalizing")
	e.Restart()
	patient.Store(false)
	e.WaitGone(one)
	if e.B.Exists("cm/farewell") || e.B.Exists("cm/one") {
		t.Error("the parent went before its children")
	}

	e.Patch(two, "metadata: {labels: {skip: me}}")
	e.WaitField(two, ".metadata.finalizers", "")
	if e.A.Exists("cm/two") {
		t.Error("a parent that is finalized has kept a child")
	}

	// A slip in the controller's selector finalizes nothing.
	e.Patch("fc/sites", "spec: {parentResource: {labelSelector: {matchLabels: {slip: up}}}}")
	e.WaitEvent(three, "RemovalHeld", "labelSelector")
	e.A.Expect("cm/three", ".data.color", "red")
	e.Patch("fc/sites", "spec: {parentResource: {labelSelector: {matchLabels: null}}}")

	// A deletion waits for a member by name, also across a restart, and an approval ends the wait.
	e.Patch("fc/sites", "spec: {hooks: {finalize: null}}")
	e.B.Proxy().Down()
	e.Delete(three)
	e.Restart()
	e.A.WaitGone("cm/three")
	waitHookRow(e, three, "b", "Unreachable")
	e.Hanse("approve", three, "-n", "$NS")
	e.WaitGone(three)
	e.B.Expect("cm/three", ".data.color", "red")
}

func TestHookPlacement(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 2, Proxy: true})
	hookCRD{}.install(e.Host)
	h := startHook(t, e, func(c hookCall) any {
		reply := siteReply(c)
		reply["status"] = hookJSON{"pages": len(c.Children["ConfigMap.v1"]), "nodes": len(c.Nodes),
			"conditions": []any{hookJSON{"type": "Ready", "status": "True"}}}
		return reply
	})
	h.control("sites", "placement: {removalDelay: 1h}")
	e.Patch("member/a", "metadata: {labels: {region: eu}}")
	one, two := applySite(e, "one", "{color: red}"), applySite(e, "two", "{color: red}")
	e.WaitField(one, ".status.pages", "2")

	e.Patch(one, "metadata: {annotations: {hanse.dev/cluster-selector: region=eu}}")
	waitHookRow(e, one, "b", "RemovalDelayed")
	e.Patch("fc/sites", "spec: {placement: {removalDelay: 0s}}")
	e.B.WaitGone("cm/one")
	e.WaitField(one, ".status.pages", "1")

	e.Patch(one, "metadata: {annotations: {hanse.dev/cluster-selector: 'region in eu'}}")
	e.WaitEvent(one, "InvalidSpec", "hanse.dev/cluster-selector")
	e.Patch(one, "metadata: {annotations: {hanse.dev/cluster-selector: region=ue}}")
	waitHookRow(e, one, "a", "RemovalHeld")
	e.A.Expect("cm/one", ".data.color", "red")
	why := e.Hanse("why", "sites/one", "a", "-n", "$NS")
	if !strings.Contains(why, "RemovalHeld") || !strings.Contains(why, `the label region is "eu"`) {
		t.Errorf("hanse why says:\n%s", why)
	}
	e.Hanse("approve", "site/one", "-n", "$NS")
	e.A.WaitGone("cm/one")
	e.WaitField(one, ".status.pages", "")

	for _, m := range e.Members {
		m.Apply(`{apiVersion: v1, kind: Node, metadata: {name: $NS-1, labels: {$NS: gpu}}}`)
	}
	e.Patch("fc/sites", "spec: {placement: {nodes: {selector: {matchLabels: {$NS: gpu}}, tolerations: [{operator: Exists}]}}}")
	e.WaitField(two, ".status.nodes", "2")
	h.settle()
	e.A.Apply(`{apiVersion: v1, kind: Node, metadata: {name: $NS-2}}`)
	e.A.Patch("node/$NS-1", "metadata: {annotations: {beat: again}}")
	e.B.Patch("node/$NS-1", "metadata: {labels: {rack: seven}}")
	h.expect(map[string]int{"two@b": 1})

	e.B.Proxy().Down()
	e.WaitField(two, ".status.conditions[0].status", "Unknown")
	e.Must(e.B.Proxy().Up())
	e.WaitField(two, ".status.conditions[0].status", "True")
	h.expect(nil)

	e.Hanse("unjoin", "b", "--drain")
	if e.B.Exists("cm/two") {
		t.Error("the member was unregistered before the parent had left it")
	}
}

func TestHookRelatedObjects(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, Proxy: true})
	hookCRD{}.install(e.Host)
	hookCRD{plural: "globals", kind: "Global", scope: "Cluster"}.install(e.Host)
	customize := startHook(t, e, func(c hookCall) any { return hookJSON{"relatedResources": []any{c.spec("rule")}} })
	h := startHook(t, e, func(c hookCall) any {
		data := hookJSON{}
		for key, o := range c.Related["ConfigMap.v1"] {
			data[strings.ReplaceAll(key, "/", "_")] = o.Object["data"].(hookJSON)["value"]
		}
		child := hookConfigMap(c.Parent.GetName(), data)
		child["metadata"].(hookJSON)["namespace"] = e.NS
		var keys []string
		for key := range c.Children["ConfigMap.v1"] {
			keys = append(keys, key)
		}
		return hookJSON{"children": []any{child}, "status": hookJSON{"keys": keys}}
	})
	for _, plural := range []string{"sites", "globals"} {
		h.control(plural, "hooks: {customize: {webhook: {url: %q}}}", customize.URL)
		e.WaitReady("fc/" + plural)
	}
	e.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: named}, data: {value: first}}`)
	e.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: tagged, labels: {$NS: here}}, data: {value: first}}`)
	const maps = "apiVersion: v1, resource: configmaps"
	one := applySite(e, "one", "{rule: {"+maps+", names: [named]}}")
	all := applyHookParent(e, "Global", "globals", "all", "{rule: {"+maps+", labelSelector: {matchLabels: {$NS: here}}, namespaceSelector: {matchLabels: {$NS: open}}}}")
	e.WaitField(one, ".status.keys[*]", "one")
	e.WaitField(all, ".status.keys[*]", e.NS+"/all")
	e.A.Expect("cm/one", ".data.named", "first")
	e.A.Expect("cm/all", ".data", "")
	h.settle()

	e.Patch("cm/named", "data: {value: second}")
	e.Patch("ns/$NS", "metadata: {labels: {$NS: open}}")
	e.A.WaitField("cm/one", ".data.named", "second")
	e.A.WaitField("cm/all", ".data."+e.NS+"_tagged", "first")
	h.expect(map[string]int{"one@a": 2, "all@a": 2})
	customize.expect(map[string]int{"one@": 1, "all@": 1})

	e.Patch(one, "spec: {rule: {namespace: default}}")
	e.WaitEvent(one, "InvalidReply", "its parent's namespace")
	e.Patch(one, "spec: {rule: {namespace: null, resource: secrets}}")
	e.A.WaitField("cm/one", ".data", "")
	forbidden := e.Host.Proxy().Refuse(403, proxy.Resource("services"))
	e.Patch(one, "spec: {rule: {resource: services}}")
	e.WaitCondition("fc/sites", "Ready", "False", "Forbidden", "list and watch services")
	forbidden.Lift()

	e.Patch(one, "spec: {rule: {resource: configmaps}}")
	e.Patch("fc/sites", "spec: {hooks: {sync: {version: v2}}}")
	e.WaitField(one, ".status.keys[*]", e.NS+"/one")
	e.A.WaitField("cm/one", ".data."+e.NS+"_named", "second")
	e.WaitReady("fc/sites")
}
