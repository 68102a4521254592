package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/e2e/internal/harness"
	"hanse.dev/hanse/e2e/internal/proxy"
)

const (
	// sourcedParent takes a name and the items of sources.
	sourcedParent = `{apiVersion: hanse.dev/v1alpha1, kind: FederatedResource, metadata: {name: %s},
  spec: {placement: {clusterSelector: {}}, sources: [%s]}}`
	sourcedClusterParent = `{apiVersion: hanse.dev/v1alpha1, kind: ClusterFederatedResource, metadata: {name: %s},
  spec: {placement: {clusterSelector: {}}, sources: [%s]}}`
	// hostConfigMap and hostSecret take a name, labels and a value.
	hostConfigMap = `{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {%s}}, data: {key: %q}}`
	hostSecret    = `{apiVersion: v1, kind: Secret, metadata: {name: %s, labels: {%s}}, stringData: {key: %q}}`

	sharedConfigMaps = "{apiVersion: v1, kind: ConfigMap, selector: {matchLabels: {share: 'yes'}}}"
	shareLabel       = "share: 'yes'"
)

func waitNotReady(c *harness.Cluster, ref, reason string, inMessage ...string) {
	c.WaitCondition(ref, v1alpha1.ConditionReady, metav1.ConditionFalse, reason, inMessage...)
}

func expectAbsent(t *testing.T, c *harness.Cluster, refs ...string) {
	t.Helper()
	for _, ref := range refs {
		if c.Exists(ref) {
			t.Errorf("%s exists in %s", ref, c.Name)
		}
	}
}

func TestSourcesAreFollowedByNameAndSelector(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, Proxy: true})
	e.Apply(hostSecret, "tls", "", "one")
	e.Apply(hostSecret, "unused", "", "private")
	e.Apply(hostConfigMap, "first", shareLabel, "$(hanse.cluster)")
	e.Apply(hostConfigMap, "second", "", "two")
	e.Apply(hostConfigMap, "kube-root-ca.crt", shareLabel, "the host's")
	e.Apply(hostConfigMap, "apart", "", "apart")
	e.Apply(sourcedParent, "apart", "{apiVersion: v1, kind: ConfigMap, name: apart}")
	e.Apply(sourcedParent, "shop", "{apiVersion: v1, kind: Secret, name: tls}, {apiVersion: v1, kind: ConfigMap, name: first}, "+sharedConfigMaps)
	e.WaitReady("fr/shop")
	e.WaitReady("fr/apart")
	e.A.Expect("secret/tls", ".data.key", "b25l")
	e.A.Expect("cm/first", ".data.key", "$(hanse.cluster)")
	expectAbsent(t, e.A, "cm/second", "secret/unused")
	if e.A.FieldOr("cm/kube-root-ca.crt", `.metadata.labels.hanse\.dev/installation`, "") != "" {
		t.Error("the host's root certificate was federated")
	}
	for _, r := range e.Proxy().Requests(proxy.Resource("secrets"), proxy.Namespace(e.NS)) {
		if r.Name != "tls" && !strings.Contains(r.Accept, "PartialObjectMetadata") {
			t.Errorf("the controller asked for the content of Secrets that no parent uses: %v", r)
		}
	}

	// Only the last change reaches a child, so only it wakes a parent.
	e.Settle()
	e.ResetRequests()
	woken := e.Controller.Metric("hanse_enqueues_total", "cause=source")
	e.Apply(hostConfigMap, "second", "", "three")
	e.Patch("cm/first", "metadata: {finalizers: [example.com/x]}")
	e.Apply(hostSecret, "tls", "", "two")
	e.A.WaitField("secret/tls", ".data.key", "dHdv")
	e.Settle()
	e.A.ExpectWrites(1)
	if now := e.Controller.Metric("hanse_enqueues_total", "cause=source"); now != woken+1 {
		t.Errorf("%v parents were woken, want 1", now-woken)
	}

	e.Apply(hostConfigMap, "second", shareLabel, "three")
	e.A.WaitField("cm/second", ".data.key", "three")
	e.Apply(hostConfigMap, "second", "", "three")
	e.A.WaitGone("cm/second")

	// A missing source holds its child across a restart, and its siblings go on.
	uid := e.A.Field("secret/tls", ".metadata.uid")
	e.Delete("secret/tls")
	waitNotReady(e.Host, "fr/shop", v1alpha1.ReasonSourceNotFound, "Secret $NS/tls", "spec.sources[0]")
	e.Settle()
	e.ResetRequests()
	e.Restart()
	e.Apply(hostConfigMap, "first", shareLabel, "edited")
	e.A.WaitField("cm/first", ".data.key", "edited")
	e.Settle()
	e.A.ExpectWrites(1)
	e.Apply(hostSecret, "tls", "", "one")
	e.A.WaitField("secret/tls", ".data.key", "b25l")
	e.A.Expect("secret/tls", ".metadata.uid", uid)
	e.WaitReady("fr/shop")

	e.Delete("secret/tls")
	waitNotReady(e.Host, "fr/shop", v1alpha1.ReasonSourceNotFound)
	e.Delete("fr/shop")
	e.Delete("fr/apart")
	e.WaitGone("fr/shop")
	expectAbsent(t, e.A, "secret/tls", "cm/first")
	e.Eventually(func() error {
		if open := e.Proxy().Traffic(proxy.Namespace(e.NS), proxy.Resource("secrets", "configmaps"), proxy.Open); len(open) > 0 {
			return fmt.Errorf("watches outlive their parents:%v", open)
		}
		return nil
	})
}

