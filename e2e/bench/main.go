// Command bench measures the real hanse binary, with its default flags, beside a direct client in the same run.
//
// The direct client is the limit: it has no controller, and itself writes each object to the host and then to all
// members at once. Times differ between machines, so most targets are ratios to it. Each side gets new clusters, and
// both reach the members through the counting proxy.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"hanse.dev/hanse/e2e/internal/fleet"
)

// bench is what all runs have in common.
type bench struct {
	fleet     *fleet.Fleet
	hanse     string
	scenarios []string
	scale     float64
	profiles  string
	flags     []string
	started   time.Time
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	b := &bench{started: time.Now()}
	chosen := flag.String("scenarios", "core", fmt.Sprintf(
		"a list with commas, of:\ncore, or its parts %s\ngrowth, or its parts %s\nstudies, or its parts %s\nall",
		strings.Join(names(core), ", "), strings.Join(names(growth), ", "), strings.Join(names(studies), ", ")))
	runs := flag.Int("runs", 3, "how many runs to take the median of")
	output := flag.String("json", "bench.json", "the `file` for every run's figures; empty for none")
	flags := flag.String("flags", "", "flags for the controller, to try a setting")
	flag.Float64Var(&b.scale, "scale", 1, "multiplies every count and duration; the targets hold for 1")
	flag.StringVar(&b.profiles, "profile", "", "a `folder` for CPU and heap profiles of the controller, and CPU profiles of the host and a member")
	flag.Parse()
	if *runs < 1 || !(b.scale > 0) || flag.NArg() > 0 {
		return errors.New("-runs and -scale must be positive, and there are no arguments: see -help")
	}
	b.flags = strings.Fields(*flags)
	if b.scenarios, err = choose(*chosen); err != nil {
		return err
	}

	if b.fleet, err = fleet.New(ctx, os.Stderr); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.fleet.Close()) }()
	b.progress("building hanse")
	if b.hanse, err = b.fleet.BuildHanse(ctx); err != nil {
		return err
	}

	// What was measured before a failure or Ctrl-C is still reported.
	report := b.newReport()
	for i := 0; i < *runs && err == nil; i++ {
		b.progress("run %d of %d", i+1, *runs)
		t := &trial{bench: b, report: report, number: i + 1}
		err = t.run(ctx)
	}
	return errors.Join(err, report.print(os.Stdout), report.save(*output))
}

func choose(list string) (chosen []string, err error) {
	all := names(slices.Concat(core, growth, studies))
	groups := map[string][]string{"core": names(core), "growth": names(growth), "studies": names(studies), "all": all}
	for name := range strings.SplitSeq(list, ",") {
		switch name = strings.TrimSpace(name); {
		case groups[name] != nil:
			chosen = append(chosen, groups[name]...)
		case slices.Contains(all, name):
			chosen = append(chosen, name)
		default:
			return nil, fmt.Errorf("there is no scenario %q: choose from core, growth, studies, all, %s", name, strings.Join(all, ", "))
		}
	}
	return chosen, nil
}

func (b *bench) wants(scenarios ...string) bool {
	return slices.ContainsFunc(scenarios, func(name string) bool { return slices.Contains(b.scenarios, name) })
}

// count scales a full-size count. Every scenario needs at least a few objects.
func (b *bench) count(full int) int { return max(3, int(math.Round(float64(full)*b.scale))) }

func (b *bench) duration(full time.Duration) time.Duration {
	return max(2*time.Second, time.Duration(float64(full)*b.scale))
}

func (b *bench) progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%6s  %s\n", time.Since(b.started).Round(time.Second), fmt.Sprintf(format, args...))
}
