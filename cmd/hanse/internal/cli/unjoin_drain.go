package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/cmd/hanse/internal/output"
)

func (h *host) drain(ctx context.Context, m *v1alpha1.MemberCluster, timeout time.Duration, progress *output.Progress) error {
	if m.Spec.Suspend {
		return fmt.Errorf("the member %s is suspended, so nothing can be removed from it; run hanse resume --member %[1]s first", m.Name)
	}
	if err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return h.taint(ctx, m) }); err != nil {
		return fmt.Errorf("tainting %s: %w", m.Name, err)
	}
	// A status can lag behind its children, so each parent must have reported on the spec that it had when the taint took effect.
	var due map[types.UID]int64
	var waiting string
	err := poll(ctx, timeout, func() (bool, error) {
		current, err := h.member(ctx, m.Name)
		if err != nil {
			return false, err
		}
		if waiting = "the controller to see the taint"; current.Status.ObservedGeneration >= m.Generation {
			parents, err := h.everyParent(ctx)
			if err != nil {
				return false, err
			}
			if due == nil {
				due = map[types.UID]int64{}
				for _, p := range parents {
					due[p.GetUID()] = p.GetGeneration()
				}
			}
			waiting = stillIn(m.Name, parents, due)
		}
		if waiting != "" {
			progress.Sayf("Waiting for %s", waiting)
		}
		return waiting == "", nil
	})
	if errors.Is(err, errTimeout) {
		return fmt.Errorf("after %s, %s still waits for %s; it stays registered, with the taint %s: run this again, or without --drain to leave the rest",
			timeout, m.Name, waiting, v1alpha1.TaintDrain)
	}
	return err
}

func (h *host) taint(ctx context.Context, m *v1alpha1.MemberCluster) error {
	if err := h.Get(ctx, client.ObjectKeyFromObject(m), m); err != nil {
		return err
	}
	if slices.ContainsFunc(m.Spec.Taints, func(t v1alpha1.Taint) bool { return t.Key == v1alpha1.TaintDrain }) {
		return nil
	}
	taints := append(slices.Clone(m.Spec.Taints), v1alpha1.Taint{Key: v1alpha1.TaintDrain, Effect: corev1.TaintEffectNoExecute})
	return h.merge(ctx, m, fields{"metadata": fields{"resourceVersion": m.ResourceVersion}, "spec": fields{"taints": taints}})
}

// stillIn describes the parents that have, or may have, children in a member. It is empty if there are none.
func stillIn(member string, parents []v1alpha1.Parent, due map[types.UID]int64) string {
	var names []string
	var first string
	for _, p := range parents {
		status := p.GetStatus()
		i := slices.IndexFunc(status.Members, func(row v1alpha1.MemberStatus) bool { return row.Name == member })
		if generation, known := due[p.GetUID()]; i < 0 && (!known || status.ObservedGeneration >= generation) {
			continue
		}
		names = append(names, qualifiedName(p))
		if i >= 0 && first == "" && status.Members[i].Message != "" {
			first = fmt.Sprintf(" (%s: %s)", qualifiedName(p), status.Members[i].Message)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("%s to leave: %s%s", output.Count(len(names), "parent"), output.Some(names), first)
}
