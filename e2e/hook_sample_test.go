package e2e

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"testing"

	"hanse.dev/hanse/e2e/internal/harness"
)

// TestHookTutorial follows docs/hook-tutorial.md, with no more rights on Greetings than the sample grants.
func TestHookTutorial(t *testing.T) {
	const folder = "../config/samples/hook/"
	e := harness.Start(t, harness.Needs{Members: 2, Manual: true, PrivateHost: true})
	hook := exec.CommandContext(t.Context(), "python3", folder+"hook.py")
	hook.Env = append(os.Environ(), "HOST=127.0.0.1", "PORT=0")
	out, err := hook.StdoutPipe()
	e.Must(err)
	e.Must(hook.Start())
	t.Cleanup(func() { _ = hook.Wait() })
	url, err := bufio.NewReader(out).ReadString('\n')
	e.Must(err)

	e.Kubectl("apply", "-f", "../config/rbac/controller.yaml", "-f", folder+"crd.yaml")
	account := e.In(harness.SystemNamespace).ServiceAccount("hanse-controller")
	account.Bind("hanse-greetings") // these hosts have nothing that aggregates roles
	e.Register(e.A, "language=de")
	e.Register(e.B)
	e.StartController("--kubeconfig=" + account.KubeconfigFile())

	controller, err := os.ReadFile(folder + "controller.yaml")
	e.Must(err)
	e.Kubectl("apply", "-f", e.File("*.yaml", strings.Replace(string(controller), "http://127.0.0.1:8000/sync", strings.TrimSpace(url), 1)))
	e.WaitReady("fc/greetings")
	e.Kubectl("apply", "-n", "$NS", "-f", folder+"greeting.yaml")
	e.WaitField("greetings.example.com/world", ".status.delivered", "2")
	e.A.Expect("cm/world", ".data.text", "Moin, world!")
	e.B.Expect("cm/world", ".data.text", "Hello, world!")

	e.Patch("member/b", "metadata: {labels: {language: sv}}")
	e.B.WaitField("cm/world", ".data.text", "Hej, world!")

	e.Kubectl("delete", "-n", "$NS", "-f", folder+"greeting.yaml")
	if e.A.Exists("cm/world") {
		t.Error("the child has outlived its parent")
	}
	e.Kubectl("delete", "-f", folder+"controller.yaml")
}
