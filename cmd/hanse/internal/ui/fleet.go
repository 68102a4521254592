// Package ui serves a read-only page about a fleet.
//
// It follows the host through package membercache, whose probe also notices a host that hangs. Of a parent it keeps
// the placement and the status, and no manifest or override, so the page cannot show a Secret's content.
package ui

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/membercache"
)

var (
	memberKind  = v1alpha1.GroupVersion.WithKind("MemberCluster")
	parentKinds = []schema.GroupVersionKind{
		v1alpha1.GroupVersion.WithKind(v1alpha1.KindClusterFederatedResource), v1alpha1.GroupVersion.WithKind(v1alpha1.KindFederatedResource),
	}
)

// Fleet is what the host says of its members and parents.
type Fleet struct {
	host    *membercache.Member
	members *membercache.Set[*v1alpha1.MemberCluster]
	parents *membercache.Set[v1alpha1.Parent]
	// changes counts them, and so tells a page whether it is up to date.
	changes atomic.Int64
}

// NewFleet returns a fleet that follows the parents of one namespace, or of all, once it is started.
func NewFleet(config *rest.Config, namespace string) *Fleet {
	f := &Fleet{}
	f.changes.Store(time.Now().UnixNano()) // a page may outlive one process and meet the next
	f.host = membercache.New("host", membercache.Options{ProbeInterval: 2 * time.Second, SkipIdentity: true, OnChange: func() { f.changes.Add(1) }})
	f.host.Configure(membercache.Config{REST: config, SyncTimeout: 30 * time.Second})
	f.members = follow(f, "", func(o *unstructured.Unstructured) *v1alpha1.MemberCluster {
		return decode(o, &v1alpha1.MemberCluster{})
	}, memberKind)
	f.parents = follow(f, namespace, reduceParent, parentKinds...)
	return f
}

// Start follows the host until ctx ends.
func (f *Fleet) Start(ctx context.Context) error { return f.host.Start(ctx) }

func follow[T any](f *Fleet, namespace string, reduce func(*unstructured.Unstructured) T, kinds ...schema.GroupVersionKind) *membercache.Set[T] {
	set := membercache.NewSet(f.host, membercache.View[T]{
		Namespace: namespace,
		Reduce:    func(o *unstructured.Unstructured, _ membercache.Resource, _ membercache.Detail) T { return reduce(o) },
		OnEvent:   func(schema.GroupVersionKind, T, T) { f.changes.Add(1) },
	})
	for _, kind := range kinds {
		set.Need(kind, membercache.Whole)
	}
	return set
}

func decode[T metav1.Object](o *unstructured.Unstructured, into T) T {
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, into) // whatever the schema admits decodes
	into.SetManagedFields(nil)
	into.SetAnnotations(nil) // the one that kubectl adds holds the whole spec
	return into
}

func reduceParent(o *unstructured.Unstructured) v1alpha1.Parent {
	for _, content := range []string{"manifests", "overrides"} {
		unstructured.RemoveNestedField(o.Object, "spec", content)
	}
	if o.GetNamespace() == "" {
		return decode(o, &v1alpha1.ClusterFederatedResource{})
	}
	return decode(o, &v1alpha1.FederatedResource{})
}

// overview is the page's data. Trouble comes first in both lists.
type overview struct {
	// Problem says why the rest may be out of date or incomplete.
	Problem string       `json:"problem,omitempty"`
	Members []memberView `json:"members"`
	Parents []parentView `json:"parents"`
}

// standing is how a member or a parent is doing.
type standing struct {
	Name string `json:"name"`
	// Trouble is 0 for none, 1 for a wait, and 2 for what needs a person.
	Trouble int    `json:"trouble"`
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
}

type memberView struct {
	standing
	Version   string                 `json:"version,omitempty"`
	Labels    map[string]string      `json:"labels,omitempty"`
	Suspended bool                   `json:"suspended,omitempty"`
	Caches    []v1alpha1.CacheStatus `json:"caches,omitempty"`
}