func TestMistypedSourceSelectorIsHeldByTheBrake(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1})
	e.Apply(hostConfigMap, "one", shareLabel, "1")
	e.Apply(hostConfigMap, "two", shareLabel, "2")
	e.Apply(sourcedParent, "shop", sharedConfigMaps)
	e.WaitReady("fr/shop")
	e.Settle()
	e.ResetRequests()

	e.Apply(sourcedParent, "shop", strings.Replace(sharedConfigMaps, "share", "shrae", 1))
	e.WaitCondition("fr/shop", v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonRemovalHeld)
	e.Apply(sourcedParent, "shop", sharedConfigMaps)
	e.WaitReady("fr/shop")
	e.A.ExpectWrites(0)

	// The same holds where the objects, and not the parent, change.
	e.Delete("cm/one")
	e.A.WaitGone("cm/one")
	e.Apply(hostConfigMap, "two", "", "2")
	e.WaitCondition("fr/shop", v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonRemovalHeld)
	e.Settle()
	e.A.Expect("cm/two", ".data.key", "2")
}

func TestUnknownSourcesPruneNothingAndHoldUpNoOtherKind(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, Proxy: true, Flags: []string{"--cache-sync-timeout=10s", "--probe-interval=1s"}})
	e.Apply(hostConfigMap, "one", shareLabel, "1")
	e.Apply(hostSecret, "tls", "", "one")
	e.Apply(sourcedParent, "both", sharedConfigMaps+", {apiVersion: v1, kind: ServiceAccount, selector: {}}")
	e.Apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}")
	e.Apply(sourcedParent, "secret", "{apiVersion: v1, kind: Secret, name: tls}")
	e.WaitReady("fr/both")
	e.A.WaitFor("sa/app")

	configMaps := []proxy.Match{proxy.Resource("configmaps"), proxy.Namespace(e.NS)}
	hung := e.Proxy().Hang(configMaps...)
	e.Restart()
	e.Apply(hostSecret, "tls", "", "two")
	e.A.WaitField("secret/tls", ".data.key", "dHdv")
	waitNotReady(e.Host, "fr/both", v1alpha1.ReasonSourceFailed, "spec.sources[0]", "ConfigMap.v1")
	hung.Lift()
	e.WaitReady("fr/both")

	refused := e.Proxy().Refuse(http.StatusInternalServerError, append(configMaps, proxy.Verb("get"))...)
	e.Apply(hostConfigMap, "one", shareLabel, "2")
	waitNotReady(e.Host, "fr/both", v1alpha1.ReasonSourceFailed, "ConfigMap $NS/one", "500")
	refused.Lift()
	e.A.WaitField("cm/one", ".data.key", "2")
	e.WaitReady("fr/both")
	e.A.ExpectWrites(0, proxy.Verb("delete"))

	// A fetch that is ahead of the watch finds the object outside the selector, with content that is not for the members.
	late := e.Proxy().Hang(append(configMaps, proxy.Verb("get"))...)
	e.Apply(hostConfigMap, "one", shareLabel, "3")
	e.Eventually(func() error {
		if late.Hits() == 0 {
			return errors.New("the object has not been asked for")
		}
		return nil
	})
	events := e.Proxy().HoldEvents(configMaps...)
	e.Apply(hostConfigMap, "one", "", "private")
	late.Lift()
	e.Settle()
	e.A.Expect("cm/one", ".data.key", "2")
	events.Lift()
	e.A.WaitGone("cm/one")
}

