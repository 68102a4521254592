package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/cmd/hanse/internal/account"
	"hanse.dev/hanse/cmd/hanse/internal/cluster"
	"hanse.dev/hanse/cmd/hanse/internal/output"
)

// kubeconfigKey is the entry of the Secret that join stores.
const kubeconfigKey = "kubeconfig"

type joinOptions struct {
	memberAccess
	server, serverName, role string
	labels                   map[string]string
	rotate, wait             bool
	timeout                  time.Duration
}

func joinCommand(g *globals) *cobra.Command {
	var o joinOptions
	var format output.Format
	cmd := &cobra.Command{
		Use:   "join NAME --member-kubeconfig FILE",
		Short: "Register a cluster as a member",
		Long: `Make a ServiceAccount with a token in the member's kube-system namespace, bind it to a ClusterRole, store a
kubeconfig for it on the host, and create the MemberCluster. Your own credentials are never stored.

Run it again to change the labels, the role or the address; what you leave out stays as it is. If a step fails,
what this run has made is removed. If the controller then cannot connect, the member stays registered and the exit status is 1.`,
		Example: `  hanse join eu-1 --member-kubeconfig eu-1.yaml --label region=eu

  # A context of your usual kubeconfig, which the controller reaches by another address
  hanse join eu-1 --member-context kind-eu-1 --server https://eu-1-control-plane:6443

  # Replace the token
  hanse join eu-1 --member-kubeconfig eu-1.yaml --rotate`,
		Args:              arguments(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			j := &joining{joinOptions: o, name: args[0], progress: &output.Progress{To: cmd.ErrOrStderr()}}
			if err := j.run(cmd.Context(), g); err != nil {
				return err
			}
			return report(cmd, format, result{Object: "member/" + j.name, Result: "joined"})
		},
	}
	o.addFlags(cmd, g)
	f := cmd.Flags()
	f.StringVar(&o.server, "server", "", "The member's address as the controller sees it (default: the kubeconfig's)")
	f.StringVar(&o.serverName, "member-tls-server-name", "", "A name in the member's certificate, if --server is not one")
	f.StringToStringVar(&o.labels, "label", nil, "A label for the member, as key=value; may be repeated")
	f.StringVar(&o.role, "cluster-role", "", "The ClusterRole that Hanse gets in the member (default: "+account.DefaultRole+")")
	f.BoolVar(&o.rotate, "rotate", false, "Replace the token, and revoke the old one")
	f.BoolVar(&o.wait, "wait", true, "Wait until the controller has connected")
	f.DurationVar(&o.timeout, "timeout", 30*time.Second, "How long to wait for the token, and then for the controller; 0 is for ever")
	formatFlag(cmd, &format)
	return cmd
}

// memberAccess is the user's own way to one member.
type memberAccess struct{ kubeconfig, context string }

func (a *memberAccess) addFlags(cmd *cobra.Command, g *globals) {
	cmd.Flags().StringVar(&a.kubeconfig, "member-kubeconfig", "", "Your kubeconfig for the member (default: the host's, with --member-context)")
	cmd.Flags().StringVar(&a.context, "member-context", "", "The member's context in it (default: the current one)")
	_ = cmd.RegisterFlagCompletionFunc("member-context", g.complete(g.contextNames))
}

func (a *memberAccess) given() bool { return a.kubeconfig != "" || a.context != "" }

func (a *memberAccess) load(g *globals) (*rest.Config, *clientcmdapi.Cluster, error) {
	file, err := cluster.LoadKubeconfig(cmp.Or(a.kubeconfig, *g.flags.KubeConfig))
	if err != nil {
		return nil, nil, err
	}
	return file.Choose(a.context)
}

// joining is one run of join.
type joining struct {
	joinOptions
	name     string
	progress *output.Progress

	host      *host
	member    *cluster.Cluster
	clusterID string
	account   string
	// object and secret are what the host has of an earlier run, or nil.
	object *v1alpha1.MemberCluster
	secret *corev1.Secret
}

