//go:build scale

package e2e

import (
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"hanse.dev/hanse/e2e/internal/fleet"
	"hanse.dev/hanse/e2e/internal/harness"
)

var existingRun = flag.String("existing-run", "^Test[A-D]", "the tests that TestScaleSuiteRunsOnExistingClusters runs")

// Tests run as in the two passes of make e2e-kind. Control planes with all default controllers stand in for kind's, and a process
// under the shipped ServiceAccount for the controller's pod.
func TestScaleSuiteRunsOnExistingClusters(t *testing.T) {
	const stopping = "TestAStoppedMemberCatchesUp"
	e := harness.Start(t, harness.Needs{NoHost: true})
	planes := make([]*fleet.ControlPlane, 2+harness.Hosts())
	var starting errgroup.Group
	for i := range planes {
		starting.Go(func() (err error) {
			if planes[i], err = e.Fleet.StartControlPlane(t.Context(), fleet.Options{Name: "stock", Stock: true, Untuned: true}); err == nil {
				t.Cleanup(func() { e.Must(planes[i].Close()) })
			}
			return err
		})
	}
	e.Must(starting.Wait())
	members, hosts := planes[:2], planes[2:]

	// Like kind's, each kubeconfig holds a client certificate, and the controller's pod has another address for the cluster.
	entries, podRoutes := map[*fleet.ControlPlane]string{}, map[*fleet.ControlPlane]*fleet.Front{}
	for _, plane := range planes {
		pair, err := plane.IssueCertificate(t.Context(), "owner", "system:masters")
		e.Must(err)
		config := rest.AnonymousClientConfig(plane.Config())
		config.CertData, config.KeyData = pair.CertPEM, pair.KeyPEM
		path, err := e.Fleet.KubeconfigFile("kind", config)
		e.Must(err)
		podRoutes[plane], err = plane.StartProxy()
		e.Must(err)
		t.Cleanup(podRoutes[plane].Close)
		entries[plane] = path + "=" + podRoutes[plane].URL()
	}
	command := func(t *testing.T, host *fleet.ControlPlane, program string, args ...string) *exec.Cmd {
		member := fmt.Sprintf("$(($1 == 1 ? %d : %d))", members[0].PID(), members[1].PID())
		cmd := e.Fleet.Command(t.Context(), program, args...)
		cmd.Env = append(os.Environ(), "HANSE_BIN="+e.HanseProgram(), "KUBECONFIG="+host.KubeconfigFile(), "KUBECACHEDIR="+t.TempDir(),
			"HANSE_E2E_CLUSTERS="+entries[host]+","+entries[members[0]]+","+entries[members[1]],
			"HANSE_E2E_STOP=kill -s STOP "+member, "HANSE_E2E_START=kill -s CONT "+member)
		return cmd
	}
	output := func(t *testing.T, cmd *exec.Cmd) string {
		var text strings.Builder
		cmd.Stdout, cmd.Stderr = &text, t.Output()
		if err := cmd.Run(); err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, &text)
		}
		return text.String()
	}
	run := func(t *testing.T, host *fleet.ControlPlane, tests ...string) string {
		var text strings.Builder
		cmd := command(t, host, os.Args[0], "-test.v", "-test.run", "^("+strings.Join(tests, "|")+")$")
		cmd.Stdout = io.MultiWriter(&text, t.Output())
		cmd.Stderr = cmd.Stdout
		if err := cmd.Run(); err != nil {
			t.Error(err)
		}
		return text.String()
	}

	// One host takes one test at a time, so the tests are dealt out to several.
	hands, ownRun := make([][]string, len(hosts)), regexp.MustCompile("Scale|Soak|Browser|"+stopping)
	for i, test := range strings.Fields(output(t, command(t, hosts[0], os.Args[0], "-test.list", *existingRun))) {
		if !ownRun.MatchString(test) {
			hands[i%len(hosts)] = append(hands[i%len(hosts)], test)
		}
	}
	pass := func(t *testing.T) {
		texts := make([]string, len(hosts))
		var running sync.WaitGroup
		for i, host := range hosts {
			running.Go(func() { t.Run(fmt.Sprint("host", i), func(t *testing.T) { texts[i] = run(t, host, hands[i]...) }) })
		}
		running.Wait()
		count := func(result string) int { return strings.Count(strings.Join(texts, "\n"), "\n--- "+result) }
		if t.Logf("%d passed, %d failed, and %d were left out", count("PASS"), count("FAIL"), count("SKIP")); count("PASS") == 0 {
			t.Error("no test has passed")
		}
		t.Run("stop", func(t *testing.T) {
			if text := run(t, hosts[0], stopping); !strings.Contains(text, "--- PASS") || strings.Contains(text, "stands in") {
				t.Error("no existing member was stopped")
			}
		})
	}

	t.Run("own", pass)
	t.Run("installed", func(t *testing.T) {
		for _, host := range hosts {
			output(t, command(t, host, e.HanseProgram(), "install"))
			token := output(t, command(t, host, e.Fleet.Programs.Kube("kubectl"), "create", "token", "hanse-controller", "-n", harness.SystemNamespace))
			config := host.Config()
			config.BearerToken = strings.TrimSpace(token)
			path, err := e.Fleet.KubeconfigFile("pod", config)
			if err != nil {
				t.Fatal(err)
			}
			controller, err := e.Fleet.StartController(e.HanseProgram(), host, "--kubeconfig="+path, "--leader-elect=true")
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() {
				if controller.Close(); t.Failed() {
					t.Log(controller.Tail(40))
				}
			})
		}
		pass(t)
		if len(podRoutes[members[0]].Requests()) == 0 {
			t.Error("the controller has not used the address that was given for it")
		}
	})
	for _, plane := range planes {
		accounts := output(t, command(t, plane, e.Fleet.Programs.Kube("kubectl"), "get", "sa,clusterrolebindings", "-n", "kube-system", "-o", "name"))
		if left := regexp.MustCompile(".*e2e-admin.*").FindString(accounts); left != "" {
			t.Errorf("%s is left behind", left)
		}
	}
}
