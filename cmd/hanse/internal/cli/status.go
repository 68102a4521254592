package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/cmd/hanse/internal/output"
)

func statusCommand(g *globals) *cobra.Command {
	var watch, all bool
	var timeout time.Duration
	var format output.Format
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show the members and the parents, or one parent",
		Long: `Without a name, show the members, and the parents by members: those of every namespace, unless -n names one.
With a name, show how that parent stands in each of its members.

--watch follows one parent. The exit status is 0 once it is ready, and 1 if it is stalled or deleted, or the time is up.`,
		Example: `  hanse status
  hanse status shop -n shop

  # In a pipeline
  kubectl apply -f shop.yaml && hanse status shop -n shop --watch --timeout 5m`,
		Args:              arguments(0, 1),
		ValidArgsFunction: g.completeArguments(g.parentNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			if watch && len(args) == 0 {
				return errors.New("--watch follows one parent; give its name")
			}
			ctx, out := cmd.Context(), cmd.OutOrStdout()
			h, err := g.connect(ctx)
			if err != nil {
				return err
			}
			if len(args) == 0 {
				namespace := *g.flags.Namespace
				if all {
					namespace = ""
				}
				return h.printFleet(ctx, cmd, namespace, format)
			}
			parent, err := h.parent(ctx, args[0])
			if err != nil {
				return err
			}
			if watch {
				if parent, err = h.follow(ctx, parent, timeout, cmd.ErrOrStderr()); parent == nil {
					return err
				}
			}
			if format != "" {
				return errors.Join(format.Print(out, viewOf(parent)), err)
			}
			return errors.Join(printParent(out, parent), err)
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "Follow the parent until it is ready or stalled")
	cmd.Flags().DurationVar(&timeout, "timeout", 10*time.Minute, "How long --watch waits; 0 is for ever")
	cmd.Flags().BoolVarP(&all, "all-namespaces", "A", false, "Show the parents of every namespace, even with -n")
	formatFlag(cmd, &format)
	return cmd
}

// parentView leaves out the spec, whose manifests may be Secrets.
type parentView struct {
	Kind       string                 `json:"kind"`
	Namespace  string                 `json:"namespace,omitempty"`
	Name       string                 `json:"name"`
	Generation int64                  `json:"generation"`
	Suspend    bool                   `json:"suspend,omitempty"`
	Status     *v1alpha1.ParentStatus `json:"status"`
}

func viewOf(p v1alpha1.Parent) parentView {
	v := parentView{v1alpha1.KindFederatedResource, p.GetNamespace(), p.GetName(), p.GetGeneration(), p.GetSpec().Suspend, p.GetStatus()}
	if v.Namespace == "" {
		v.Kind = v1alpha1.KindClusterFederatedResource
	}
	return v
}

// standing words a parent's conditions. A status of an earlier spec says nothing.
func standing(p v1alpha1.Parent) (verdict output.Cell, reason, message string) {
	conditions := p.GetStatus().Conditions
	switch ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady); {
	case ready == nil || !observed(p) || ready.ObservedGeneration != p.GetGeneration():
		return output.Cell{Text: "Pending", Tone: output.Waiting}, "", "the controller has not reported on the last change yet"
	case ready.Status == metav1.ConditionTrue:
		return output.Cell{Text: v1alpha1.ConditionReady, Tone: output.Good}, "", ready.Message
	case meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionStalled):
		return output.Cell{Text: v1alpha1.ConditionStalled, Tone: output.Bad}, ready.Reason, ready.Message
	default:
		return output.Cell{Text: "NotReady", Tone: output.Waiting}, ready.Reason, ready.Message
	}
}

func toneOf(state v1alpha1.MemberState) output.Tone {
	switch state {
	case v1alpha1.StateReady:
		return output.Good
	case v1alpha1.StateFailed, v1alpha1.StateUnreachable:
		return output.Bad
	default:
		return output.Waiting
	}
}

func printHeadline(w io.Writer, p v1alpha1.Parent) {
	verdict, reason, message := standing(p)
	unsaid := p.GetSpec().Suspend && reason != v1alpha1.ReasonSuspended
	if reason != "" {
		reason = " (" + reason + ")"
	}
	if unsaid {
		reason += ", suspended"
	}
	fmt.Fprintf(w, "%s: %s%s\n", qualifiedName(p), output.Paint(w, verdict.Tone, verdict.Text), output.Plain(reason+": "+message))
}

