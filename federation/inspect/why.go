package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/federation/internal/index"
	"hanse.dev/hanse/federation/internal/placement"
	"hanse.dev/hanse/propagate"
)

// Explanation says where a parent is, and why.
type Explanation struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Stale is set while the status, and so each state, is of an earlier spec. Placement is judged by the current one.
	Stale bool `json:"stale,omitempty"`
	// Ready is the parent's condition, if it has one.
	Ready     *metav1.Condition   `json:"ready,omitempty"`
	Approvals []v1alpha1.Approval `json:"approvals,omitempty"`
	// Members are all that are registered, named by the placement or in the status, by name.
	Members []Answer `json:"members"`
}

// Answer is why a parent is or is not in one member.
type Answer struct {
	Member string `json:"member"`
	Placed bool   `json:"placed"`
	// Field is what decided, and Because says how.
	Field   string `json:"field"`
	Because string `json:"because"`
	// State and Reason are the status row's, if there is one.
	State  v1alpha1.MemberState `json:"state,omitempty"`
	Reason string               `json:"reason,omitempty"`
	// WaitsFor is what keeps the row from being Ready, or gone.
	WaitsFor string `json:"waitsFor,omitempty"`
	// Stage and Revision are set if the parent has a rollout.
	Stage    string `json:"stage,omitempty"`
	Revision int64  `json:"revision,omitempty"`
	// Replicas is the member's share, and Weight says what it comes from.
	Replicas *v1alpha1.Share `json:"replicas,omitempty"`
	Weight   string          `json:"weight,omitempty"`
}

// Why explains a parent from what the host knows. It reads at most the parent's namespace. Where nodes decide, it goes by the status.
func Why(ctx context.Context, host client.Reader, parent v1alpha1.Parent, members []v1alpha1.MemberCluster) (*Explanation, error) {
	ref, status := refOf(parent), parent.GetStatus()
	e := &Explanation{
		Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, Stale: status.ObservedGeneration != parent.GetGeneration(),
		Ready: meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady), Approvals: status.Approvals, Members: []Answer{},
	}
	in, err := placementInput(ctx, host, parent, members)
	if err != nil {
		return nil, err
	}
	rows, decisions := rowsOf(parent), map[string]placement.Decision{}
	rule, invalid := placement.Compile(parent.GetSpec().Placement)
	if invalid == nil {
		for _, d := range rule.Decide(in) {
			decisions[d.Member.Name] = d
		}
	}
	names, registered := slices.Clone(parent.GetSpec().Placement.Clusters), map[string]*v1alpha1.MemberCluster{}
	for i := range members {
		names, registered[members[i].Name] = append(names, members[i].Name), &members[i]
	}
	for name := range rows {
		names = append(names, name)
	}
	slices.Sort(names)
	plan, weights, _ := compileTurns(parent.GetSpec()) // the condition tells of a mistake in them
	for _, name := range slices.Compact(names) {
		row, m := rows[name], registered[name]
		a := Answer{Member: name, State: row.State, Reason: row.Reason, WaitsFor: row.Message, Placed: in.Current(name) == placement.Placed}
		switch {
		case m == nil:
			a.Placed, a.Field, a.Because = false, "MemberCluster", "no member of this name is registered; correct the name, or run hanse join"
		case parent.GetDeletionTimestamp() != nil:
			a.Placed, a.Field, a.Because = false, "metadata.deletionTimestamp", "the parent is being deleted"
		case invalid != nil:
			a.Field, a.Because = "placement", "the placement is invalid, so nothing moves: "+invalid.Error()
		default:
			a.decided(decisions[name], m, parent, e.Stale)
		}
		if m != nil && a.State == v1alpha1.StateUnreachable { // the row only points to the member
			a.WaitsFor = cmp.Or(trouble(m), a.WaitsFor)
		}
		if a.WaitsFor == "" && m != nil && a.State != v1alpha1.StateReady && (a.Placed || a.State != "") {
			a.WaitsFor = cmp.Or(trouble(m), a.Reason, "the controller has not reported on this member yet")
		}
		a.explainTurn(row, decisions[name].Member, plan, weights)
		e.Members = append(e.Members, a)
	}
	return e, nil
}

