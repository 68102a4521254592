package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"hanse.dev/hanse/e2e/internal/fleet"
)

// startProfiles profiles the current scenario until stop is called, which also saves the controller's heap.
// A profile's length is fixed when it is asked for, so they come in slices, which go tool pprof merges.
func (t *trial) startProfiles(ctx context.Context, r *rig) (stop func() error) {
	if r.pprof == nil || !t.wants(t.scenario) {
		return func() error { return nil }
	}
	prefix := filepath.Join(t.profiles, fmt.Sprintf("%s-run%d-", t.scenario, t.number))
	save := func(name string, data []byte) error {
		return errors.Join(os.MkdirAll(t.profiles, 0o750), os.WriteFile(prefix+name+".pprof", data, 0o644))
	}
	controller := "http://" + r.pprof.Address() + "/debug/pprof/"
	running, cancel := context.WithCancel(ctx)
	var group errgroup.Group
	takers := map[string]func() ([]byte, error){"cpu": func() ([]byte, error) { return fleet.Fetch(ctx, controller+"profile?seconds=3") }}
	for _, c := range r.clusters()[:min(2, len(r.clusters()))] {
		takers[c.name+"-cpu"] = func() ([]byte, error) {
			return c.client.Discovery().RESTClient().Get().AbsPath("/debug/pprof/profile").Param("seconds", "3").DoRaw(ctx)
		}
	}
	for name, take := range takers {
		group.Go(func() error {
			for slice := 0; running.Err() == nil; {
				data, err := take()
				if err != nil {
					// Some scenarios restart the controller.
					_ = sleep(running, 10*time.Millisecond)
					continue
				}
				slice++
				if err := save(fmt.Sprintf("%s-%03d", name, slice), data); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return func() error {
		cancel()
		if err := group.Wait(); err != nil || r.controller.Exited() {
			return err
		}
		heap, err := fleet.Fetch(ctx, controller+"heap?gc=1")
		if err != nil {
			return err
		}
		t.progress("    go tool pprof %s %scpu-*.pprof", t.hanse, prefix)
		return save("heap", heap)
	}
}