func (j *joining) run(ctx context.Context, g *globals) error {
	if err := j.check(); err != nil {
		return err
	}
	config, address, err := j.load(g)
	if err != nil {
		return err
	}
	if j.host, err = g.connect(ctx); err != nil {
		return err
	}
	if j.member, err = j.host.connectMember(ctx, j.name, config); err != nil {
		return err
	}
	if err := j.survey(ctx); err != nil {
		return err
	}
	address, token, err := j.address(address)
	if err != nil {
		return err
	}
	a := account.New(j.member, j.account)
	if err := j.register(ctx, a, address, token); err != nil {
		if undo := a.Undo(context.WithoutCancel(ctx)); undo != nil {
			j.progress.Sayf("Warning: the account could not be removed again (%v); unless %s was a member before, run there: %s",
				undo, j.name, account.RemovalCommand(j.account))
		}
		return err
	}
	if err := a.Commit(ctx); err != nil {
		return fmt.Errorf("%s is registered, but its old token or role is still valid, until you run join again: %w", j.name, err)
	}
	if !j.wait {
		return nil
	}
	return j.awaitReady(ctx)
}

func (j *joining) check() error {
	if len(validation.IsDNS1123Subdomain(j.name)) > 0 {
		return fmt.Errorf("%q cannot be a member's name; use lower-case letters, digits, '-' and '.'", j.name)
	}
	if !j.given() {
		return errors.New("say which cluster joins, with --member-kubeconfig or --member-context")
	}
	if u, err := url.Parse(j.server); j.server != "" && (err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil) {
		return errors.New("--server must be an address such as https://eu-1.example.com:6443")
	}
	for key, value := range j.labels {
		if faults := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(faults) > 0 {
			return fmt.Errorf("--label %s=%s is not a label: %s", key, value, faults[0])
		}
	}
	return nil
}

// survey finds, before anything is written, what an earlier run has left and what is in the way.
func (j *joining) survey(ctx context.Context) error {
	members, err := j.host.members(ctx)
	if err != nil {
		return err
	}
	hostID, err := j.host.ID(ctx)
	if err != nil {
		return fmt.Errorf("on the host: %w", err)
	}
	if j.clusterID, err = j.member.ID(ctx); err != nil {
		return fmt.Errorf("in %s: %w", j.name, err)
	}
	key := client.ObjectKey{Namespace: j.host.hanseNamespace, Name: j.name}
	if j.secret, err = j.host.secret(ctx, key); err != nil {
		return err
	}
	if j.account = account.Name(j.name, hostID); j.secret != nil {
		j.account = j.secret.Annotations[account.Mark] // a restored host has another identity
	}
	for i := range members {
		m, id := &members[i], clusterIDOf(&members[i])
		switch ref := m.Spec.SecretRef; {
		case m.Name != j.name && id == j.clusterID && memberReason(m) != v1alpha1.ReasonDuplicateCluster:
			return fmt.Errorf("this cluster is a member already, as %s; check --member-kubeconfig and --member-context, or unjoin %[1]s first", m.Name)
		case m.Name != j.name:
		case id != "" && id != j.clusterID:
			return fmt.Errorf("the member %s is another cluster; choose another name or, if it was rebuilt, run hanse unjoin %[1]s first", m.Name)
		case ref.Name != key.Name || cmp.Or(ref.Namespace, key.Namespace) != key.Namespace || j.account == "":
			return fmt.Errorf("the member %s has credentials that hanse join did not make; to replace them, unjoin it and delete its Secret", m.Name)
		default:
			j.object = m
		}
	}
	if j.account == "" {
		return fmt.Errorf("the Secret %s exists on the host, and hanse join did not make it; delete it, or choose another name", key)
	}
	return nil
}