func (a *Answer) decided(d placement.Decision, m *v1alpha1.MemberCluster, parent v1alpha1.Parent, stale bool) {
	a.Field, a.Because = d.Field(), d.Reason()
	if d.Answer != placement.Unknown {
		a.Placed = d.Answer == placement.Yes
		return
	}
	nodes := parent.GetSpec().Placement.Nodes
	if a.Field != "placement.nodes" || stale {
		return
	}
	needed := int32(1)
	if nodes.Min != nil {
		needed = *nodes.Min
	}
	switch fault := trouble(m); {
	case fault != "":
		a.Because = "the member's nodes are not known, so the last decision stands: " + fault
	case a.Placed:
		a.Because = fmt.Sprintf("placement.nodes needs %d, and the controller has found enough matching nodes", needed)
	default:
		a.Because = fmt.Sprintf("placement.nodes needs %d, and the controller has found fewer nodes that match and are not cordoned or tainted", needed)
	}
}

// trouble says what is wrong with a member, or nothing.
func trouble(m *v1alpha1.MemberCluster) string {
	for _, name := range []string{v1alpha1.ConditionReady, v1alpha1.ConditionCachesSynced} {
		if c := meta.FindStatusCondition(m.Status.Conditions, name); c != nil && c.Status != metav1.ConditionTrue {
			return fmt.Sprintf("the member is not %s (%s): %s", name, c.Reason, c.Message)
		}
	}
	return ""
}

func refOf(parent v1alpha1.Parent) propagate.Ref {
	if p, hooked := parent.(*HookParent); hooked {
		return propagate.Ref{Group: p.GroupVersionKind().Group, Kind: p.GetKind(), Namespace: p.GetNamespace(), Name: p.GetName()}
	}
	ref := propagate.Ref{Group: v1alpha1.GroupVersion.Group, Kind: v1alpha1.KindClusterFederatedResource, Name: parent.GetName()}
	if _, namespaced := parent.(*v1alpha1.FederatedResource); namespaced {
		ref.Kind, ref.Namespace = v1alpha1.KindFederatedResource, parent.GetNamespace()
	}
	return ref
}

func rowsOf(parent v1alpha1.Parent) map[string]v1alpha1.MemberStatus {
	rows := map[string]v1alpha1.MemberStatus{}
	for _, row := range parent.GetStatus().Members {
		rows[row.Name] = row
	}
	return rows
}

// placementInput gathers what the host knows. The standings are those of the parent's status.
func placementInput(ctx context.Context, host client.Reader, parent v1alpha1.Parent, members []v1alpha1.MemberCluster) (placement.Input, error) {
	ref, rows := refOf(parent), rowsOf(parent)
	in := placement.Input{Key: index.Key(ref), Namespace: placement.Namespace{Name: ref.Namespace}}
	in.Current = func(member string) placement.Standing {
		switch row, has := rows[member]; {
		case !has:
			return placement.NotPlaced
		case row.Leaving != nil:
			return placement.Leaving
		}
		return placement.Placed
	}
	for i := range members {
		in.Members = append(in.Members, placement.MemberOf(&members[i]))
	}
	addHealth(&in, rows, members)
	if ref.Namespace == "" || !slices.ContainsFunc(members, func(m v1alpha1.MemberCluster) bool { return m.Spec.NamespaceSelector != nil }) {
		return in, nil
	}
	namespace := &corev1.Namespace{}
	err := host.Get(ctx, client.ObjectKey{Name: ref.Namespace}, namespace)
	if in.Namespace.Labels, in.Namespace.Known = namespace.Labels, err == nil; apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		err = nil
	}
	return in, err
}