type parentView struct {
	standing
	Namespace string `json:"namespace"`
	// Cells has one letter for each member, in their order, which keeps 100,000 of them small.
	Cells string `json:"cells"`
}

var letters = map[v1alpha1.MemberState]byte{
	v1alpha1.StateReady: 'r', v1alpha1.StateProgressing: 'g', v1alpha1.StatePending: 'p', v1alpha1.StateRemoving: 'm',
	v1alpha1.StateHeld: 'h', v1alpha1.StateDrifted: 'd', v1alpha1.StateFailed: 'f', v1alpha1.StateUnreachable: 'u',
}

func (f *Fleet) overview() overview {
	o := overview{Problem: f.problem(), Members: []memberView{}, Parents: []parentView{}}
	for _, m := range f.members.Cache(memberKind).List() {
		o.Members = append(o.Members, memberView{memberStanding(m), m.Status.Version, m.Labels, m.Spec.Suspend, m.Status.Caches})
	}
	slices.SortFunc(o.Members, func(a, b memberView) int { return cmp.Or(b.Trouble-a.Trouble, strings.Compare(a.Name, b.Name)) })
	column := map[string]int{}
	for i, m := range o.Members {
		column[m.Name] = i
	}
	for _, kind := range parentKinds {
		for _, p := range f.parents.Cache(kind).List() {
			cells := []byte(strings.Repeat(" ", len(o.Members)))
			for _, row := range p.GetStatus().Members {
				if i, registered := column[row.Name]; registered {
					cells[i] = cmp.Or(letters[row.State], 'p')
				}
			}
			o.Parents = append(o.Parents, parentView{parentStanding(p), p.GetNamespace(), string(cells)})
		}
	}
	slices.SortFunc(o.Parents, func(a, b parentView) int {
		return cmp.Or(b.Trouble-a.Trouble, strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	return o
}

func (f *Fleet) problem() string {
	status := f.host.Status()
	if status.Reason != membercache.Connected && status.Reason != membercache.Connecting {
		return "The host is lost: " + status.Message + ". What you see is what it last said."
	}
	var problems []string
	for _, c := range status.Caches {
		if c.State != membercache.Synced {
			problems = append(problems, c.Kind.Kind+"s are not current: "+cmp.Or(c.Message, "reading them")+".")
		}
	}
	return strings.Join(problems, " ")
}

func memberStanding(m *v1alpha1.MemberCluster) standing {
	ready := meta.FindStatusCondition(m.Status.Conditions, v1alpha1.ConditionReady)
	caches := meta.FindStatusCondition(m.Status.Conditions, v1alpha1.ConditionCachesSynced)
	switch {
	case ready == nil:
		return standing{m.Name, 1, "Unknown", "the controller has not reported on it yet"}
	case ready.Status != metav1.ConditionTrue:
		return standing{m.Name, 2, ready.Reason, ready.Message}
	case caches == nil || caches.Status == metav1.ConditionTrue:
		return standing{m.Name, 0, ready.Reason, ""}
	case caches.Reason == v1alpha1.ReasonSyncing:
		return standing{m.Name, 1, caches.Reason, caches.Message}
	}
	return standing{m.Name, 2, caches.Reason, caches.Message}
}

func parentStanding(p v1alpha1.Parent) standing {
	status := p.GetStatus()
	ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
	switch {
	case ready == nil || status.ObservedGeneration != p.GetGeneration():
		return standing{p.GetName(), 1, "Unknown", "the controller has not reported on its current spec yet"}
	case meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionStalled):
		return standing{p.GetName(), 2, ready.Reason, ready.Message}
	case ready.Status != metav1.ConditionTrue:
		return standing{p.GetName(), 1, ready.Reason, ready.Message}
	}
	return standing{p.GetName(), 0, ready.Reason, ready.Message}
}
