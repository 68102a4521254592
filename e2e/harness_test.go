package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"hanse.dev/hanse/e2e/internal/harness"
	"hanse.dev/hanse/e2e/internal/proxy"
)

// There are more rounds than hosts, so some round gets a host that another has littered.
func TestHarnessHandsOnCleanHosts(t *testing.T) {
	for round := range harness.Hosts() + 1 {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			e := harness.Start(t, harness.Needs{Members: 1, Manual: true})
			for _, kind := range []string{"member", "cfr", "fr", "secrets"} {
				for _, left := range e.In("").List(kind) {
					// An existing cluster has Secrets of its own.
					if kind != "secrets" || left.GetName() == "litter" || left.GetNamespace() == harness.SystemNamespace {
						t.Errorf("%s %s is left over", kind, left.GetName())
					}
				}
			}
			if e.In(harness.SystemNamespace).Exists("cm/hanse-installation") || e.Exists("crd/litters.example.com") {
				t.Error("the installation id or a CRD is left over")
			}
			e.Register(e.A)
			e.Apply(`
{apiVersion: v1, kind: Secret, metadata: {name: litter, finalizers: [example.com/stay]}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: hanse-installation, namespace: hanse-system}}
---
apiVersion: hanse.dev/v1alpha1
kind: FederatedResource
metadata: {name: litter, finalizers: [hanse.dev/children]}
spec: {placement: {clusters: [a]}, manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: litter}}]}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: litters.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Litter, plural: litters}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
{apiVersion: example.com/v1, kind: Litter, metadata: {name: one, finalizers: [hanse.dev/children]}}`)
		})
	}
}

func TestHarnessDrivesTheController(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 2})
	e.Apply(`
apiVersion: hanse.dev/v1alpha1
kind: FederatedResource
metadata: {name: shop}
spec:
  placement: {clusters: [a]}
  manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}}]`)
	e.WaitRow("fr/shop", "a", "Ready", "")
	e.Quiet()
	e.A.ExpectWrites(1, proxy.Name("shop"))
	e.B.ExpectWrites(0)
	e.Controller.WaitLog("member", "Connected")
	if one, all := e.Controller.Metric("hanse_member_ready", "member=a"), e.Controller.Metric("hanse_member_ready"); one != 1 || all != 2 {
		t.Errorf("hanse_member_ready is %v for a and %v for all", one, all)
	}
	if table := e.Kubectl("get", "fr", "-n", "$NS"); !strings.Contains(table, "shop") {
		t.Errorf("kubectl printed %q", table)
	}
	e.Restart().WaitServing()
	e.Controller.Stop()
}

func TestDemoSample(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, Workloads: true, NoNamespace: true})
	e.Register(e.A, "env=prod")
	sample, err := os.ReadFile("../config/samples/demo/shop.yaml")
	e.Must(err)
	e.Apply(strings.ReplaceAll(string(sample), "shop", "$NS"))
	e.WaitReady("cfr/$NS")
	e.A.Expect("deploy/$NS", ".status.readyReplicas", "2")
	e.A.Expect("discounts.$NS.example.com/newcomers", ".spec.percent", "10")
}