func TestBadSourcesAreExplained(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, Flags: []string{"--probe-interval=1s"}})
	e.Apply(hostConfigMap, "kube-root-ca.crt", "", "x")
	cases := []struct{ kind, source, reason, message string }{
		{"cfr", "{apiVersion: v1, kind: Secret, name: x}", v1alpha1.ReasonInvalidSpec, "give the source a namespace"},
		{"cfr", "{apiVersion: v1, kind: Namespace, name: x, namespace: x}", v1alpha1.ReasonInvalidSpec, "remove the source's namespace"},
		{"fr", "{apiVersion: v1, kind: Namespace, name: $NS}", v1alpha1.ReasonInvalidSpec, "only a ClusterFederatedResource"},
		{"fr", "{apiVersion: v1, kind: Secret, name: a, namespace: hanse-system}", v1alpha1.ReasonInvalidSpec, "its own namespace"},
		{"fr", "{apiVersion: v1, kind: ConfigMap, name: kube-root-ca.crt}", v1alpha1.ReasonInvalidSpec, "every cluster makes its own"},
		{"cfr", "{apiVersion: v1, kind: Node, selector: {}}", v1alpha1.ReasonInvalidSpec, "belongs to its own cluster"},
		{"fr", "{apiVersion: $NS.example.com/v1, kind: Gadget, name: one}", v1alpha1.ReasonSourceFailed, "does not serve Gadget"},
	}
	for i, c := range cases {
		e.Apply(map[string]string{"fr": sourcedParent, "cfr": sourcedClusterParent}[c.kind], fmt.Sprint("case", i), c.source)
	}
	for i, c := range cases {
		waitNotReady(e.Host, fmt.Sprint(c.kind, "/case", i), c.reason, "spec.sources[0]", c.message)
	}
	e.A.ExpectWrites(0)

	for _, c := range []*harness.Cluster{e.A, e.Host} {
		c.Apply(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.$NS.example.com}
spec:
  group: $NS.example.com
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`)
	}
	e.Apply("{apiVersion: $NS.example.com/v1, kind: Gadget, metadata: {name: one}, spec: {size: 9007199254740993}}")
	e.A.WaitField("gadgets.$NS.example.com/one", ".spec.size", e.Field("gadgets.$NS.example.com/one", ".spec.size"))
}

func TestSourcesPastTheSizeLimitAreRefused(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1})
	e.Apply(hostConfigMap, "small", shareLabel, "1")
	e.Apply(sourcedParent, "shop", sharedConfigMaps)
	e.WaitReady("fr/shop")
	e.Patch("fr/shop", "spec: {suspend: true}")
	e.WaitField("fr/shop", ".status.observedGeneration", "2")
	e.ResetRequests()

	// JSON spells each of these characters in six bytes, which saves the test most of the traffic to etcd.
	const count = 6
	for i := range count {
		e.Create(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("big", i), Labels: map[string]string{"share": "yes"}},
			Data:       map[string]string{"key": strings.Repeat("<", 1_000_000)},
		})
	}
	waitNotReady(e.Host, "fr/shop", v1alpha1.ReasonLimitExceeded)
	e.Patch("fr/shop", "spec: {suspend: false}")
	waitNotReady(e.Host, "fr/shop", v1alpha1.ReasonLimitExceeded, "32 MiB")
	e.A.ExpectWrites(0)
	for i := range count {
		e.Patch(fmt.Sprint("cm/big", i), "data: {key: small}")
	}
	e.A.WaitField("cm/big5", ".data.key", "small")
	e.WaitReady("fr/shop")
}

func TestDependenciesAreFollowed(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1})
	const cronJob = `{apiVersion: batch/v1, kind: CronJob, metadata: {name: %s}, spec: {schedule: "0 0 1 1 *", jobTemplate: {spec: {template: {spec:
    {restartPolicy: Never, serviceAccountName: %s, containers: [{name: c, image: app, envFrom: [%s]}]}}}}}}`
	for _, name := range []string{"settings", "own", "next", "unrelated"} {
		e.Apply(hostConfigMap, name, "", "host")
	}
	e.Apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}")
	e.Apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}")
	e.Apply(cronJob, "sourced", "default", "{configMapRef: {name: settings}}")
	e.Apply(`{apiVersion: hanse.dev/v1alpha1, kind: FederatedResource, metadata: {name: shop}, spec: {placement: {clusters: [a]},
  followDependencies: true, sources: [{apiVersion: batch/v1, kind: CronJob, name: sourced}], manifests: [%s, %s]}}`,
		fmt.Sprintf(hostConfigMap, "own", "", "manifest"),
		fmt.Sprintf(cronJob, "written", "app",
			"{configMapRef: {name: own}}, {secretRef: {name: password}}, {secretRef: {name: extra, optional: true}}"))

	waitNotReady(e.Host, "fr/shop", v1alpha1.ReasonSourceNotFound, "Secret $NS/password", "CronJob $NS/written")
	e.Apply(hostSecret, "password", "", "one")
	e.WaitReady("fr/shop")
	e.A.Expect("secret/password", ".data.key", "b25l")
	e.A.Expect("cm/settings", ".data.key", "host")
	e.A.Expect("cm/own", ".data.key", "manifest")
	e.A.Get("sa/app")
	if e.A.FieldOr("sa/default", `.metadata.labels.hanse\.dev/installation`, "") != "" {
		t.Error("the default account was federated")
	}
	expectAbsent(t, e.A, "secret/extra", "cm/next", "cm/unrelated")

	e.Apply(hostConfigMap, "settings", "", "edited")
	e.Apply(hostSecret, "extra", "", "one")
	e.A.WaitField("cm/settings", ".data.key", "edited")
	e.A.WaitFor("secret/extra")

	e.Apply(cronJob, "sourced", "default", "{configMapRef: {name: next}}")
	e.A.WaitFor("cm/next")
	e.A.WaitGone("cm/settings")

	// What a missing workload depends on is not known, and its copy still needs it.
	e.Delete("cronjob/sourced")
	waitNotReady(e.Host, "fr/shop", v1alpha1.ReasonSourceNotFound, "CronJob $NS/sourced")
	e.Settle()
	e.A.Get("cronjob/sourced")
	e.A.Get("cm/next")
	e.WaitRow("fr/shop", "a", v1alpha1.StatePending, v1alpha1.ReasonSourceNotFound, "nothing is pruned")
	e.Patch("fr/shop", "spec: {sources: null}")
	e.A.WaitGone("cronjob/sourced")
	e.A.WaitGone("cm/next")

	var references strings.Builder
	for i := range 10_001 {
		fmt.Fprintf(&references, "{secretRef: {name: s%d}},", i)
	}
	e.Patch("fr/shop", "spec: {manifests: [%s]}", fmt.Sprintf(cronJob, "written", "app", references.String()))
	waitNotReady(e.Host, "fr/shop", v1alpha1.ReasonLimitExceeded, "10000 objects")
	e.A.Get("secret/password")
}

func TestHostAsMemberKeepsItsSources(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1})
	e.Register(e.Host)
	e.Apply(hostSecret, "tls", shareLabel, "one")
	e.In(harness.SystemNamespace).Apply(hostSecret, "pull", "", "one")
	e.Apply(sourcedParent, "shop", "{apiVersion: v1, kind: Secret, selector: {matchLabels: {share: 'yes'}}}")
	e.Apply(`{apiVersion: hanse.dev/v1alpha1, kind: ClusterFederatedResource, metadata: {name: pull}, spec: {placement: {clusters: [host]},
  conflictPolicy: Adopt, sources: [{apiVersion: v1, kind: Secret, namespace: hanse-system, name: pull}]}}`)
	e.Patch("fr/shop", "spec: {conflictPolicy: Adopt, overrides: [{merge: {metadata: {labels: {copy: 'yes'}}}}]}")
	// This child lands on the host with the label that shop selects.
	e.Apply(`{apiVersion: hanse.dev/v1alpha1, kind: FederatedResource, metadata: {name: local},
  spec: {placement: {clusters: [host]}, manifests: [%s]}}`, fmt.Sprintf(hostSecret, "child", shareLabel, "one"))
	for _, ref := range []string{"fr/local", "fr/shop", "cfr/pull"} {
		e.WaitRow(ref, "host", v1alpha1.StateReady, "")
	}
	e.A.WaitField("secret/tls", ".metadata.labels.copy", "yes")
	e.Settle()
	expectAbsent(t, e.A, "secret/child")

	e.Patch("fr/shop", "spec: {placement: {clusters: [a]}}")
	e.WaitField("fr/shop", ".status.members[*].name", "a")
	e.Patch("fr/shop", "spec: {placement: {clusters: [a, host]}}")
	e.WaitRow("fr/shop", "host", v1alpha1.StateReady, "")
	e.Delete("cfr/pull")
	e.WaitGone("cfr/pull")
	e.Delete("member/host")
	e.WaitGone("member/host")
	e.Delete("fr/shop")
	e.WaitGone("fr/shop")
	expectAbsent(t, e.A, "secret/tls")
	e.Host.ExpectWrites(0, proxy.Resource("secrets"), proxy.Not(proxy.Name("child")))
	e.Host.ExpectWrites(0, proxy.Resource("namespaces"))
}
