// Package discover registers members from Secrets alone: those labelled hanse.dev/member, and those that other tools keep for their
// clusters. It only makes and removes MemberCluster objects, which package registry then serves like any other.
//
// Invariants:
//
//   - It changes only a MemberCluster that names the Secret both in the annotation hanse.dev/registered-by and in spec.secretRef.
//   - Of such a member it changes only the labels that it copied, and its own annotations.
//   - It unregisters a member only after the host itself has confirmed that the Secret no longer asks for it, and has not for a while.
package discover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/federation/internal/registry"
	"hanse.dev/hanse/membercache"
)

const registeredByIndex = "registeredBy"

// Options say which Secrets register members.
type Options struct {
	// Namespace is the controller's, and the only one in which the label hanse.dev/member counts.
	Namespace string
	// Tools are those whose Secrets register members: cluster-api, argocd, multicluster-runtime.
	Tools []string
	// Namespaces are where the tools' Secrets count. The default is Namespace.
	Namespaces []string
	// UnregisterAfter is how long a member outlives its Secret.
	UnregisterAfter time.Duration
	// Host follows Cluster API's Clusters, whose CRD may be missing without harm to anything else. The caller starts it.
	Host     *membercache.Member
	Recorder events.EventRecorder
}

type discoverer struct {
	Options
	client   client.Client
	live     client.Reader
	clusters map[string]*clusters // by namespace, if Cluster API is among the tools

	mu sync.Mutex
	// troubles holds what has been reported about each Secret that cannot have its member, so that it is said once.
	troubles map[types.NamespacedName]trouble
}

// Setup adds the controller to mgr. It uses the manager's informers for MemberClusters and for the metadata of Secrets.
func Setup(mgr manager.Manager, o Options) error {
	for _, name := range o.Tools {
		if !slices.Contains(toolNames, name) {
			return fmt.Errorf("--discover: unknown tool %q: choose among %s", name, strings.Join(toolNames, ", "))
		}
	}
	if len(o.Namespaces) == 0 {
		o.Namespaces = []string{o.Namespace}
	}
	d := &discoverer{
		Options:  o,
		client:   client.WithFieldOwner(mgr.GetClient(), v1alpha1.FieldManager),
		live:     mgr.GetAPIReader(),
		clusters: map[string]*clusters{},
		troubles: map[types.NamespacedName]trouble{},
	}
	err := mgr.GetFieldIndexer().IndexField(context.Background(), &v1alpha1.MemberCluster{}, registeredByIndex, func(c client.Object) []string {
		if secret, ok := d.registeredBy(c.(*v1alpha1.MemberCluster)); ok {
			return []string{secret.String()}
		}
		return nil
	})
	if err != nil {
		return err
	}
	marked := predicate.NewPredicateFuncs(func(secret client.Object) bool { return toolOf(secret, o.Namespace) != "" })
	marked.UpdateFunc = func(e event.UpdateEvent) bool {
		return toolOf(e.ObjectOld, o.Namespace) != "" || toolOf(e.ObjectNew, o.Namespace) != ""
	}
	notStatus := predicate.Or[client.Object](
		predicate.GenerationChangedPredicate{}, predicate.LabelChangedPredicate{}, predicate.AnnotationChangedPredicate{})
	return builder.ControllerManagedBy(mgr).
		Named("discover").
		WatchesMetadata(&corev1.Secret{}, &handler.EnqueueRequestForObject{}, builder.WithPredicates(marked)).
		Watches(&v1alpha1.MemberCluster{}, handler.EnqueueRequestsFromMapFunc(d.secretsFor), builder.WithPredicates(notStatus)).
		WatchesRawSource(source.Func(d.followClusters)).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: 4,
			ReconciliationTimeout:   30 * time.Second,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, time.Minute),
		}).
		Complete(reconcile.Func(d.reconcile))
}

// registeredBy says which Secret registered c. Pointing spec.secretRef elsewhere makes the member a person's own.
func (d *discoverer) registeredBy(c *v1alpha1.MemberCluster) (types.NamespacedName, bool) {
	secret := registry.SecretName(c, d.Namespace)
	return secret, c.Annotations[v1alpha1.AnnotationRegisteredBy] == secret.String()
}

// secretsFor returns the Secret that registered a member, and those that wait for its name.
func (d *discoverer) secretsFor(_ context.Context, c client.Object) []reconcile.Request {
	var requests []reconcile.Request
	if secret, ok := d.registeredBy(c.(*v1alpha1.MemberCluster)); ok {
		requests = append(requests, reconcile.Request{NamespacedName: secret})
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for secret, t := range d.troubles {
		if t.member == c.GetName() {
			requests = append(requests, reconcile.Request{NamespacedName: secret})
		}
	}
	return requests
}

// reconcile handles one Secret, which may be gone.
func (d *discoverer) reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	wanted, err := d.wish(ctx, d.client, req.NamespacedName)
	if errors.Is(err, errUndecided) {
		return reconcile.Result{}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	var registered v1alpha1.MemberClusterList
	if err := d.client.List(ctx, &registered, client.MatchingFields{registeredByIndex: req.String()}); err != nil {
		return reconcile.Result{}, err
	}
	var result reconcile.Result
	for i := range registered.Items {
		if c := &registered.Items[i]; c.Name != wanted.member {
			left, err := d.retire(ctx, c, req.NamespacedName)
			if err != nil {
				return reconcile.Result{}, err
			}
			if left > 0 && (result.RequeueAfter == 0 || left < result.RequeueAfter) {
				result.RequeueAfter = left
			}
		}
	}
	if wanted.member == "" {
		d.report(ctx, req.NamespacedName, wanted.secret, wanted.trouble)
		return result, nil
	}
	if err := d.register(ctx, wanted); err != nil {
		return reconcile.Result{}, err
	}
	return result, nil
}

func secretMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
}
