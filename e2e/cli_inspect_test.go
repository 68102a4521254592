package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/discovery"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/e2e/internal/harness"
	"hanse.dev/hanse/federation/inspect"
)

func TestStatusAndWhyCommands(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 2, Proxy: true, Flags: []string{"--probe-interval=1s"}})
	e.Patch("member/a", "metadata: {labels: {env: prod}}")
	e.Apply(cliParent("shop", "{clusters: [a, b, typo], clusterSelector: {matchLabels: {env: prod}}}"))
	cli(t, e, 0, "status shop --watch").prints("fr/shop in $NS: Ready", "MEMBER STATE REASON MESSAGE a Ready").omits("\x1b")
	cli(t, e, 0, "status").prints("a Ready v1.", "NAMESPACE PARENT STATUS READY a b $NS fr/shop Ready 1/1 Ready -")
	cli(t, e, 0, "status -o yaml").prints("name: shop", "clusterID:").omits("manifests")
	cli(t, e, 1, "status --watch").says("give its name")

	cli(t, e, 0, "why shop").prints("a: placed, Ready", "b: not placed Decided by: placement.clusterSelector", "typo: not placed Decided by: MemberCluster")
	cli(t, e, 0, "why shop b").prints("env").omits("a: placed")
	cli(t, e, 1, "why shop z").says("no member z")

	e.A.Apply(`{apiVersion: v1, kind: Node, metadata: {name: $NS, labels: {$NS: gpu}}}`)
	defer e.A.Delete("node/$NS")
	e.Apply(cliParent("gpu", "{clusterSelector: {}, nodes: {selector: {matchLabels: {$NS: gpu}}, tolerations: [{operator: Exists}]}}"))
	e.Apply(cliParent("one", "{clusterSelector: {}, pick: {count: 1}}"))
	e.WaitReady("fr/gpu")
	e.WaitReady("fr/one")
	cli(t, e, 0, "why gpu b").prints("b: not placed Decided by: placement.nodes", "found fewer")
	for _, name := range []string{"shop", "gpu", "one"} {
		var explanation inspect.Explanation
		e.Must(json.Unmarshal([]byte(cli(t, e, 0, "why -o json "+name).Stdout), &explanation))
		for i, m := range e.Members {
			if a := explanation.Members[i]; a.Member != m.Name || a.Placed != m.Exists("cm/"+name) {
				t.Errorf("why %s says %+v of %s, against what the member holds", name, a, m.Name)
			}
		}
	}

	e.B.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: taken}}`)
	e.Apply(cliParent("taken", "{clusters: [b]}"))
	cli(t, e, 1, "status taken -w").prints("Stalled (Conflict)", "b Failed Conflict").says("is stalled")

	e.A.Proxy().Down()
	e.WaitRow("fr/shop", "a", v1alpha1.StateUnreachable, "")
	e.WaitCondition("member/a", "Ready", "False", v1alpha1.ReasonUnreachable)
	cli(t, e, 0, "why shop a").prints("a: placed, Unreachable", "Held up by: the member is not Ready (Unreachable): cannot reach")
	cli(t, e, 1, "status shop -w --timeout 1s").says("ready in 0 of 1 members", "a: Unreachable", "not ready after 1s")

	// With more members than fit side by side, the table names those that are not ready.
	for i := range 5 {
		e.Apply(`{apiVersion: hanse.dev/v1alpha1, kind: MemberCluster, metadata: {name: more-%d}, spec: {secretRef: {name: none}, taints: [{key: new, effect: NoSchedule}]}}`, i)
	}
	e.WaitCondition("member/more-4", "Ready", "False", v1alpha1.ReasonSecretNotFound)
	cli(t, e, 0, "status").prints("READY NOT READY IN", "fr/shop Unreachable 0/1 a (Unreachable) $NS fr/taken Conflict 0/1 b (Failed)",
		"more-4 SecretNotFound - 0/0", "; taint new:NoSchedule")

	// A Ready of an earlier spec does not end a watch.
	e.Apply(cliParent("late", "{clusters: [b]}"))
	e.WaitReady("fr/late")
	e.Controller.Stop()
	e.Patch("fr/late", "spec: {driftPolicy: Report}")
	cli(t, e, 1, "status late -w --timeout 1s").prints("Pending: the controller has not reported")
}

func TestDiffCommand(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 2, Proxy: true})
	const password, other = "hunter2-first", "hunter2-second"
	first := `
apiVersion: hanse.dev/v1alpha1
kind: FederatedResource
metadata: {name: shop}
spec:
  placement: {clusters: [a, b]}
  sources: [{apiVersion: v1, kind: Secret, name: source}]
  ignoreFields: [{target: {name: shop}, paths: [/data/theirs]}]
  manifests:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: shop}, data: {color: red, site: "$(hanse.cluster)", theirs: ours}}
  - {apiVersion: v1, kind: Secret, metadata: {name: inline}, stringData: {password: ` + password + `, user: root}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: frozen}, immutable: true, data: {ice: thick}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: old}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {hanse.dev/deletion-policy: Orphan}}}
