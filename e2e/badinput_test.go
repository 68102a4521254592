package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/e2e/internal/harness"
	"hanse.dev/hanse/e2e/internal/proxy"
)

func TestSchemaRefusesMistakenParents(t *testing.T) {
	e := harness.Start(t, harness.Needs{Manual: true})
	for spec, want := range map[string]string{
		"suspend: true": "placement",
		"placement: {}": "give clusters or clusterSelector",
		"placement: {clusters: [a], removalDelay: 1d}":                               "removalDelay",
		"placement: {clusters: [a], removalDelay: -1s}":                              "removalDelay",
		"placement: {clusters: [a], removalDelay: 9999999999h}":                      "removalDelay",
		"placement: {clusterSelector: {matchExpressions: [{key: a, operator: Is}]}}": "operator",
		"placement: {clusterSelector: {env: prod}}":                                  "env",
		onA + ", conflictPolicy: adopt":                                              "conflictPolicy",
		onA + ", driftPolicy: Ignore":                                                "driftPolicy",
		onA + ", deletionPolicy: Keep":                                               "deletionPolicy",
		onA + ", ignoreFields: [{paths: [spec.replicas]}]":                           "paths",
		onA + ", healthChecks: [{failed: 'true'}]":                                   "ready",
	} {
		if err := e.TryApply(parentText("fr/bad", spec)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a refusal that names %s", spec, err, want)
		}
	}
	if err := e.TryApply(parentText("fr/bad", onA, "text")); err == nil {
		t.Error("a manifest that is not an object was admitted")
	}
}

func TestEmptyClusterListIsNoMember(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1})
	putParent(e, "fr/none", "placement: {clusters: [], clusterSelector: {}}", cmText("none", "1"))
	e.WaitCondition("fr/none", v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonNoMembers)
	var typed v1alpha1.FederatedResource
	e.GetInto("fr/none", &typed)
	e.Must(e.Client.Update(t.Context(), typed.DeepCopy()))
	e.Expect("fr/none", ".spec.placement", `{"clusterSelector":{},"clusters":[]}`)
	awaitCanary(e, onA)
	e.A.ExpectWrites(0, proxy.Name("none"))
}

func TestABadChildIsItsOwnTrouble(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 2})
	e.B.Apply(gizmoCRDText("", ""))
	putParent(e, "fr/rejected", onA, cmText("old", "1"))
	putParent(e, "fr/twice", onA, cmText("twice", "1"))
	e.WaitReady("fr/rejected")
	e.WaitReady("fr/twice")
	kept := stayTheSame(e.A, "cm/old", "cm/twice")

	service := func(port int) string {
		return childText("v1", "Service", "web", fmt.Sprintf("spec: {ports: [{port: %d}]}", port))
	}
	putParent(e, "fr/rejected", onA, service(70000), cmText("before", "1"), deployText("after", "", "web"))
	putParent(e, "fr/typo", onA, childText("v1", "ConfigMap", "typo", "dta: {}"))
	putParent(e, "fr/unserved", onAandB, gizmoText("one"), cmText("beside", "1"))
	putParent(e, "fr/twice", onA, cmText("fine", "1"), cmText("fine", "2"))
	putParent(e, "fr/nameless", onA, "{apiVersion: v1, kind: ConfigMap, metadata: {generateName: x}}")

	e.WaitRow("fr/rejected", "a", v1alpha1.StateFailed, v1alpha1.ReasonApplyFailed, "Service $NS/web", "70000")
	waitStalledBy(e, "fr/rejected", v1alpha1.ReasonApplyFailed, "a: ", "Service $NS/web")
	e.WaitEvent("fr/rejected", v1alpha1.ReasonApplyFailed, "Service $NS/web")
	e.A.WaitFor("cm/before")
	e.A.WaitFor("deploy/after")
	e.WaitRow("fr/typo", "a", v1alpha1.StateFailed, v1alpha1.ReasonApplyFailed, "ConfigMap $NS/typo", "dta")
	e.WaitRow("fr/unserved", "a", v1alpha1.StateFailed, v1alpha1.ReasonNotServed, "Gizmo $NS/one")
	e.WaitRow("fr/unserved", "b", v1alpha1.StateReady, "")
	e.A.WaitFor("cm/beside")
	waitStalledBy(e, "fr/twice", "", "fine", "twice")
	waitStalledBy(e, "fr/nameless", "", "metadata.name")
	restartInSilence(e)
	e.Must(kept())
	if e.A.Exists("cm/fine") {
		t.Error("a parent that failed its checks wrote a child")
	}

	putParent(e, "fr/rejected", onA, service(80), cmText("before", "1"))
	e.WaitReady("fr/rejected")
	e.WaitEvent("fr/rejected", "Recovered")
	e.A.WaitGone("cm/old")
	for _, ref := range []string{"fr/typo", "fr/unserved", "fr/twice", "fr/nameless"} {
		e.Delete(ref)
		e.WaitGone(ref)
	}
	if e.A.Exists("cm/twice") || e.A.Exists("cm/beside") {
		t.Error("a failed parent left a child behind")
	}
}

