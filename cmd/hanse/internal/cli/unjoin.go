package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/cmd/hanse/internal/account"
	"hanse.dev/hanse/cmd/hanse/internal/cluster"
	"hanse.dev/hanse/cmd/hanse/internal/output"
	"hanse.dev/hanse/federation/inspect"
)

func unjoinCommand(g *globals) *cobra.Command {
	var access memberAccess
	var drain bool
	var timeout time.Duration
	var format output.Format
	cmd := &cobra.Command{
		Use:   "unjoin NAME",
		Short: "Unregister a member",
		Long: `Delete the MemberCluster. The children in the member keep running, and joining again takes them up in place.
With --drain, first taint the member with hanse.dev/drain and wait until every parent has removed its children.

The Secret and the ServiceAccount that join made are removed too. Where the member does not answer, or the account may
not remove itself and no --member-kubeconfig is given, unjoin prints the command that removes it.`,
		Example:           "  hanse unjoin eu-1\n\n  # Remove the children first\n  hanse unjoin eu-1 --drain",
		Args:              arguments(1, 1),
		ValidArgsFunction: g.completeArguments(g.memberNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, progress := cmd.Context(), &output.Progress{To: cmd.ErrOrStderr()}
			var own *rest.Config
			var err error
			if access.given() {
				if own, _, err = access.load(g); err != nil {
					return err
				}
			}
			h, err := g.connect(ctx)
			if err != nil {
				return err
			}
			m, err := h.member(ctx, args[0])
			if err != nil {
				return err
			}
			done := "unjoined; its children keep running"
			if drain {
				if err := h.drain(ctx, m, timeout, progress); err != nil {
					return err
				}
				done = "drained and unjoined"
			}
			if err := h.unregister(ctx, m, own, progress); err != nil {
				return err
			}
			return report(cmd, format, result{Object: refOf(m), Result: done})
		},
	}
	access.addFlags(cmd, g)
	cmd.Flags().BoolVar(&drain, "drain", false, "Remove every parent's children from the member first")
	cmd.Flags().DurationVar(&timeout, "timeout", 10*time.Minute, "How long to wait for the drain; 0 is for ever")
	formatFlag(cmd, &format)
	return cmd
}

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

// unregister deletes the member, and the credentials if join made them. own is the user's way to the member, or nil.
func (h *host) unregister(ctx context.Context, m *v1alpha1.MemberCluster, own *rest.Config, progress *output.Progress) error {
	key := inspect.SecretName(m, h.hanseNamespace)
	secret, err := h.secret(ctx, key)
	if err != nil {
		return err
	}
	if secret != nil && m.Annotations[v1alpha1.AnnotationRegisteredBy] != "" {
		if secret.Labels[v1alpha1.LabelMember] != "true" {
			return fmt.Errorf("the controller discovered %s by the Secret %s, and would register it again; remove the cluster from the tool "+
				"that made the Secret", m.Name, key)
		}
		if err := h.merge(ctx, secret, fields{"metadata": fields{"labels": fields{v1alpha1.LabelMember: nil}}}); err != nil {
			return err
		}
		progress.Sayf("Removed the label %s from the Secret %s, which would have registered %s again", v1alpha1.LabelMember, key, m.Name)
	}
	if err := h.Delete(ctx, m, client.Preconditions{UID: &m.UID}); client.IgnoreNotFound(err) != nil {
		return err
	}
	if secret == nil {
		return nil
	}
	name := secret.Annotations[account.Mark]
	if name == "" || secret.Name != m.Name {
		progress.Sayf("The Secret %s stays, since hanse join did not make it for this member", key)
		return nil
	}
	progress.Sayf("Removing the ServiceAccount %s/%s from %s", account.Namespace, name, m.Name)
	if err := h.removeAccount(ctx, m, secret, own); err != nil {
		progress.Sayf("Warning: the account is still there: %v", strings.TrimSpace(err.Error()))
		progress.Sayf("To revoke its token, run in %s: %s", m.Name, account.RemovalCommand(name))
	}
	if err := h.Delete(context.WithoutCancel(ctx), secret, client.Preconditions{UID: &secret.UID}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("%s is unregistered, but the Secret %s is left for you to delete: %w", m.Name, key, err)
	}
	return nil
}

func (h *host) removeAccount(ctx context.Context, m *v1alpha1.MemberCluster, secret *corev1.Secret, config *rest.Config) (err error) {
	if config == nil {
		if config, err = inspect.MemberConfig(m, secret, nil); err != nil {
			return err
		}
	}
	var member *cluster.Cluster
	if member, err = h.connectMember(ctx, m.Name, config); err != nil {
		return err
	}
	if err := checkIdentity(ctx, member, m); err != nil {
		return err
	}
	return account.New(member, secret.Annotations[account.Mark]).Remove(ctx)
}