`
	source := `{apiVersion: v1, kind: Secret, metadata: {name: source}, stringData: {password: %s}}`
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(first) }
	secrets := []string{"hunter2", base64.StdEncoding.EncodeToString([]byte("hunter"))}

	cli(t, e, 1, "diff -f -", first, fmt.Sprintf(source, password)).omits(secrets...).
		prints("a: create ConfigMap $NS/shop", "+ site: a", "+ site: b", "b: create Secret $NS/source", "+ password: '***'")
	e.A.ExpectWrites(0)
	e.Apply(source, password)
	e.Apply(first)
	e.WaitReady("fr/shop")
	e.A.By("local").Patch("cm/shop", "data: {theirs: changed, added: here}")
	e.Settle()
	e.ResetRequests()

	second := edit("color: red", "color: blue", password, other, "name: old", "name: new", "name: kept", "name: other")
	for _, mode := range []string{"", "--local"} {
		cli(t, e, 0, "diff -f - "+mode, first).omits(":")
		cli(t, e, 1, "diff -f - "+mode, first, fmt.Sprintf(source, other)).prints("a: update Secret $NS/source").omits(secrets...).omits("ConfigMap")
		cli(t, e, 1, "diff -f - "+mode, second).omits(secrets...).omits("- theirs", "+ theirs", "- added", "frozen", "hanse.dev/hash").
			prints("b: update ConfigMap $NS/shop", "- color: red + color: blue", "- password: '*** (before)' + password: '*** (after)' user: '***'")
		cli(t, e, 2, "diff -f - "+mode, edit("ignoreFields", "ignoredFields")).says(`unknown field "spec.ignoredFields"`)
		cli(t, e, 2, "diff -f - "+mode, edit("hanse.cluster", "hanse.cluster.label.none")).says("a: FederatedResource $NS/shop")
	}
	cli(t, e, 1, "diff -f -", second).prints("a: delete ServiceAccount $NS/old", "a: orphan ConfigMap $NS/kept", "a: create ServiceAccount $NS/new")
	cli(t, e, 1, "diff -f - -o json", edit("[a, b]", "[a]")).prints(`"member": "b"`, `"action": "delete"`).omits(`"member": "a"`).omits(secrets...)
	cli(t, e, 2, "diff -f -", edit("thick", "thin")).says("a: ConfigMap $NS/frozen cannot be changed in place")
	cli(t, e, 1, "diff -f -", edit("thick", "thin", "{name: frozen}", `{name: frozen, annotations: {hanse.dev/recreate: "true"}}`)).
		prints("a: recreate ConfigMap $NS/frozen")
	cli(t, e, 2, "diff -f -", edit("user: root}", "user: root}, type: {a: "+other+"}")).says("a: Secret $NS/inline").omits(secrets...)
	cli(t, e, 2, "diff -f -", edit("placement:", "driftPolicy: report\n  placement:")).says("spec.driftPolicy")
	cli(t, e, 2, "diff -f -", fmt.Sprintf(source, other)).says("hanse federate")
	cli(t, e, 2, "diff --no-such-flag")

	e.A.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: taken}, data: {color: red}}`)
	cli(t, e, 2, "diff -f -", cliParent("taken", "{clusters: [a, b]}")).says("a: ConfigMap $NS/taken exists and is not managed").prints("b: create")
	cli(t, e, 1, "diff -f -", cliParent("taken", "{clusters: [a]}, conflictPolicy: Adopt")).prints("a: adopt ConfigMap $NS/taken").omits("@@")

	e.B.Apply(`{apiVersion: v1, kind: Node, metadata: {name: $NS, labels: {$NS: gpu}}}`)
	defer e.B.Delete("node/$NS")
	perNode := strings.Replace(cliParent("gpu", "{clusterSelector: {}, nodes: {selector: {matchLabels: {$NS: gpu}}, tolerations: [{operator: Exists}]}}"),
		"{name: gpu}, data", `{name: "gpu-$(hanse.node)"}, data`, 1)
	cli(t, e, 1, "diff -f -", perNode).prints("b: create ConfigMap $NS/gpu-$NS").omits("a: create")
	cli(t, e, 1, "diff --local -f -", perNode).prints("a: create ConfigMap $NS/gpu-NODE").says("nodes are not known")
	e.ExpectWrites(0)

	e.B.Proxy().Hang()
	cli(t, e, 2, "diff -f - --request-timeout 5s", second).says("b: cannot reach the member b").prints("a: update")
	cli(t, e, 1, "diff -f - --member a", second).omits("b: update")
	cli(t, e, 1, "diff -f - --local", second).prints("b: prune ServiceAccount $NS/old")
}

