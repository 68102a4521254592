package inspect

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/federation/internal/placement"
	"hanse.dev/hanse/federation/internal/replicas"
	"hanse.dev/hanse/federation/internal/rollout"
	"hanse.dev/hanse/propagate"
)

// addHealth lets a pick with failover go by the members' conditions and the parent's rows.
func addHealth(in *placement.Input, rows map[string]v1alpha1.MemberStatus, members []v1alpha1.MemberCluster) {
	health := map[string]placement.Health{}
	for i := range members {
		if ready := meta.FindStatusCondition(members[i].Status.Conditions, v1alpha1.ConditionReady); ready != nil {
			health[members[i].Name] = placement.HealthOf(ready.Reason)
		}
	}
	in.Health = func(member string) placement.Health { return health[member] }
	in.FailedOver = func(member string) bool { return rows[member].Failover != nil && rows[member].Failover.Active }
}

// explainTurn adds a member's stage and share to the answer.
func (a *Answer) explainTurn(row v1alpha1.MemberStatus, m *placement.Member, plan *rollout.Plan, weights *replicas.Rule) {
	a.Revision, a.Replicas = row.Revision, row.Replicas
	if m == nil || !a.Placed {
		return
	}
	if plan != nil {
		a.Stage = plan.Name(plan.StageOf(m))
	}
	if weights == nil {
		return
	}
	c := weights.Claim(m)
	if a.Weight = fmt.Sprint("weight ", c.Weight); c.Min > 0 {
		a.Weight += fmt.Sprint(", min ", c.Min)
	}
	if c.Max < replicas.MaxTotal {
		a.Weight += fmt.Sprint(", max ", c.Max)
	}
	switch {
	case row.Failover != nil && row.Failover.Active:
		a.Weight += "; it has failed over"
	case c == replicas.Claim{Member: m.Name}:
		a.Weight = "replicas.weights gives it none"
	}
}

// compileTurns compiles a spec's rollout and weights. Each is nil if the spec has none, or an invalid one.
func compileTurns(spec *v1alpha1.ParentSpec) (plan *rollout.Plan, weights *replicas.Rule, err error) {
	var planErr error
	if spec.Rollout != nil {
		plan, planErr = rollout.Compile(spec.Rollout)
	}
	if spec.Replicas != nil {
		weights, err = replicas.Compile(spec.Replicas)
	}
	return plan, weights, cmp.Or(planErr, err)
}

// divide finds the shares that the placed members end up with, once every receiver is ready.
func (p *proposal) divide() (err error) {
	if p.scaler == nil {
		return nil
	}
	var members []replicas.Member
	for _, m := range p.input.Members {
		if d := p.decisions[m.Name]; d.Next() == placement.Placed {
			member := replicas.Member{Claim: p.weights.Claim(m)}
			if p.input.FailedOver(m.Name) && p.rule.FailsOver() {
				member.Role = replicas.Dead
			}
			members = append(members, member)
		}
	}
	total := p.parent.GetSpec().Replicas.Total
	if total == nil {
		total = new(int32)
		if *total, err = p.scaler.Count(p.countPath(""), replicas.MaxTotal); err != nil {
			return err
		}
	}
	if err := replicas.Step(p.input.Key, *total, members, true); err != nil {
		return fmt.Errorf("replicas: %w", err)
	}
	p.shares = map[string]int32{}
	for _, m := range members {
		p.shares[m.Member] = m.Share.Desired
	}
	return nil
}

// countPath returns where the status says that a member keeps the count, or else where another member does.
func (p *proposal) countPath(member string) string {
	var other string
	for _, row := range p.parent.GetStatus().Members {
		if row.Replicas != nil && row.Name == member {
			return cmp.Or(row.Replicas.Path, propagate.ReplicasPath)
		} else if row.Replicas != nil {
			other = cmp.Or(other, row.Replicas.Path)
		}
	}
	return cmp.Or(other, propagate.ReplicasPath)
}

// remarkTurns says that the changes do not come all at once, or as they are shown.
func (d *Diff) remarkTurns(p *proposal) {
	ref := refOf(p.parent)
	if p.scaler != nil && p.parent.GetStatus().Replicas == nil {
		d.Note("%s: shares are shown at spec.replicas; a custom kind gets them where its CRD says", ref)
	}
	if p.plan == nil {
		return
	}
	stages := make([][]string, len(p.parent.GetSpec().Rollout.Stages)+1)
	for _, m := range p.input.Members {
		if at := p.plan.StageOf(m); p.decisions[m.Name].Next() == placement.Placed {
			stages[at] = append(stages[at], m.Name)
		}
	}
	for i, names := range stages {
		if len(names) > 0 || i < len(stages)-1 {
			d.Note("%s: stage %d, %s, changes %s", ref, i+1, p.plan.Name(i), cmp.Or(rollout.Some(names), "no member"))
		}
	}
	if s := p.parent.GetStatus().Rollout; s != nil && s.Pinned != 0 {
		d.Note("%s is rolled back to revision %d, and stays so unless its content changes", ref, s.Pinned)
	}
}
