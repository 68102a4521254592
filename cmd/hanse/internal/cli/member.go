package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/cmd/hanse/internal/cluster"
)

// members lists the members by name.
func (h *host) members(ctx context.Context) ([]v1alpha1.MemberCluster, error) {
	list := &v1alpha1.MemberClusterList{}
	err := h.List(ctx, list)
	slices.SortFunc(list.Items, func(a, b v1alpha1.MemberCluster) int { return cmp.Compare(a.Name, b.Name) })
	return list.Items, err
}

// member finds a member by "eu-1" or "member/eu-1".
func (h *host) member(ctx context.Context, ref string) (*v1alpha1.MemberCluster, error) {
	m := &v1alpha1.MemberCluster{}
	name := strings.TrimPrefix(ref, "member/")
	if err := h.Get(ctx, client.ObjectKey{Name: name}, m); apierrors.IsNotFound(err) {
		return nil, noMember(name)
	} else if err != nil {
		return nil, err
	}
	return m, nil
}

func noMember(name string) error {
	return fmt.Errorf("there is no member %s; hanse status lists the members", name)
}

func (h *host) connectMember(ctx context.Context, name string, config *rest.Config) (*cluster.Cluster, error) {
	config = rest.CopyConfig(config)
	config.Timeout, config.UserAgent = h.Config.Timeout, h.Config.UserAgent
	return cluster.Connect(ctx, "the member "+name, config)
}

func clusterIDOf(m *v1alpha1.MemberCluster) string {
	return cmp.Or(m.Spec.ClusterID, m.Status.ClusterID)
}

func memberReason(m *v1alpha1.MemberCluster) string {
	if ready := meta.FindStatusCondition(m.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
		return ready.Reason
	}
	return ""
}

func checkIdentity(ctx context.Context, c *cluster.Cluster, m *v1alpha1.MemberCluster) error {
	id, err := c.ID(ctx)
	if want := clusterIDOf(m); err == nil && want != "" && id != want {
		return fmt.Errorf("%s is another cluster than the member %s; check the kubeconfig and its context", c.Config.Host, m.Name)
	}
	return err
}
