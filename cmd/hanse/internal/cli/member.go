package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/cmd/hanse/internal/cluster"
	"hanse.dev/hanse/federation/inspect"
)

func (h *host) connectMember(ctx context.Context, name string, config *rest.Config) (*cluster.Cluster, error) {
	config = rest.CopyConfig(config)
	config.Timeout, config.UserAgent = h.Config.Timeout, h.Config.UserAgent
	return cluster.Connect(ctx, "the member "+name, config)
}

// secret returns a Secret of the host, or nil.
func (h *host) secret(ctx context.Context, key client.ObjectKey) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	if err := h.Get(ctx, key, secret); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return secret, nil
}

func (h *host) noInstallation() error {
	return fmt.Errorf("the host has no ConfigMap %s/%s, which says whose children are this installation's; "+
		"start the controller, restore the ConfigMap, or pass --hanse-namespace", h.hanseNamespace, v1alpha1.InstallationConfigMap)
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

// fleetAccess is how a command reaches many members: by the user's kubeconfigs, else by the members' Secrets.
type fleetAccess struct {
	only, kubeconfigs, plugins []string

	files []ownKubeconfig
}

type ownKubeconfig struct {
	*cluster.Kubeconfig
	// current finds where the current context leads.
	current func() (currentContext, error)
}

type currentContext struct {
	*cluster.Cluster
	id string
}

func (a *fleetAccess) addFlags(cmd *cobra.Command, g *globals) {
	f := cmd.Flags()
	f.StringSliceVar(&a.only, "member", nil, "Look only at these members")
	f.StringArrayVar(&a.kubeconfigs, "member-kubeconfig", nil,
		"Your own kubeconfig, used instead of the Secret of each member that a context is named after, or that its current context leads to; "+
			"may be repeated")
	f.StringSliceVar(&a.plugins, "allow-exec-plugin", nil, "Credential plugins that a member's Secret may run on this machine")
	_ = cmd.RegisterFlagCompletionFunc("member", g.complete(g.memberNames))
}

// prepare reads the kubeconfigs, and checks that --member names members.
func (a *fleetAccess) prepare(ctx context.Context, h *host, members []v1alpha1.MemberCluster) error {
	for _, name := range a.only {
		if !slices.ContainsFunc(members, func(m v1alpha1.MemberCluster) bool { return m.Name == name }) {
			return fmt.Errorf("there is no member %s; hanse status lists the members", name)
		}
	}
	for _, path := range a.kubeconfigs {
		file, err := cluster.LoadKubeconfig(path)
		if err != nil {
			return err
		}
		a.files = append(a.files, ownKubeconfig{file, sync.OnceValues(func() (c currentContext, err error) {
			config, _, err := file.Choose("")
			if err == nil {
				c.Cluster, err = h.connectMember(ctx, "of "+path, config)
			}
			if err == nil {
				c.id, err = c.ID(ctx)
			}
			return c, err
		})})
	}
	return nil
}

func (a *fleetAccess) wants(member string) bool {
	return len(a.only) == 0 || slices.Contains(a.only, member)
}

// connect returns a member that has answered, and is the cluster that was registered.
func (a *fleetAccess) connect(ctx context.Context, h *host, m *v1alpha1.MemberCluster) (*cluster.Cluster, error) {
	config, err := a.config(ctx, h, m)
	if err != nil {
		return nil, err
	}
	c, err := h.connectMember(ctx, m.Name, config)
	if err != nil {
		return nil, err
	}
	return c, checkIdentity(ctx, c, m)
}

func (a *fleetAccess) config(ctx context.Context, h *host, m *v1alpha1.MemberCluster) (*rest.Config, error) {
	for _, file := range a.files {
		if file.Contexts[m.Name] != nil {
			config, _, err := file.Choose(m.Name)
			return config, err
		}
	}
	var unusable []error
	for _, file := range a.files {
		current, err := file.current()
		if err == nil && current.id == clusterIDOf(m) {
			return current.Config, nil
		}
		unusable = append(unusable, err)
	}
	key := inspect.SecretName(m, h.hanseNamespace)
	secret := &corev1.Secret{}
	if err := h.Get(ctx, key, secret); apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		unusable = append(unusable, fmt.Errorf("its Secret %s cannot be read (%s); pass --member-kubeconfig", key, apierrors.ReasonForError(err)))
		return nil, errors.Join(unusable...)
	} else if err != nil {
		return nil, err
	}
	return inspect.MemberConfig(m, secret, a.plugins)
}

// each calls do with every index below n, for several members at once, so that the dead ones wait side by side.
func each(n int, do func(i int)) {
	var group errgroup.Group
	group.SetLimit(32)
	for i := range n {
		group.Go(func() error {
			do(i)
			return nil
		})
	}
	_ = group.Wait() // no function fails
}
