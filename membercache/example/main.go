// Command example prints the ConfigMaps of several clusters as they come and go, using membercache and nothing else of Hanse.
// Stop one of the clusters, and the others go on.
//
//	go run ./membercache/example eu-1.kubeconfig us-1.kubeconfig
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"hanse.dev/hanse/membercache"
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: example KUBECONFIG...")
	}
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(paths []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	var members errgroup.Group
	for _, path := range paths {
		members.Go(func() error { return newMember(path).Start(ctx) })
	}
	return members.Wait()
}

func newMember(path string) *membercache.Member {
	name := filepath.Base(path)
	member := membercache.New(name, membercache.Options{})

	// A member whose kubeconfig is broken logs why, and troubles no other.
	var config membercache.Config
	kubeconfig, err := os.ReadFile(path)
	if config.Err = err; err == nil {
		config.REST, config.Err = membercache.ParseKubeconfig(kubeconfig, membercache.KubeconfigOptions{})
	}
	member.Configure(config)

	set := membercache.NewSet(member, membercache.View[string]{
		Reduce: func(o *unstructured.Unstructured, _ membercache.Resource, _ membercache.Detail) string {
			return o.GetNamespace() + "/" + o.GetName()
		},
		OnEvent: func(_ schema.GroupVersionKind, old, cur string) {
			switch {
			case old == "":
				fmt.Println(name, "has", cur)
			case cur == "":
				fmt.Println(name, "has lost", old)
			}
		},
		OnStatus: func(s membercache.CacheStatus) { fmt.Println(name, s.Kind.Kind, "is", s.State, s.Message) },
	})
	set.Need(schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}, membercache.Metadata)
	return member
}
