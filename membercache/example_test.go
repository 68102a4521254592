package membercache_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"hanse.dev/hanse/membercache"
)

// This follows the names of a cluster's ConfigMaps until Ctrl-C. The program in the example folder does so for several clusters.
func Example() {
	kubeconfig, err := os.ReadFile("eu-1.kubeconfig")
	if err != nil {
		log.Fatal(err)
	}
	member := membercache.New("eu-1", membercache.Options{})
	config, err := membercache.ParseKubeconfig(kubeconfig, membercache.KubeconfigOptions{})
	member.Configure(membercache.Config{REST: config, Err: err})

	names := membercache.NewSet(member, membercache.View[string]{
		Reduce: func(o *unstructured.Unstructured, _ membercache.Resource, _ membercache.Detail) string {
			return o.GetName()
		},
		OnEvent: func(_ schema.GroupVersionKind, old, cur string) { fmt.Printf("%q -> %q\n", old, cur) },
	})
	names.Need(schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}, membercache.Metadata)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := member.Start(ctx); err != nil {
		log.Print(err)
	}
}

func ExampleParseKubeconfig() {
	_, err := membercache.ParseKubeconfig([]byte(`
clusters: [{name: eu-1, cluster: {server: "https://eu-1.example.com"}}]
users: [{name: eu-1, user: {tokenFile: token.txt}}]
contexts: [{name: eu-1, context: {cluster: eu-1, user: eu-1}}]
`), membercache.KubeconfigOptions{})
	fmt.Println(err)
	// Output: the kubeconfig's tokenFile names a local file: use token
}
