package membercache

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/runtime"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/transport"
)

// maxKubeconfigSize is all that a Secret can hold.
const maxKubeconfigSize = 1 << 20

// KubeconfigOptions says how to read a kubeconfig.
type KubeconfigOptions struct {
	// Context is the context to use. The default is current-context, or else the only context.
	Context string
	// AllowedExecPlugins lists the credential plugins that the kubeconfig may name, each as a name to find on the PATH or as a path.
	// The kubeconfig must give the entry or its last element, and what runs is always the entry. The default is none.
	AllowedExecPlugins []string
}

// ParseKubeconfig reads a kubeconfig that somebody else wrote. It reads no file, runs nothing, and never falls back to the process's own
// credentials. If the chosen context would make a client read a local file or run a program that is not allowed, the reason is
// [UnsafeKubeconfig]; for any other fault it is [InvalidKubeconfig]. The error is an [*Error] and never quotes data.
func ParseKubeconfig(data []byte, o KubeconfigOptions) (*rest.Config, error) {
	file, err := decodeKubeconfig(data)
	if err != nil {
		return nil, err
	}
	cluster, user, err := chooseContext(file, o.Context)
	if err != nil {
		return nil, err
	}
	if err := makeSafe(cluster, user, o.AllowedExecPlugins); err != nil {
		return nil, err
	}
	return clientConfig(cluster, user)
}

func decodeKubeconfig(data []byte) (*clientcmdapi.Config, error) {
	if len(data) > maxKubeconfigSize {
		return nil, errorf(InvalidKubeconfig, "the kubeconfig is larger than 1 MiB: keep one context, with kubectl config view --minify --flatten")
	}
	text := transform.NewReader(bytes.NewReader(data), unicode.BOMOverride(transform.Nop))
	documents := utilyaml.NewYAMLReader(bufio.NewReader(text))
	var file *clientcmdapi.Config
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, malformed(err)
		}
		if err := checkAliases(document); err != nil {
			return nil, err
		}
		if asJSON, err := utilyaml.ToJSON(document); err == nil && string(asJSON) == "null" {
			continue
		}
		if file != nil {
			return nil, errorf(InvalidKubeconfig, "the kubeconfig has several YAML documents: keep one")
		}
		if file, err = clientcmd.Load(document); err != nil {
			return nil, malformed(err)
		}
	}
	if file == nil {
		return nil, errorf(InvalidKubeconfig, "the kubeconfig is empty")
	}
	return file, nil
}

// checkAliases comes before any conversion to JSON. The YAML library bounds the number of values that aliases add, but not their length.
func checkAliases(document []byte) error {
	if !bytes.ContainsRune(document, '*') {
		return nil
	}
	var root yaml.Node
	if err := yaml.Unmarshal(document, &root); err != nil {
		return malformed(err)
	}
	// An alias can only name a value that has ended before it, or else one that it is in, which the next parser refuses.
	sizes, added := map[*yaml.Node]int{}, 0
	var measure func(n *yaml.Node) int
	measure = func(n *yaml.Node) int {
		size := 1 + len(n.Value) + sizes[n.Alias]
		added += sizes[n.Alias]
		for i := 0; i < len(n.Content) && added <= maxKubeconfigSize; i++ {
			size += measure(n.Content[i])
		}
		if n.Anchor != "" {
			sizes[n] = size
		}
		return size
	}
	if measure(&root); added > maxKubeconfigSize {
		return errorf(InvalidKubeconfig, "the kubeconfig's YAML aliases add more than 1 MiB: keep one context, and write its values out")
	}
	return nil
}

var syntaxErrorLine = regexp.MustCompile(`^(?:error converting YAML to JSON: )?yaml: line (\d+): `)

// malformed keeps only the place and the sort of a parser's complaint, since its text may quote the input.
func malformed(err error) error {
	const prefix = "the data is not a kubeconfig in YAML or JSON: "
	if line := syntaxErrorLine.FindStringSubmatch(err.Error()); line != nil {
		return errorf(InvalidKubeconfig, prefix+"there is a syntax error near line %s", line[1])
	}
	if runtime.IsNotRegisteredError(err) {
		return errorf(InvalidKubeconfig, prefix+"it must have apiVersion v1 and kind Config")
	}
	return errorf(InvalidKubeconfig, prefix+"check it with kubectl config view, and that it is not base64-encoded twice")
}

