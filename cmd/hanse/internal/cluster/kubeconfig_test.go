package cluster

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestKubeconfigLeadsToOneServerOrNamesTheCause(t *testing.T) {
	const rest = "clusters: [{name: c, cluster: {server: 'https://member.example.com'}}]\nusers: [{name: u, user: {token: hunter2}}]\n"
	const one = "apiVersion: v1\nkind: Config\n" + rest + "contexts:\n- {name: a, context: {cluster: c, user: u}}\n"
	const two = one + "- {name: b, context: {cluster: gone, user: u}}\n"
	for _, c := range []struct{ text, context, want string }{
		{one, "", "https://member.example.com"},
		{"\ufeff" + strings.ReplaceAll(one, "\n", "\r\n"), "", "https://member.example.com"},
		{two, "a", "https://member.example.com"},
		{two, "", "choose one of a, b"},
		{two, "b", "lacks the cluster"},
		{two, "z", "no context z"},
		{"", "", "has no context"},
		{"```\n" + one, "", "syntax error near line 1"},
		{one + "\thunter2", "", "syntax error near line 7"},
		{strings.Replace(one, "hunter2", "*hunter2", 1), "", "cannot be read as a kubeconfig"},
		{strings.Replace(one, "token: hunter2", "client-key-data: hunter2!", 1), "", "not base64"},
		{strings.Replace(one, "Config", "Secret", 1), "", "is not a kubeconfig"},
	} {
		path := filepath.Join(t.TempDir(), "kubeconfig")
		if err := os.WriteFile(path, []byte(c.text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := serverOrError(path, c.context); !strings.Contains(got, c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q, context %q: got %q, want %q", c.text, c.context, got, c.want)
		}
	}
}

func serverOrError(path, context string) string {
	file, err := LoadKubeconfig(path)
	if err != nil {
		return err.Error()
	}
	config, _, err := file.Choose(context)
	if err != nil {
		return err.Error()
	}
	return config.Host
}
