package harness

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// existingCluster is a cluster that HANSE_E2E_CLUSTERS names. Its host has a controller running already.
type existingCluster struct {
	number int
	config *rest.Config
	// server is the address by which that controller reaches it.
	server string
}

// Config implements fleet.Cluster.
func (c *existingCluster) Config() *rest.Config { return rest.CopyConfig(c.config) }

func existingClusters() (clusters []*existingCluster, err error) {
	list := os.Getenv("HANSE_E2E_CLUSTERS")
	if list == "" {
		return nil, nil
	}
	for i, entry := range strings.Split(list, ",") {
		path, server, _ := strings.Cut(entry, "=")
		config, err := clientcmd.BuildConfigFromFlags("", path)
		if err == nil {
			err = rest.LoadTLSFiles(config)
		}
		if err != nil {
			return nil, fmt.Errorf("HANSE_E2E_CLUSTERS: %w; give absolute paths", err)
		}
		config.QPS = -1
		clusters = append(clusters, &existingCluster{number: i, config: config, server: cmp.Or(server, config.Host)})
	}
	if len(clusters) < 2 {
		return nil, errors.New("HANSE_E2E_CLUSTERS needs the kubeconfigs of a host and at least one member")
	}
	return clusters, nil
}

// NeedFleet leaves a test out of a run on existing clusters, at the point where it needs what only the fleet has.
// On the fleet it does nothing, so no test is ever left out of make test.
func (e *Env) NeedFleet(what string) {
	e.t.Helper()
	if shared.existing != nil {
		e.t.Skipf("existing clusters cannot give it %s", what)
	}
}

func (e *Env) checkNeeds() {
	e.t.Helper()
	switch n := e.needs; {
	case n.Proxy:
		e.NeedFleet("the fault proxy")
	case len(n.Flags) > 0 || n.Manual:
		e.NeedFleet("a controller of its own")
	case n.PrivateHost || n.NoInstall || n.NoHost:
		e.NeedFleet("a host of its own")
	case n.Workloads:
		e.NeedFleet("simulated nodes, on which any image runs")
	case n.Members+n.Private >= len(shared.existing):
		e.NeedFleet("that many members")
	case n.Private > 0 && os.Getenv("HANSE_E2E_STOP") == "":
		e.NeedFleet("a member that can be stopped")
	}
}

// runHook stops or starts an existing member by the shell command in a variable, which gets the member's number as $1.
func (c *Cluster) runHook(variable string) bool {
	c.t.Helper()
	existing, ok := c.server.(*existingCluster)
	if !ok {
		return false
	}
	if r := c.run("", "sh", []string{"-c", os.Getenv(variable), "sh", strconv.Itoa(existing.number)}); r.Status != 0 {
		c.t.Fatalf("%s failed: %+v", variable, r)
	}
	if variable == "HANSE_E2E_START" {
		c.WaitFor("ns/kube-system")
	}
	return true
}
