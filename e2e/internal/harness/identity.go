package harness

import (
	"errors"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hanse.dev/hanse/e2e/internal/fleet"
)

// Identity is someone who can authenticate to a cluster. All but Admin start with no rights.
type Identity struct {
	// Name is the user name that the API server sees.
	Name string

	cluster *Cluster
	config  *rest.Config
	revoke  func()
}

// Admin returns the administrator that Register uses.
func (c *Cluster) Admin() *Identity {
	return &Identity{Name: "admin", cluster: c, config: c.server.Config()}
}

// ServiceAccount returns a new token of an account in the default namespace, and creates the account if there is none.
func (c *Cluster) ServiceAccount(name string) *Identity {
	c.t.Helper()
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: c.namespace}}
	c.must(client.IgnoreAlreadyExists(c.Client.Create(c.t.Context(), account)))
	// A token that is bound to an object of its own can be revoked alone.
	anchor := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: name + "-token-"}}
	c.Create(anchor)
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: ptr.To[int64](24 * 60 * 60),
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Secret", Name: anchor.Name},
	}}
	c.must(c.Client.SubResource("token").Create(c.t.Context(), account, request))

	id := &Identity{Name: "system:serviceaccount:" + c.namespace + ":" + name, cluster: c, config: c.anonymous()}
	id.config.BearerToken = request.Status.Token
	id.revoke = func() {
		c.t.Helper()
		holder := id.Cluster()
		c.Delete("secret/" + anchor.Name)
		c.eventually(func() error {
			if err := holder.Client.Create(c.t.Context(), &authenticationv1.SelfSubjectReview{}); !apierrors.IsUnauthorized(err) {
				return errors.Join(errors.New("the token still works"), err)
			}
			return nil
		})
	}
	return id
}

// User returns an ordinary user with a client certificate. The name gains the test's namespace as a suffix.
func (c *Cluster) User(name string, groups ...string) *Identity {
	c.t.Helper()
	id := &Identity{Name: name + "-" + c.env.NS, cluster: c, config: c.anonymous()}
	pair, err := c.server.IssueCertificate(c.t.Context(), id.Name, groups...)
	c.must(err)
	id.config.CertData, id.config.KeyData = pair.CertPEM, pair.KeyPEM
	id.revoke = pair.Revoke
	return id
}

func (c *Cluster) anonymous() *rest.Config { return rest.AnonymousClientConfig(c.server.Config()) }

// Revoke returns once the credential gets 401. For a token that takes the API server up to ten seconds.
// A certificate is refused by the proxy only. Requests that are open go on.
func (id *Identity) Revoke() {
	id.cluster.t.Helper()
	id.revoke()
}

// Cluster returns a view of the cluster that acts as this identity, and bypasses the proxy.
func (id *Identity) Cluster() *Cluster {
	id.cluster.t.Helper()
	view := *id.cluster
	view.connect(id.config)
	return &view
}

// Config returns a connection through the proxy, for the code under test.
func (id *Identity) Config() *rest.Config { return id.cluster.front.Route(id.config) }

// Kubeconfig returns Config as a kubeconfig.
func (id *Identity) Kubeconfig() []byte {
	id.cluster.t.Helper()
	return id.cluster.kubeconfig(id.Config())
}

// KubeconfigFile returns the path of a file that holds Kubeconfig.
func (id *Identity) KubeconfigFile() string {
	id.cluster.t.Helper()
	return id.cluster.kubeconfigFile(id.Config())
}

func (c *Cluster) kubeconfigFile(config *rest.Config) string {
	c.t.Helper()
	return c.env.File("*.kubeconfig", string(c.kubeconfig(config)))
}

func (c *Cluster) kubeconfig(config *rest.Config) []byte {
	c.t.Helper()
	data, err := fleet.Kubeconfig(c.Name, config)
	c.must(err)
	return data
}

// Bind grants a ClusterRole, such as cluster-admin, across the cluster. It returns the binding's ref, to delete.
func (id *Identity) Bind(clusterRole string) string {
	id.cluster.t.Helper()
	return id.bind("", clusterRole)
}

// Allow grants verbs on resources in the default namespace, and returns the binding's ref, to delete.
// Both are lists with spaces, and a resource may have a group: Allow("get list", "secrets deployments.apps *.hanse.dev").
// For the whole cluster, use AllowEverywhere.
func (id *Identity) Allow(verbs, resources string) string {
	id.cluster.t.Helper()
	return id.bind(id.cluster.namespace, id.role(verbs, resources))
}

// AllowEverywhere is Allow across the cluster.
func (id *Identity) AllowEverywhere(verbs, resources string) string {
	id.cluster.t.Helper()
	return id.bind("", id.role(verbs, resources))
}

func (id *Identity) role(verbs, resources string) string {
	id.cluster.t.Helper()
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{GenerateName: id.cluster.env.NS + "-"}}
	role.Rules = rules(verbs, id.cluster.env.Expand(resources))
	id.cluster.Create(role)
	return role.Name
}

func rules(verbs, resources string) (rules []rbacv1.PolicyRule) {
	for name := range strings.FieldsSeq(resources) {
		resource, group, _ := strings.Cut(name, ".")
		rules = append(rules, rbacv1.PolicyRule{Verbs: strings.Fields(verbs), APIGroups: []string{group}, Resources: []string{resource}})
	}
	return rules
}

// bind waits until the authorizer, which reads from a cache, knows the binding.
func (id *Identity) bind(namespace, clusterRole string) string {
	c := id.cluster
	c.t.Helper()
	object := metav1.ObjectMeta{GenerateName: c.env.NS + "-", Namespace: namespace}
	role := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: clusterRole}
	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: id.Name}}
	kind, binding := "rolebinding/", client.Object(&rbacv1.RoleBinding{ObjectMeta: object, RoleRef: role, Subjects: subjects})
	if namespace == "" {
		kind, binding = "clusterrolebinding/", &rbacv1.ClusterRoleBinding{ObjectMeta: object, RoleRef: role, Subjects: subjects}
	}
	c.Create(binding)

	var granted rbacv1.ClusterRole
	c.GetInto("clusterrole/"+clusterRole, &granted)
	if len(granted.Rules) == 0 || len(granted.Rules[0].Resources) == 0 {
		c.t.Fatalf("the ClusterRole %s has no rules for resources: an aggregated one needs a controller manager", clusterRole)
	}
	rule := granted.Rules[0]
	resource, subresource, _ := strings.Cut(rule.Resources[0], "/")
	attributes := &authorizationv1.ResourceAttributes{
		Namespace: namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: resource, Subresource: subresource,
	}
	if len(rule.ResourceNames) > 0 {
		attributes.Name = rule.ResourceNames[0]
	}
	c.eventually(func() error {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: id.Name, ResourceAttributes: attributes}}
		if err := c.Client.Create(c.t.Context(), review); err != nil || !review.Status.Allowed {
			return errors.Join(errors.New("the binding has no effect"), err)
		}
		return nil
	})
	return kind + binding.GetName()
}