// address returns how the controller is to reach the member, and the token that it has now, unless that is to go.
func (j *joining) address(own *clientcmdapi.Cluster) (address *clientcmdapi.Cluster, token string, err error) {
	config := rest.CopyConfig(j.member.Config)
	if err := rest.LoadTLSFiles(config); err != nil {
		return nil, "", err
	}
	address = &clientcmdapi.Cluster{
		Server: own.Server, TLSServerName: own.TLSServerName, ProxyURL: own.ProxyURL,
		CertificateAuthorityData: config.CAData, InsecureSkipTLSVerify: own.InsecureSkipTLSVerify,
	}
	if j.object != nil && j.secret != nil {
		if old, err := clientcmd.Load(j.secret.Data[kubeconfigKey]); err == nil && old.Clusters[j.name] != nil && old.AuthInfos[j.name] != nil {
			stored := old.Clusters[j.name]
			address.Server, address.TLSServerName, address.ProxyURL = stored.Server, stored.TLSServerName, stored.ProxyURL
			token = old.AuthInfos[j.name].Token
		}
	}
	if j.rotate {
		token = ""
	}
	if j.server != "" && j.server != address.Server {
		address.Server, address.ProxyURL = j.server, ""
	}
	address.TLSServerName = cmp.Or(j.serverName, address.TLSServerName)
	if strings.HasPrefix(address.Server, "http://") {
		return nil, "", fmt.Errorf("a token is not sent to %s, which has no TLS; give the API server's own address with --server", address.Server)
	}
	if first := cmp.Or(address.ProxyURL, address.Server); isLocal(first) {
		j.progress.Sayf("Warning: a pod cannot reach %s through a loopback address. Unless the controller runs on this machine, "+
			"pass --server with the address as it sees it", address.Server)
	}
	if address.InsecureSkipTLSVerify {
		j.progress.Sayf("Warning: the kubeconfig has insecure-skip-tls-verify, so the controller will not check whom it gives its token")
	}
	return address, token, nil
}

// isLocal reports whether an address means "this machine", which in a pod is the pod.
func isLocal(address string) bool {
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	name := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	ip := net.ParseIP(name)
	return name == "localhost" || strings.HasSuffix(name, ".localhost") || ip.IsLoopback() || ip.IsUnspecified()
}

func (j *joining) register(ctx context.Context, a *account.Account, address *clientcmdapi.Cluster, token string) error {
	role, err := a.Grant(ctx, j.role)
	if err == nil {
		err = a.AskForToken(ctx, token)
	}
	if err != nil {
		return fmt.Errorf("in %s: %w", j.name, err)
	}
	j.progress.Sayf("The ServiceAccount %s/%s has the ClusterRole %s in %s", account.Namespace, j.account, role, j.name)
	err = poll(ctx, j.timeout, func() (bool, error) {
		if token, err = a.Token(ctx); token == "" && err == nil {
			j.progress.Sayf("Waiting for %s to issue its token", j.name)
		}
		return token != "", err
	})
	if errors.Is(err, errTimeout) {
		return fmt.Errorf("%s issued no token in %s; check that its kube-controller-manager runs, with the serviceaccount-token controller",
			j.name, j.timeout)
	} else if err != nil {
		return fmt.Errorf("in %s: %w", j.name, err)
	}
	if err := j.tryToken(ctx, token, role); err != nil {
		return err
	}
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{j.name: address},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{j.name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{j.name: {Cluster: j.name, AuthInfo: j.name}},
		CurrentContext: j.name,
	})
	if err != nil {
		return err
	}
	// From here an interrupt would leave it unknown which token the host has.
	if err := j.store(context.WithoutCancel(ctx), kubeconfig); err != nil {
		return fmt.Errorf("on the host: %w", err)
	}
	return nil
}

