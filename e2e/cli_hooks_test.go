package e2e

import (
	"net/http"
	"testing"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/e2e/internal/harness"
)

// startSites makes a FederatedController with the parents good and bad, for the second of which the hook fails in the member b.
func startSites(t *testing.T, e *harness.Env) {
	t.Helper()
	hookCRD{}.install(e.Host)
	startHook(t, e, func(c hookCall) any {
		if c.Parent.GetName() == "bad" && (c.Cluster.Name == "b" || c.Cluster.Name == "eu-2") {
			return http.NotFoundHandler()
		}
		return siteReply(c)
	}).control("sites", "")
	applySite(e, "good", "{color: hunter2}")
	applySite(e, "bad", "{color: hunter2}")
	e.WaitCondition("fc/sites", v1alpha1.ConditionDegraded, "True", v1alpha1.ReasonHookFailed)
}

func TestCommandsKnowTheParentsOfHooks(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 2})
	startSites(t, e)
	e.Apply(`{apiVersion: hanse.dev/v1alpha1, kind: FederatedController, metadata: {name: typo}, spec: {placement: {clusters: []},
  parentResource: {apiVersion: $NS.example.com/v1, resource: sights}, hooks: {sync: {webhook: {url: "http://127.0.0.1:1/hunter2"}}}}}`)
	e.WaitCondition("fc/typo", v1alpha1.ConditionReady, "False", v1alpha1.ReasonNotServed)
	waitHookRow(e, "sites.$NS.example.com/good", "b", "")
	waitHookRow(e, "sites.$NS.example.com/bad", "b", v1alpha1.ReasonHookFailed)

	cli(t, e, 0, "status").prints("CONTROLLER STATUS RESOURCE NOTES sites HookFailed sites.$NS.example.com Site $NS/bad: b:",
		"typo NotServed sights.$NS.example.com the host does not serve",
		"sites.$NS.example.com/bad HookFailed 1/2 Ready Failed", "sites.$NS.example.com/good Ready 2/2 Ready Ready")
	cli(t, e, 0, "status -n default").prints("sites HookFailed").omits("example.com/good")
	cli(t, e, 0, "status -o json").prints(`"kind": "Site"`, `"resource": "sights"`).omits("hunter2")
	cli(t, e, 0, "status site/bad").prints("sites.$NS.example.com/bad in $NS: Stalled (HookFailed): b:", "a Ready b Failed HookFailed")
	cli(t, e, 1, "status sites/none").says("there is no parent sites/none")
	cli(t, e, 1, "status fc/sites").says("is a controller, not a parent")
	cli(t, e, 1, "status configmaps/good").says("not a kind of parent")
	for line, next := range map[string]string{
		"status --watch": "kubectl wait", "suspend": "cannot be suspended", "resume": "cannot be suspended",
		"rollout history": "no revisions", "rollout undo": "no revisions",
	} {
		cli(t, e, 1, line+" sites/good").says("is a parent of the FederatedController sites", next)
	}
	cli(t, e, 2, "diff -f -", `{apiVersion: $NS.example.com/v1, kind: Site, metadata: {name: good}}`).says("diff calls no hook", "Site good")

	// A tenant's status does without them, and does not complain.
	tenant := e.User("tenant")
	tenant.Allow("get list", "federatedresources.hanse.dev")
	e.Apply(cliParent("shop", "{clusters: []}"))
	cli(t, e, 0, "status --kubeconfig "+tenant.KubeconfigFile()).prints("fr/shop").omits("CONTROLLER", "federatedcontrollers")
}
