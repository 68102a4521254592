package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"hanse.dev/hanse/e2e/internal/fleet"
	"hanse.dev/hanse/e2e/internal/harness"
	"hanse.dev/hanse/membercache"
)

// memberKubeconfig returns the administrator's kubeconfig after an edit.
func memberKubeconfig(e *harness.Env, m *harness.Cluster, edit func(*clientcmdapi.Cluster, *clientcmdapi.AuthInfo)) []byte {
	config, err := clientcmd.Load(m.Admin().Kubeconfig())
	e.Must(err)
	current := config.Contexts[config.CurrentContext]
	edit(config.Clusters[current.Cluster], config.AuthInfos[current.AuthInfo])
	data, err := clientcmd.Write(*config)
	e.Must(err)
	return data
}

// memberTunnel is a forward proxy that leads to one address only. It returns its URL.
func memberTunnel(t *testing.T, to string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		far, err := (&net.Dialer{}).DialContext(r.Context(), "tcp", to)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer far.Close()
		w.WriteHeader(http.StatusOK)
		near, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		var copying sync.WaitGroup
		defer copying.Wait()
		defer near.Close()
		copying.Go(func() {
			_, _ = io.Copy(far, near)
			_ = far.Close()
		})
		_, _ = io.Copy(near, far)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// memberKubeconfigForms returns kubeconfigs for m as people and tools write them. They all work, each in only the way that it says.
func memberKubeconfigForms(t *testing.T, e *harness.Env, m *harness.Cluster) map[string][]byte {
	plain := m.Admin().Kubeconfig()
	asJSON, err := yaml.YAMLToJSON(plain)
	e.Must(err)
	tunnel := memberTunnel(t, strings.TrimPrefix(m.Proxy().URL(), "https://"))
	prefixed := m.Alias("prefixed")
	prefixed.Proxy().RequirePrefix("/clusters/a")
	return map[string][]byte{
		"json":   asJSON,
		"crlf":   []byte(strings.ReplaceAll(string(plain), "\n", "\r\n")),
		"bom":    append([]byte("\ufeff"), plain...),
		"prefix": prefixed.Admin().Kubeconfig(),
		"proxy-url": memberKubeconfig(e, m, func(c *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) {
			c.Server, c.ProxyURL = "https://"+fleet.ServerName, tunnel
		}),
		"tls-server-name": memberKubeconfig(e, m, func(c *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) {
			c.Server, c.TLSServerName = strings.Replace(c.Server, "127.0.0.1", "localhost", 1), fleet.ServerName
		}),
	}
}

func TestCacheKubeconfigForms(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, NoHost: true, Proxy: true})
	for name, kubeconfig := range memberKubeconfigForms(t, e, e.A) {
		t.Log(name)
		config, err := membercache.ParseKubeconfig(kubeconfig, membercache.KubeconfigOptions{})
		e.Must(err)
		u := startCacheUser(t, e, membercache.Config{REST: config}, membercache.Options{})
		u.Need(cacheConfigMaps, membercache.Metadata)
		u.waitState(cacheConfigMaps, membercache.Synced)
		e.Must(u.create(t.Context(), name))
		u.waitObject(cacheConfigMaps, name)
	}
}

// memberPlugin writes a credential plugin that runs script and then prints the token.
func memberPlugin(e *harness.Env, script, token string) string {
	credential, err := json.Marshal(map[string]any{
		"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": map[string]string{"token": token},
	})
	e.Must(err)
	// It runs through sh, because a file that this process has just written may still be open in a child that it is starting.
	return e.File("plugin-*.sh", script+"\necho '"+string(credential)+"'\n")
}

func memberExec(command string, args ...string) func(*clientcmdapi.Cluster, *clientcmdapi.AuthInfo) {
	return func(_ *clientcmdapi.Cluster, u *clientcmdapi.AuthInfo) {
		*u = clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{APIVersion: "client.authentication.k8s.io/v1", Command: command, Args: args}}
	}
}

func TestCacheSaysWhyItCannotConnect(t *testing.T) {
	e := harness.Start(t, harness.Needs{Members: 1, NoHost: true, Proxy: true})
	account := e.A.ServiceAccount("plugin")
	account.Bind("cluster-admin")
	release := t.TempDir() + "/release"
	stuck := memberPlugin(e, fmt.Sprintf("for i in $(seq 600); do [ -e %q ] && break; sleep 0.2; done", release), account.Config().BearerToken)
	down := e.A.Alias("down")
	down.Proxy().Down()
	website := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") }))
	defer website.Close()

	type (
		cluster = clientcmdapi.Cluster
		user    = clientcmdapi.AuthInfo
	)
	cases := []struct {
		edit    func(*cluster, *user)
		reason  membercache.Reason
		message string
	}{
		{func(_ *cluster, u *user) { *u = user{Token: "wrong"} }, membercache.Unauthorized, "does not accept"},
		{func(c *cluster, _ *user) { c.Server = down.Proxy().URL() }, membercache.Unreachable, "refused"},
		{func(c *cluster, _ *user) { c.CertificateAuthorityData = nil }, membercache.Unreachable, "certificate authority"},
		{func(c *cluster, _ *user) { c.TLSServerName = "other.test" }, membercache.Unreachable, "tls-server-name"},
		{func(c *cluster, _ *user) { c.Server = website.URL }, membercache.Unreachable, "not that of a Kubernetes API server"},
		{func(c *cluster, _ *user) { c.Server = strings.Replace(website.URL, "http", "https", 1) }, membercache.Unreachable, "TLS"},
		{memberExec("sh", memberPlugin(e, "exit 1", "")), membercache.Unauthorized, "plugin failed"},
		{memberExec("sh", stuck), membercache.Unreachable, "in time"},
	}
	var users []*cacheUser
	for _, c := range cases {
		config, err := membercache.ParseKubeconfig(memberKubeconfig(e, e.A, c.edit), membercache.KubeconfigOptions{AllowedExecPlugins: []string{"sh"}})
		e.Must(err)
		users = append(users, startCacheUser(t, e, membercache.Config{REST: config}, membercache.Options{}))
	}
	for i, c := range cases {
		users[i].waitReason(c.reason, c.message)
	}
	e.Must(os.WriteFile(release, nil, 0o600))
	users[len(users)-1].waitReason(membercache.Connected, "")
}
