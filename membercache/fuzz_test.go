package membercache

import (
	"errors"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/json"
)

// FuzzKubeconfig shows that no kubeconfig that is taken names a file or a program that is not allowed, and that no refusal quotes one.
func FuzzKubeconfig(f *testing.F) {
	for _, seed := range []string{
		kubeconfig(server, "token: "+hidden), kubeconfig(server+", certificate-authority: "+hidden, "tokenFile: x, auth-provider: {name: oidc}"),
		plugin("signin", "{name: A, value: "+hidden+"}"), "\ufeff---\nu: &u {token: " + hidden + "}\n" + kubeconfig(server, "<<: *u") + "---\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := ParseKubeconfig(data, KubeconfigOptions{AllowedExecPlugins: []string{"/opt/signin"}})
		if err != nil {
			if _, ours := errors.AsType[*Error](err); !ours || strings.Contains(err.Error(), hidden) {
				t.Errorf("got %#v", err)
			}
			return
		}
		if c.CAFile+c.CertFile+c.KeyFile+c.BearerTokenFile != "" || c.AuthProvider != nil || c.Host == "" ||
			c.ExecProvider != nil && c.ExecProvider.Command != "/opt/signin" {
			t.Errorf("got %v", c)
		}
	})
}

// FuzzEvents shows that whatever a watch sends is an error, or an object that has a kind.
func FuzzEvents(f *testing.F) {
	f.Add(`{"type":"ADDED","object":{"kind":"A","metadata":{"name":"a"}}} {"type":"ERROR","object":{"kind":"Status","code":410}}`)
	f.Add(`{"type":"BOOKMARK","object":null}`)
	f.Fuzz(func(t *testing.T, text string) {
		events := wholeEvents{stream: json.NewDecoderCaseSensitivePreserveInts(strings.NewReader(text))}
		for sort, object, err := events.Decode(); err == nil; sort, object, err = events.Decode() {
			if o, ok := object.(*unstructured.Unstructured); !ok || sort == "" || o.Object["kind"] == nil {
				t.Fatalf("got %q %#v", sort, object)
			}
		}
	})
}
