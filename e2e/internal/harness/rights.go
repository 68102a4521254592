package harness

import (
	"os"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"hanse.dev/hanse/config"
	"hanse.dev/hanse/e2e/internal/fleet"
)

// leastRights runs controllers under the shipped ServiceAccount, and members under the accounts that hanse join makes.
func leastRights() bool { return os.Getenv("HANSE_E2E_LEAST_RIGHTS") != "" }

// asController returns the host as a controller connects to it.
func (c *Cluster) asController() fleet.Cluster {
	c.t.Helper()
	if !leastRights() || c.env.needs.NoInstall {
		return c.reached()
	}
	if c.env.account == nil {
		objects, err := config.Controller(SystemNamespace)
		c.must(err)
		for _, o := range objects {
			if group := o.GroupVersionKind().Group; group == "rbac.authorization.k8s.io" || o.GetKind() == "ServiceAccount" {
				_, err := c.objects.Apply(c.t.Context(), "fleet", SystemNamespace, o)
				c.must(err)
			}
		}
		c.env.account = c.env.Host.In(SystemNamespace).ServiceAccount("hanse-controller")
		// What an admin would add through the aggregated role, for the kinds that tests take as sources.
		c.env.account.AllowEverywhere("get list watch",
			"services pods persistentvolumeclaims persistentvolumes *.apps *.batch "+
				"*.networking.k8s.io *.rbac.authorization.k8s.io *.admissionregistration.k8s.io *.storage.k8s.io")
		for _, group := range c.env.groups {
			c.grantKind(group)
		}
	}
	config := rest.CopyConfig(c.env.account.config)
	config.Host = c.reached().Config().Host
	return &existingCluster{config: config}
}

// grantKind lets the controller use the custom kinds that a test defines on the host, as sources and as parents.
func (c *Cluster) grantKind(group string) {
	c.t.Helper()
	switch e := c.env; {
	case c.server != e.hostServer():
	case shared.existing != nil:
		c.Apply(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s, labels: {hanse.dev/aggregate-to-controller: "true"}}
rules: [{apiGroups: [%[1]s], resources: ["*"], verbs: [get, list, watch, patch, update]}]`, group)
	case e.account == nil:
		e.groups = append(e.groups, group)
	default:
		e.account.AllowEverywhere("get list watch patch update", "*."+group)
	}
}

// joinedTokens holds a *joinedToken for each shared member, which is joined once.
var joinedTokens sync.Map

type joinedToken struct {
	sync.Mutex
	token string
}

// credentials returns the kubeconfig that Register stores.
func (c *Cluster) credentials() []byte {
	c.t.Helper()
	existing, isExisting := c.server.(*existingCluster)
	if !isExisting && (!leastRights() || c.private) {
		return c.Admin().Kubeconfig()
	}
	stored, _ := joinedTokens.LoadOrStore(c.server, &joinedToken{})
	joined := stored.(*joinedToken)
	joined.Lock()
	defer joined.Unlock()
	if joined.token == "" {
		joined.token = c.join()
	}
	config := rest.AnonymousClientConfig(c.reached().Config())
	if config.BearerToken = joined.token; isExisting {
		config.Host = existing.server
	}
	return c.kubeconfig(config)
}

// join runs hanse join and returns the token that it has stored.
func (c *Cluster) join() string {
	c.t.Helper()
	e := c.env
	args := []string{"join", c.Name, "--wait=false", "--timeout", shared.timeout.String(),
		"--member-kubeconfig", e.File("*.kubeconfig", string(c.kubeconfig(c.server.Config())))}
	if existing, ok := c.server.(*existingCluster); ok {
		args = append(args, "--server", existing.server)
	} else if !e.needs.Workloads {
		tokens, err := c.plane("join").StartTokens()
		c.must(err)
		defer tokens.Kill()
	}
	e.Hanse(args...)
	var secret corev1.Secret
	e.Host.In(SystemNamespace).GetInto("secret/"+e.Field("member/"+c.Name, ".spec.secretRef.name"), &secret)
	config, err := clientcmd.RESTConfigFromKubeConfig(secret.Data["kubeconfig"])
	c.must(err)
	e.Delete("member/" + c.Name) // Register makes it again, with the address of this test's proxy
	return config.BearerToken
}
