package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"hanse.dev/hanse/api/v1alpha1"
)

// watchers hold watches open on one API server, and renew each as it ends. They are a plain client, since Hanse always adds jitter.
type watchers struct {
	cluster *cluster
	timeout time.Duration
	jitter  bool

	mu       sync.Mutex
	renewals map[int64]int // by the second in which they were asked for
}

// watchTimeout gives each setting an API server of its own, and runs them side by side for two long timeouts.
func (t *trial) watchTimeout(ctx context.Context, r *rig) error {
	short, long, n := t.duration(10*time.Second), t.duration(5*time.Minute), t.count(1000)
	period := 2*long + short/2
	var all []*watchers
	for i, c := range r.clusters() {
		all = append(all, &watchers{cluster: c, timeout: []time.Duration{short, long}[i/2], jitter: i%2 == 1, renewals: map[int64]int{}})
	}

	running, stop := context.WithCancel(ctx)
	group, running := errgroup.WithContext(running)
	defer func() { stop(); _ = group.Wait() }()
	before := make([]usage, len(all))
	for i, w := range all {
		err := w.open(running, group, n)
		if err == nil {
			before[i], err = measure(ctx, w.cluster.plane.PID())
		}
		if err != nil {
			return err
		}
	}
	t.progress("    %d watches on each of %d servers, for %s", n, len(all), period)
	if sleep(running, period) != nil {
		return errors.Join(ctx.Err(), group.Wait())
	}
	stop()
	for i, w := range all {
		after, err := measure(ctx, w.cluster.plane.PID())
		if err != nil {
			return err
		}
		total, peak := w.counts()
		setting := fmt.Sprintf("%s, %s", []string{"short", "long"}[i/2], map[bool]string{true: "jitter", false: "fixed"}[w.jitter])
		t.add(setting+": requests", float64(total)/period.Seconds(), "/s")
		t.add(setting+": their peak", float64(peak), "/s")
		t.add(setting+": API server CPU", (after.cpu-before[i].cpu)/period.Seconds(), "cores")
	}
	return nil
}

// open starts n watches at about the same time, as a controller does when it starts.
func (w *watchers) open(ctx context.Context, group *errgroup.Group, n int) error {
	list, err := w.cluster.client.CoreV1().ConfigMaps("").List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	return inParallel(ctx, n, func(_ context.Context, i int) error {
		options := metav1.ListOptions{
			LabelSelector: v1alpha1.LabelInstallation + "=" + nameOf(i), ResourceVersion: list.ResourceVersion, AllowWatchBookmarks: true,
		}
		first, err := w.watch(ctx, options)
		if err == nil {
			group.Go(func() error { return w.follow(ctx, first, options) })
		}
		return err
	})
}

func (w *watchers) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	seconds := int64(w.timeout.Seconds())
	if w.jitter {
		seconds += rand.Int64N(seconds + 1)
	}
	options.TimeoutSeconds = &seconds
	return w.cluster.client.CoreV1().ConfigMaps("").Watch(ctx, options)
}

func (w *watchers) follow(ctx context.Context, current watch.Interface, options metav1.ListOptions) (err error) {
	for err == nil {
		for event := range current.ResultChan() {
			if bookmark, ok := event.Object.(*corev1.ConfigMap); ok {
				options.ResourceVersion = bookmark.ResourceVersion
			} else if ctx.Err() == nil {
				return apierrors.FromObject(event.Object)
			}
		}
		if ctx.Err() != nil {
			break
		}
		w.mu.Lock()
		w.renewals[time.Now().Unix()]++
		w.mu.Unlock()
		current, err = w.watch(ctx, options)
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // the measurement is over
	}
	return err
}

func (w *watchers) counts() (total, peak int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, count := range w.renewals {
		total, peak = total+count, max(peak, count)
	}
	return total, peak
}