func TestDiffOfASharedChild(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1})
	first := cliParent("shop", "{clusters: [a]}")
	second := strings.Replace(first, "name: shop", "name: second", 1)
	drop := func(parent string) string {
		return strings.Replace(parent, "{name: shop}, data", "{name: own}, data", 1)
	}
	e.Apply(first)
	e.WaitReady("fr/shop")

	cli(t, e, 1, "diff -f -", second).prints("a: share ConfigMap $NS/shop").omits("@@")
	cli(t, e, 2, "diff -f -", strings.Replace(second, "red", "blue", 1)).says("a: ConfigMap $NS/shop", "FederatedResource $NS/shop")
	cli(t, e, 1, "diff -f -", drop(first)).prints("a: delete ConfigMap $NS/shop")
	cli(t, e, 1, "diff -f -", drop(first), second).prints("a: release ConfigMap $NS/shop").omits("delete")

	e.Apply(second)
	e.WaitReady("fr/second")
	cli(t, e, 0, "diff -f -", first, second)
	cli(t, e, 1, "diff -f -", drop(second)).prints("a: release ConfigMap $NS/shop", "a: create ConfigMap $NS/own").omits("delete")
	// The last of them to let go deletes it.
	cli(t, e, 1, "diff -f -", drop(first), drop(second)).prints("a: delete ConfigMap $NS/shop")
}

func TestFederateCommand(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1})
	e.Apply(`{apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {ports: [{port: 80}]}}`)
	e.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}, data: {color: red}}`)
	exported := e.Kubectl("get", "svc,cm", "-n", "$NS", "-o", "yaml")
	written := `
{apiVersion: v1, kind: Secret, metadata: {name: shop}, stringData: {password: hunter2}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: $NS-more}}
---
{apiVersion: widgets.$NS.example.com/v1, kind: Widget, metadata: {name: one, namespace: $NS-more}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.widgets.$NS.example.com}
spec:
  group: widgets.$NS.example.com
  names: {kind: Widget, plural: widgets}
  scope: Namespaced
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]`

	for _, c := range []struct{ input, flags, ref, creates string }{
		{exported, "--clusters a", "fr/$NS", "Service $NS/shop"},
		{written, "-o json", "cfr/$NS", "Widget $NS-more/one"},
	} {
		wrapped := cli(t, e, 0, "federate $NS -f - "+c.flags, c.input).omits("clusterIP", "resourceVersion", "uid").Stdout
		cli(t, e, 1, "diff -f -", wrapped).prints("a: create " + c.creates)
		if r := e.TryKubectl(wrapped, "apply", "-f", "-"); r.Status != 0 {
			t.Fatalf("kubectl refuses the output: %s\n%s", r.Stderr, wrapped)
		}
		e.WaitReady(c.ref)
		cli(t, e, 0, "diff -f -", wrapped)
	}
	e.A.Expect("secret/shop", ".data.password", base64.StdEncoding.EncodeToString([]byte("hunter2")))
	if spec := e.Field("cfr/$NS", ".spec"); strings.Contains(spec, "password") {
		t.Errorf("the Secret is in the parent: %s", spec)
	}
	if r := cli(t, e, 1, "federate shop -f -", exported, "kind: [").says("stdin: line"); r.Stdout != "" {
		t.Errorf("a broken input gave output:\n%s", r.Stdout)
	}

	// federate's table of scopes is that of a real server.
	groups, err := discovery.NewDiscoveryClientForConfigOrDie(e.Config()).ServerPreferredResources()
	e.Must(err)
	var all []string
	namespaced := map[string]bool{}
	for _, group := range groups {
		for _, r := range group.APIResources {
			if slices.Contains(r.Verbs, "patch") && !strings.HasPrefix(group.GroupVersion, "hanse.dev") && r.Kind != "Secret" {
				all = append(all, fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: x}}", group.GroupVersion, r.Kind))
				namespaced[r.Kind] = r.Namespaced
			}
		}
	}
	var parent v1alpha1.ClusterFederatedResource
	e.Must(json.Unmarshal([]byte(cli(t, e, 0, "federate all -o json -f -", all...).Stdout), &parent))
	if len(parent.Spec.Manifests) != len(all) {
		t.Errorf("got %d manifests of %d", len(parent.Spec.Manifests), len(all))
	}
	for _, manifest := range parent.Spec.Manifests {
		var o struct {
			Kind     string
			Metadata struct{ Namespace string }
		}
		if e.Must(json.Unmarshal(manifest.Raw, &o)); (o.Metadata.Namespace != "") != namespaced[o.Kind] {
			t.Errorf("a %s got the namespace %q", o.Kind, o.Metadata.Namespace)
		}
	}
}