// tryToken makes the controller's first request. A new token or binding takes a moment to reach every API server.
func (j *joining) tryToken(ctx context.Context, token, role string) error {
	config := rest.AnonymousClientConfig(j.member.Config)
	config.BearerToken = token
	var refusal error
	err := poll(ctx, min(cmp.Or(j.timeout, statusPatience), statusPatience), func() (bool, error) {
		var c *cluster.Cluster
		if c, refusal = cluster.Connect(ctx, j.name, config); refusal == nil {
			_, refusal = c.ID(ctx)
		}
		if apierrors.IsForbidden(refusal) || apierrors.IsUnauthorized(refusal) {
			j.progress.Sayf("Waiting for %s to accept the token", j.name)
			return false, nil
		}
		return true, refusal
	})
	switch {
	case !errors.Is(err, errTimeout):
		return err
	case apierrors.IsForbidden(refusal):
		return fmt.Errorf("the ClusterRole %s may not get the Namespace kube-system, by which Hanse knows a cluster; add that right", role)
	}
	return fmt.Errorf("%s refuses its own token; if the kubeconfig leads through a gateway, use one for the API server itself", j.name)
}

// store writes the Secret before a new member, so that the controller never finds it missing, and after the labels of an old
// one, so that no failure follows the change of token.
func (j *joining) store(ctx context.Context, kubeconfig []byte) error {
	if j.object != nil && len(j.labels) > 0 {
		if err := j.host.merge(ctx, j.object, fields{"metadata": fields{"labels": j.labels}}); err != nil {
			return err
		}
	}
	secret, data := j.secret, map[string][]byte{kubeconfigKey: kubeconfig}
	var err error
	if secret == nil {
		secret = &corev1.Secret{Data: data, ObjectMeta: metav1.ObjectMeta{
			Namespace: j.host.hanseNamespace, Name: j.name, Annotations: map[string]string{account.Mark: j.account},
		}}
		if err = j.host.Create(ctx, secret, fieldOwner); apierrors.IsNotFound(err) {
			return fmt.Errorf("%w; run hanse install, or name the controller's namespace with --hanse-namespace", err)
		}
	} else if string(secret.Data[kubeconfigKey]) != string(kubeconfig) {
		err = j.host.merge(ctx, secret, fields{"data": data})
	}
	if err != nil || j.object != nil {
		return err
	}
	err = j.host.Create(ctx, &v1alpha1.MemberCluster{
		ObjectMeta: metav1.ObjectMeta{Name: j.name, Labels: j.labels},
		Spec: v1alpha1.MemberClusterSpec{
			SecretRef: v1alpha1.SecretReference{Name: secret.Name, Namespace: secret.Namespace, Key: kubeconfigKey}, ClusterID: j.clusterID,
		},
	}, fieldOwner)
	if err != nil {
		return errors.Join(err, j.host.Delete(ctx, secret, client.Preconditions{UID: &secret.UID}))
	}
	return nil
}

func (j *joining) awaitReady(ctx context.Context) error {
	var ready *metav1.Condition
	start := time.Now()
	err := poll(ctx, j.timeout, func() (bool, error) {
		m, err := j.host.member(ctx, j.name)
		if err != nil {
			return false, err
		}
		if ready = meta.FindStatusCondition(m.Status.Conditions, v1alpha1.ConditionReady); ready == nil {
			j.progress.Sayf("Waiting for the controller to connect")
			return time.Since(start) > statusPatience, nil
		}
		if ready.Status != metav1.ConditionTrue {
			j.progress.Sayf("Waiting for the controller to connect: %s: %s", ready.Reason, ready.Message)
		}
		return ready.Status == metav1.ConditionTrue, nil
	})
	switch {
	case err != nil && !errors.Is(err, errTimeout):
		return err
	case ready == nil:
		j.progress.Sayf("Warning: no controller has reported on %s yet; check that one is running, then see hanse status", j.name)
	case err != nil:
		return fmt.Errorf("%s is registered, but the controller cannot connect: %s: %s; run join again with another --server, or hanse unjoin %[1]s",
			j.name, ready.Reason, ready.Message)
	}
	return nil
}
