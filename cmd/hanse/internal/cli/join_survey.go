package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/cmd/hanse/internal/account"
)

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