func printApprovals(w io.Writer, p v1alpha1.Parent) {
	if approvals := p.GetStatus().Approvals; observed(p) && len(approvals) > 0 {
		command := "hanse approve " + refOf(p)
		if p.GetNamespace() != "" {
			command += " -n " + p.GetNamespace()
		}
		fmt.Fprintf(w, "\n%s would:\n", command)
		for _, a := range approvals {
			output.Linef(w, "  %s", a.Message)
		}
	}
}

func printParent(w io.Writer, p v1alpha1.Parent) error {
	printHeadline(w, p)
	printTurns(w, p.GetStatus())
	if rows := p.GetStatus().Members; len(rows) > 0 {
		header, _ := turnColumns(p.GetStatus(), v1alpha1.MemberStatus{})
		table := output.NewTable(slices.Concat([]string{"MEMBER", "STATE"}, header, []string{"REASON", "MESSAGE"})...)
		for _, row := range rows {
			_, cells := turnColumns(p.GetStatus(), row)
			table.AddCells(slices.Concat([]output.Cell{{Text: row.Name}, {Text: string(row.State), Tone: toneOf(row.State)}},
				cells, []output.Cell{{Text: row.Reason}, {Text: row.Message}})...)
		}
		fmt.Fprintln(w)
		if err := table.Print(w); err != nil {
			return err
		}
	}
	printApprovals(w, p)
	return nil
}

// follow reports each change until the parent is ready or stalled. It returns the parent as last seen, if that is worth showing.
func (h *host) follow(ctx context.Context, p v1alpha1.Parent, timeout time.Duration, notes io.Writer) (v1alpha1.Parent, error) {
	ref, progress, said := refOf(p), &output.Progress{To: notes}, map[string]string{}
	var verdict output.Cell
	err := poll(ctx, timeout, func() (bool, error) {
		kinds, _, _ := parseParent(ref) // a fresh object, since decoding into an old one keeps fields that have gone
		if err := h.Get(ctx, client.ObjectKeyFromObject(p), kinds[0]); err != nil {
			return false, err
		}
		p = kinds[0]
		var message string
		if verdict, _, message = standing(p); verdict.Tone != output.Waiting {
			return true, nil
		}
		status := p.GetStatus()
		if !observed(p) || len(status.Members) == 0 {
			progress.Sayf("Waiting for %s: %s", ref, message)
			return false, nil
		}
		var stage string
		if s := status.Rollout; s != nil && s.Phase != v1alpha1.RolloutComplete {
			stage = "; " + s.Message
		}
		progress.Sayf("Waiting for %s: ready in %d of %d members%s", ref, status.Summary.Ready, status.Summary.Members, stage)
		for _, row := range status.Members {
			if line := strings.TrimSuffix(fmt.Sprintf("%s: %s", row.State, cmp.Or(row.Message, row.Reason)), ": "); said[row.Name] != line {
				said[row.Name] = line
				output.Linef(notes, "  %s: %s", row.Name, line)
			}
		}
		return false, nil
	})
	switch {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("%s has been deleted", ref)
	case errors.Is(err, errTimeout):
		return p, fmt.Errorf("%s is not ready after %s; hanse why says what it waits for, and --timeout waits longer", ref, timeout)
	case err != nil:
		return nil, err
	case verdict.Tone == output.Bad:
		return p, fmt.Errorf("%s is stalled, and needs a change or an approval to go on", ref)
	}
	return p, nil
}

// memberView leaves out the annotations, and what only the controller needs.
type memberView struct {
	Name    string                       `json:"name"`
	Labels  map[string]string            `json:"labels,omitempty"`
	Taints  []v1alpha1.Taint             `json:"taints,omitempty"`
	Suspend bool                         `json:"suspend,omitempty"`
	Status  v1alpha1.MemberClusterStatus `json:"status"`
}

func (h *host) printFleet(ctx context.Context, cmd *cobra.Command, namespace string, format output.Format) error {
	out, notes := cmd.OutOrStdout(), cmd.ErrOrStderr()
	members, err := h.members(ctx)
	switch {
	case apierrors.IsForbidden(err):
		output.Linef(notes, "Note: you may not list the members")
	case err != nil:
		return err
	case len(members) == 0:
		output.Linef(notes, "There is no member yet; register one with hanse join")
	}
	parents, err := h.parents(ctx, namespace)
	if apierrors.IsForbidden(err) && namespace == "" {
		output.Linef(notes, "Note: you may not list the parents of every namespace, so these are those of %s", h.namespace)
		parents, err = h.parents(ctx, h.namespace)
	}
	if err != nil {
		return err
	}
	if format != "" {
		fleet := struct {
			Members []memberView `json:"members"`
			Parents []parentView `json:"parents"`
		}{[]memberView{}, []parentView{}}
		for _, m := range members {
			fleet.Members = append(fleet.Members, memberView{m.Name, m.Labels, m.Spec.Taints, m.Spec.Suspend, m.Status})
		}
		for _, p := range parents {
			fleet.Parents = append(fleet.Parents, viewOf(p))
		}
		return format.Print(out, fleet)
	}
	if len(members) > 0 {
		if err := memberTable(members, parents).Print(out); err != nil {
			return err
		}
		fmt.Fprintln(out)
	}
	if len(parents) == 0 {
		output.Linef(notes, "No parents found; hanse federate makes one from manifests")
		return nil
	}
	return parentTable(members, parents).Print(out)
}