func chooseContext(file *clientcmdapi.Config, name string) (*clientcmdapi.Cluster, *clientcmdapi.AuthInfo, error) {
	var chosen *clientcmdapi.Context
	switch {
	case name != "":
		if chosen = file.Contexts[name]; chosen == nil {
			return nil, nil, errorf(InvalidKubeconfig, "the kubeconfig has no context %q", name)
		}
	case file.CurrentContext != "":
		if chosen = file.Contexts[file.CurrentContext]; chosen == nil {
			return nil, nil, errorf(InvalidKubeconfig, "the kubeconfig's current-context is not among its contexts: choose a context")
		}
	case len(file.Contexts) > 1:
		return nil, nil, errorf(InvalidKubeconfig, "the kubeconfig has %d contexts and no current-context: choose a context", len(file.Contexts))
	default:
		for _, only := range file.Contexts {
			chosen = only
		}
		if chosen == nil {
			return nil, nil, errorf(InvalidKubeconfig, "the kubeconfig has no context")
		}
	}
	cluster, user := file.Clusters[chosen.Cluster], file.AuthInfos[chosen.AuthInfo]
	switch {
	case cluster == nil:
		return nil, nil, errorf(InvalidKubeconfig, "the kubeconfig lacks the cluster that its context names")
	case user == nil && chosen.AuthInfo != "":
		return nil, nil, errorf(InvalidKubeconfig, "the kubeconfig lacks the user that its context names")
	case user == nil:
		user = clientcmdapi.NewAuthInfo()
	}
	return cluster, user, nil
}

func makeSafe(cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo, allowedPlugins []string) error {
	for _, f := range []struct{ path, field, instead string }{
		{cluster.CertificateAuthority, "certificate-authority", "certificate-authority-data"},
		{user.ClientCertificate, "client-certificate", "client-certificate-data"},
		{user.ClientKey, "client-key", "client-key-data"},
		{user.TokenFile, "tokenFile", "token"},
	} {
		if f.path != "" {
			return errorf(UnsafeKubeconfig, "the kubeconfig's %s names a local file: use %s", f.field, f.instead)
		}
	}
	if user.AuthProvider != nil {
		return errorf(UnsafeKubeconfig, "the kubeconfig has an auth-provider: use a token, a client certificate or an allowed exec plugin")
	}
	if user.Exec == nil {
		return nil
	}
	return pinPlugin(user.Exec, allowedPlugins)
}

func clientConfig(cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) (*rest.Config, error) {
	// A token pasted from a file or a block scalar ends in a newline, which no header may hold.
	user.Token = strings.TrimSpace(user.Token)
	switch {
	case cluster.Server == "":
		return nil, errorf(InvalidKubeconfig, "the kubeconfig's cluster has no server")
	case cluster.ProxyURL != "" && !isURL(cluster.ProxyURL, "http", "https", "socks5"):
		return nil, errorf(InvalidKubeconfig, "the kubeconfig's proxy-url is not an http, https or socks5 URL")
	case cluster.InsecureSkipTLSVerify && len(cluster.CertificateAuthorityData) > 0:
		return nil, errorf(InvalidKubeconfig, "the kubeconfig has both insecure-skip-tls-verify and certificate-authority-data: keep one")
	case strings.ContainsAny(user.Token, "\r\n\x00"):
		return nil, errorf(InvalidKubeconfig, "the kubeconfig's token has a line break in it")
	}
	const name = "member"
	config, err := clientcmd.NewNonInteractiveClientConfig(clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{name: cluster},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: user},
		Contexts:  map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
	}, name, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, errorf(InvalidKubeconfig,
			"the kubeconfig's user is incomplete or contradictory: give a token, or a client certificate with its key")
	}
	if server, _, err := rest.DefaultServerUrlFor(config); err != nil || !isURL(server.String(), "http", "https") {
		return nil, errorf(InvalidKubeconfig, "the kubeconfig's server is not an http or https URL")
	}
	if _, err := transport.TLSConfigFor(&transport.Config{TLS: transport.TLSConfig{CAData: config.CAData}}); err != nil {
		return nil, errorf(InvalidKubeconfig, "the kubeconfig's certificate-authority-data is not a PEM certificate")
	}
	pair := transport.TLSConfig{CertData: config.CertData, KeyData: config.KeyData}
	if _, err := transport.TLSConfigFor(&transport.Config{TLS: pair}); err != nil {
		return nil, errorf(InvalidKubeconfig, "the kubeconfig's client-certificate-data and client-key-data are not a matching PEM pair")
	}
	return config, nil
}

func isURL(s string, schemes ...string) bool {
	u, err := url.Parse(s)
	return err == nil && u.Hostname() != "" && slices.Contains(schemes, u.Scheme)
}
