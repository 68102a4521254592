package roster

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/federation/internal/hostwatch"
	"hanse.dev/hanse/federation/internal/placement"
)

// Namespace returns an empty object for reading the metadata of a host namespace.
func Namespace() *metav1.PartialObjectMetadata {
	namespace := &metav1.PartialObjectMetadata{}
	namespace.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Namespace"))
	return namespace
}

// NamespaceLabels returns the Pod Security labels that a parent's namespace gets in a member that lacks it.
func (r *Roster) NamespaceLabels(ctx context.Context, name string) (map[string]string, error) {
	if name == "" {
		return nil, nil
	}
	labels, known := r.Index.Namespace(name)
	if !known { // it is as new as the parent
		namespace := Namespace()
		if err := r.manager.GetAPIReader().Get(ctx, client.ObjectKey{Name: name}, namespace); err != nil {
			return nil, err
		}
		labels = namespace.Labels
	}
	var security map[string]string
	for key, value := range labels {
		if strings.HasPrefix(key, "pod-security.kubernetes.io/") {
			if security == nil {
				security = map[string]string{}
			}
			security[key] = value
		}
	}
	return security, nil
}

// follow feeds the host's namespaces and members into the index, and opens the roster once it has them all.
func (r *Roster) follow(ctx context.Context) error {
	namespaces, err := hostwatch.Follow(ctx, r.cache, Namespace(), func(old, cur *metav1.PartialObjectMetadata, _ bool) {
		if cur == nil {
			r.Index.DeleteNamespace(old.Name)
		} else {
			r.Index.SetNamespace(cur.Name, cur.Labels)
		}
	})
	if err != nil {
		return err
	}
	members, err := hostwatch.Follow(ctx, r.cache, &v1alpha1.MemberCluster{}, func(old, cur *v1alpha1.MemberCluster, _ bool) {
		r.changes.Lock()
		defer r.changes.Unlock()
		if cur == nil {
			cur = old
		}
		r.refresh(cur.Name)
	})
	if err != nil {
		return err
	}
	if !toolscache.WaitFor(ctx, "", namespaces, members) {
		return nil
	}
	for !r.complete(ctx) {
		select {
		case <-r.joined:
		case <-ctx.Done():
			return nil
		}
	}
	close(r.ready)
	return nil
}

func (r *Roster) complete(ctx context.Context) bool {
	var all v1alpha1.MemberClusterList
	if r.cache.List(ctx, &all, client.UnsafeDisableDeepCopy) != nil {
		return false
	}
	r.changes.Lock()
	defer r.changes.Unlock()
	return !slices.ContainsFunc(all.Items, func(c v1alpha1.MemberCluster) bool { return r.Member(c.Name) == nil })
}

func (r *Roster) add(m *Member) {
	r.changes.Lock()
	defer r.changes.Unlock()
	if old := r.Member(m.Name); old != nil {
		r.remove(old)
	}
	r.mu.Lock()
	r.members[m.Name] = m
	r.mu.Unlock()
	r.refresh(m.Name)
}

// refresh brings a member in line with the host's cache, which is at least as new as any event.
func (r *Roster) refresh(name string) {
	defer func() {
		select {
		case r.joined <- struct{}{}:
		default:
		}
	}()
	m := r.Member(name)
	if m == nil {
		return
	}
	c := &v1alpha1.MemberCluster{}
	err := r.cache.Get(context.Background(), client.ObjectKey{Name: name}, c, client.UnsafeDisableDeepCopy)
	switch {
	case client.IgnoreNotFound(err) != nil: // the cache is stopping
	case c.UID != m.uid:
		r.remove(m)
	default:
		if m.Suspended() != c.Spec.Suspend {
			m.Suspend(c.Spec.Suspend)
			for _, parent := range m.Parents() {
				if parent.Group == v1alpha1.GroupVersion.Group { // it may have a rollout, which skips a suspended member
					r.wake(parent)
				}
			}
		}
		m.placement.Store(placement.MemberOf(c))
		r.Index.SetMember(m.Placement())
		r.passHealth(m)
		r.Brake.Approve(name, c.Annotations[v1alpha1.AnnotationApprove])
	}
}

func (r *Roster) remove(m *Member) {
	r.mu.Lock()
	delete(r.members, m.Name)
	r.mu.Unlock()
	m.nodes.Close()
	r.Index.DeleteMember(m.Name)
	r.Brake.Approve(m.Name, "")
	// The index does not know the parents that are being deleted, or whose placement is invalid.
	for _, parent := range m.Parents() {
		r.wake(parent)
	}
}