func memberTable(members []v1alpha1.MemberCluster, parents []v1alpha1.Parent) *output.Table {
	ready, placed := map[string]int{}, map[string]int{}
	for _, p := range parents {
		for _, row := range p.GetStatus().Members {
			if placed[row.Name]++; row.State == v1alpha1.StateReady {
				ready[row.Name]++
			}
		}
	}
	table := output.NewTable("MEMBER", "STATUS", "VERSION", "PARENTS", "NOTES")
	for _, m := range members {
		verdict := output.Cell{Text: "Pending", Tone: output.Waiting}
		var notes []string
		connected := meta.FindStatusCondition(m.Status.Conditions, v1alpha1.ConditionReady)
		switch caches := meta.FindStatusCondition(m.Status.Conditions, v1alpha1.ConditionCachesSynced); {
		case connected == nil:
			notes = append(notes, "no controller has reported on it yet")
		case connected.Status != metav1.ConditionTrue:
			verdict, notes = output.Cell{Text: connected.Reason, Tone: output.Bad}, append(notes, connected.Message)
		case caches != nil && caches.Status != metav1.ConditionTrue:
			verdict.Text, notes = caches.Reason, append(notes, caches.Message)
		default:
			verdict = output.Cell{Text: v1alpha1.ConditionReady, Tone: output.Good}
		}
		if m.Spec.Suspend {
			notes = append(notes, "suspended")
		}
		for _, taint := range m.Spec.Taints {
			notes = append(notes, fmt.Sprintf("taint %s:%s", taint.Key, taint.Effect))
		}
		table.AddCells(output.Cell{Text: m.Name}, verdict, output.Cell{Text: cmp.Or(m.Status.Version, "-")},
			output.Cell{Text: fmt.Sprintf("%d/%d", ready[m.Name], placed[m.Name])}, output.Cell{Text: strings.Join(notes, "; ")})
	}
	return table
}

// parentTable has a column for each member while that fits a terminal, and otherwise names the members that are not ready.
func parentTable(members []v1alpha1.MemberCluster, parents []v1alpha1.Parent) *output.Table {
	const mostColumns = 6
	header := []string{"NAMESPACE", "PARENT", "STATUS", "READY"}
	byMember := len(members) > 0 && len(members) <= mostColumns
	if !byMember {
		members, header = nil, append(header, "NOT READY IN")
	}
	for _, m := range members {
		header = append(header, m.Name)
	}
	table := output.NewTable(header...)
	for _, p := range parents {
		status := p.GetStatus()
		verdict, reason, _ := standing(p)
		if verdict.Text = cmp.Or(reason, verdict.Text); p.GetSpec().Suspend && reason != v1alpha1.ReasonSuspended {
			verdict.Text += "," + v1alpha1.ReasonSuspended
		}
		cells := []output.Cell{
			{Text: cmp.Or(p.GetNamespace(), "-")}, {Text: refOf(p)}, verdict, {Text: fmt.Sprintf("%d/%d", status.Summary.Ready, status.Summary.Members)},
		}
		for _, m := range members {
			cell := output.Cell{Text: "-"}
			if i := slices.IndexFunc(status.Members, func(row v1alpha1.MemberStatus) bool { return row.Name == m.Name }); i >= 0 {
				cell = output.Cell{Text: string(status.Members[i].State), Tone: toneOf(status.Members[i].State)}
			}
			cells = append(cells, cell)
		}
		if !byMember {
			var unready []string
			for _, row := range status.Members {
				if row.State != v1alpha1.StateReady {
					unready = append(unready, fmt.Sprintf("%s (%s)", row.Name, row.State))
				}
			}
			cells = append(cells, output.Cell{Text: output.Some(unready)})
		}
		table.AddCells(cells...)
	}
	return table
}
