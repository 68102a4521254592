package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hanse.dev/hanse/cmd/hanse/internal/output"
)

func suspendCommand(g *globals) *cobra.Command {
	return suspension(g, true, &cobra.Command{
		Use:   "suspend (NAME | --member NAME)",
		Short: "Stop the writes of a parent, or to a member",
		Long: `Set spec.suspend. Hanse goes on watching, and reports what it would write as Held.
Deleting a suspended parent still removes its children. A suspended member gets no write at all.`,
		Example: "  hanse suspend shop -n shop\n  hanse suspend --member eu-1",
	})
}

func resumeCommand(g *globals) *cobra.Command {
	return suspension(g, false, &cobra.Command{
		Use:     "resume (NAME | --member NAME)",
		Short:   "Undo suspend",
		Long:    "Clear spec.suspend. Hanse then makes the writes that it has held back.",
		Example: "  hanse resume shop -n shop\n  hanse resume --member eu-1",
	})
}

func suspension(g *globals, suspend bool, cmd *cobra.Command) *cobra.Command {
	var member string
	var format output.Format
	cmd.Args, cmd.ValidArgsFunction = parentOrMember(&member), g.completeArguments(g.parentNames)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		h, err := g.connect(ctx)
		if err != nil {
			return err
		}
		var object client.Object
		var was bool
		if member != "" {
			m, err := h.member(ctx, member)
			if err != nil {
				return err
			}
			object, was = m, m.Spec.Suspend
		} else {
			p, err := h.ownParent(ctx, args[0], "it cannot be suspended; hanse suspend --member stops all writes to a member")
			if err != nil {
				return err
			}
			object, was = p, p.GetSpec().Suspend
		}
		done, unchanged, spec := "resumed", "is not suspended", fields{"suspend": nil}
		if suspend {
			done, unchanged, spec = "suspended", "is suspended already", fields{"suspend": true}
		}
		if was == suspend {
			done = unchanged
		} else if err := h.merge(ctx, object, fields{"spec": spec}); err != nil {
			return fmt.Errorf("changing %s: %w", refOf(object), err)
		}
		return report(cmd, format, result{Object: refOf(object), Result: done})
	}
	g.memberFlag(cmd, &member, "Act on this member, not on a parent")
	formatFlag(cmd, &format)
	return cmd
}