func TestARefusedSecretIsNeverQuoted(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1})
	const value, encoded = "73571984265", "NzM1NzE5ODQyNjU"
	policy := func(name, action string) string {
		return `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: ` + name + `-$NS}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets], resourceNames: [` + name + `]}]},
  validations: [{expression: "false", messageExpression: "'it holds ' + object.data.v"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: ` + name + `-$NS}, spec: {
  policyName: ` + name + `-$NS, validationActions: [` + action + `],
  matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}}}}`
	}
	e.A.Apply("---\n" + policy("warned", "Warn") + "\n---\n" + policy("denied", "Deny"))
	e.Eventually(func() error {
		result := e.A.TryKubectl("", "create", "secret", "generic", "denied", "-n", "$NS", "--from-literal=v="+value, "--dry-run=server")
		if !strings.Contains(result.Stderr, encoded) {
			return fmt.Errorf("the policy does not quote the Secret yet: %+v", result)
		}
		return nil
	})
	bodies := map[string]string{
		"number":  "stringData: {v: " + value + "}",
		"text":    `data: {v: "` + value + `!"}`,
		"shape":   `data: "` + value + `"`,
		"flag":    `immutable: "` + value + `"`,
		"docker":  `type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: "x` + value + `"}`,
		"denied":  `stringData: {v: "` + value + `"}`,
		"checked": `stringData: {v: "` + value + `"}`,
		"warned":  `stringData: {v: "` + value + `"}`,
	}
	for name, body := range bodies {
		spec := onA
		if name == "checked" {
			spec += `, healthChecks: [{ready: "self.data[self.data.v] == ''"}]`
		}
		putParent(e, "fr/"+name, spec, childText("v1", "Secret", name, body))
	}
	var shown strings.Builder
	for name := range bodies {
		switch ref := "fr/" + name; name {
		case "warned":
			e.WaitReady(ref)
		case "checked":
			e.WaitRow(ref, "a", v1alpha1.StateProgressing, v1alpha1.ReasonProgressing, "Secret $NS/checked")
		default:
			waitStalledBy(e, ref, "", "Secret", name)
			e.WaitEvent(ref, "", name)
		}
		fmt.Fprintln(&shown, e.Field("fr/"+name, ".status"), e.Events("fr/"+name))
	}
	for line := range strings.Lines(shown.String() + e.Controller.Log()) {
		if strings.Contains(line, value) || strings.Contains(line, encoded) {
			t.Errorf("a Secret's value is shown: %s", line)
		}
	}
}

func TestSchemaTakesEachFieldUpToItsLimit(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1})
	// In an item, # is its number.
	for i, c := range []struct {
		field, spec, item string
		limit             int
	}{
		{"manifests", onA + ", manifests: [%s]", "{apiVersion: v1, kind: List},", 10_000},
		{"sources", onA + ", sources: [%s]", "{apiVersion: v1, kind: ConfigMap, name: c#},", 1000},
		{"overrides", onA + ", overrides: [%s]", "{merge: {}},", 5000},
		{"patch", onA + ", overrides: [{patch: [%s]}]", "{op: remove, path: /a},", 1000},
		{"clusters", "placement: {clusters: [%s]}", "m#,", 5000},
		{"values", "placement: {clusterSelector: {matchExpressions: [{key: a, operator: In, values: [%s]}]}}", "v#,", 5000},
		{"ignoreFields", onA + ", ignoreFields: [%s]", "{paths: [/a]},", 100},
		{"paths", onA + ", ignoreFields: [{paths: [%s]}]", "/a#,", 100},
		{"healthChecks", onA + ", healthChecks: [%s]", "{ready: '# >= 0'},", 100},
		{"ready", onA + ", healthChecks: [{ready: '%s'}]", " ", 4096},
		{"failed", onA + ", healthChecks: [{ready: 'true', failed: '%s'}]", " ", 4096},
		{"tolerations", "placement: {clusters: [a], tolerations: [%s]}", "{key: k#, operator: Exists},", 64},
		{"matchLabels", "placement: {clusterSelector: {matchLabels: {%s}}}", "k#: v,", 64},
		{"matchExpressions", "placement: {clusterSelector: {matchExpressions: [%s]}}", "{key: k#, operator: Exists},", 64},
	} {
		create := func(n int) error {
			var items strings.Builder
			for i := range n {
				items.WriteString(strings.ReplaceAll(c.item, "#", strconv.Itoa(i)))
			}
			o := &unstructured.Unstructured{}
			e.Must(yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: hanse.dev/v1alpha1, kind: FederatedResource, metadata: {namespace: %s, name: p%d}, spec: {%s}}",
				e.NS, i, fmt.Sprintf(c.spec, &items)), o))
			return e.Client.Create(t.Context(), o, client.DryRunAll)
		}
		if err := create(c.limit); err != nil {
			t.Errorf("%s at its limit: %.300v", c.field, err)
		}
		if err := create(c.limit + 1); err == nil || !strings.Contains(err.Error(), c.field+": Too") || !strings.Contains(err.Error(), strconv.Itoa(c.limit)) {
			t.Errorf("%s past its limit: got %.300v", c.field, err)
		}
	}

	longest := fmt.Sprintf("{ready: \"%-4096s\"},", "self.data.v == '1'")
	putParent(e, "fr/checked", onA+", healthChecks: ["+strings.Repeat(longest, 100)+"]", cmText("checked", "1"))
	e.WaitReady("fr/checked")
}
