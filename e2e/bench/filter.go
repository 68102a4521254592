package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	informers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"hanse.dev/hanse/api/v1alpha1"
)

// cacheFilter starts an ordinary informer, with a label selector and without, where one ConfigMap in eleven has the label.
func (t *trial) cacheFilter(ctx context.Context, r *rig) error {
	c, ours := r.host, map[string]string{v1alpha1.LabelInstallation: "bench"}
	if err := errors.Join(c.fill(ctx, noiseNamespace, t.count(10000), nil), c.fill(ctx, namespace, t.count(1000), ours)); err != nil {
		return err
	}
	for _, variant := range []struct{ name, selector string }{{"filtered", v1alpha1.LabelInstallation}, {"unfiltered", ""}} {
		if err := sleep(ctx, stillness); err != nil {
			return err
		}
		if err := t.syncCache(ctx, c, variant.name, variant.selector); err != nil {
			return fmt.Errorf("%s: %w", variant.name, err)
		}
	}
	return nil
}

func (t *trial) syncCache(ctx context.Context, c *cluster, name, selector string) error {
	config := c.front.Config()
	config.ContentType = apiruntime.ContentTypeProtobuf
	informer := informers.NewFilteredConfigMapInformer(kubernetes.NewForConfigOrDie(config), "", 0, nil,
		func(o *metav1.ListOptions) { o.LabelSelector = selector })
	c.front.Reset()
	heap := liveHeap()
	before, err := measure(ctx, c.plane.PID())
	if err != nil {
		return err
	}

	running, stop := context.WithTimeout(ctx, patience)
	start, ended := time.Now(), make(chan struct{})
	go func() { informer.RunWithContext(running); close(ended) }()
	defer func() { stop(); <-ended }()
	if !cache.WaitFor(running, "", informer.HasSyncedChecker()) {
		return running.Err()
	}
	took := time.Since(start)
	after, err := measure(ctx, c.plane.PID())
	t.add(name+": objects", float64(len(informer.GetStore().ListKeys())), "")
	t.add(name+": time to sync", milliseconds(took), "ms")
	t.add(name+": received", float64(c.front.Traffic().Bytes())/mebibyte, "MiB")
	t.add(name+": heap", liveHeap()-heap, "MiB")
	t.add(name+": API server CPU", after.cpu-before.cpu, "s")
	return err
}

// liveHeap collects twice, which also empties the pools of buffers.
func liveHeap() float64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / mebibyte
}
