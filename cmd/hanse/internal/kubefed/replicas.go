package kubefed

import (
	"fmt"
	"maps"
	"slices"

	"hanse.dev/hanse/api/v1alpha1"
)

type preferenceSpec struct {
	TargetKind                   string                `json:"targetKind"`
	TotalReplicas                int32                 `json:"totalReplicas"`
	Rebalance                    bool                  `json:"rebalance"`
	IntersectWithClusterSelector bool                  `json:"intersectWithClusterSelector"`
	Clusters                     map[string]preference `json:"clusters"`
}

type preference struct {
	MinReplicas int32  `json:"minReplicas"`
	MaxReplicas *int32 `json:"maxReplicas"`
	Weight      int32  `json:"weight"`
}

// schedule applies the object's ReplicaSchedulingPreference, if it has one. KubeFed's scheduler overwrites the list
// of clusters with its result, so that list then says nothing of what the user wants.
func (f *federated) schedule(written v1alpha1.Eligibility, namespace *placement) (v1alpha1.Eligibility, error) {
	rsp := f.objects[key{"ReplicaSchedulingPreference", f.object.GetNamespace(), f.object.GetName()}]
	kind := f.object.GetKind()
	if rsp == nil || text(rsp, "spec", "targetKind") != kind || kind != "FederatedDeployment" && kind != "FederatedReplicaSet" {
		return written, nil
	}
	spec, err := specOf[preferenceSpec](f.converter, rsp)
	if err != nil {
		return written, fmt.Errorf("its ReplicaSchedulingPreference cannot be read: %w", err)
	}
	f.used[rsp] = true
	e := v1alpha1.Eligibility{ClusterSelector: &v1alpha1.LabelSelector{}}
	if spec.IntersectWithClusterSelector {
		if f.old.Placement.ClusterSelector == nil || namespace == nil || namespace.ClusterSelector == nil {
			f.notef(rsp, "is left out: with intersectWithClusterSelector, KubeFed ignores it unless both the object and its namespace have a selector")
			return written, nil
		}
		e = both(v1alpha1.Eligibility{ClusterSelector: f.old.Placement.ClusterSelector}, v1alpha1.Eligibility{ClusterSelector: namespace.ClusterSelector})
	}

	f.spec.Replicas = &v1alpha1.Replicas{Target: v1alpha1.Target{Kind: f.target.Kind}, Total: &spec.TotalReplicas}
	minimums := false
	names := slices.Sorted(maps.Keys(spec.Clusters))
	if i := slices.Index(names, "*"); i >= 0 {
		names = append(slices.Delete(names, i, i+1), "*") // the first match counts
	}
	for _, name := range names {
		p := spec.Clusters[name]
		weight := v1alpha1.Weight{Weight: &p.Weight, Min: p.MinReplicas, Max: p.MaxReplicas}
		if name != "*" {
			weight.Clusters = []string{name}
		}
		f.spec.Replicas.Weights, minimums = append(f.spec.Replicas.Weights, weight), minimums || p.MinReplicas > 0
	}
	f.notef(rsp, "is now divided by Hanse, which may round the other way, does not look for pods that cannot be scheduled, "+
		"and moves replicas off a dead member only if you add placement.failover")
	if minimums {
		f.notef(rsp, "has minReplicas, which KubeFed gave on top of a cluster's weighted part, and Hanse counts within it")
	}
	if !spec.Rebalance {
		f.notef(rsp, "does not rebalance, but Hanse always moves replicas to where the weights want them")
	}
	return e, nil
}
