package parents

import (
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/federation/internal/placement"
	"hanse.dev/hanse/federation/internal/render"
	"hanse.dev/hanse/federation/internal/replicas"
	"hanse.dev/hanse/federation/internal/rollout"
)

// compiled is a spec with its sources, ready to place and render.
type compiled struct {
	generation    int64
	sourceVersion string
	complete      bool // the sources were known
	size, jobs    int

	rule     *placement.Rule
	template *render.Template
	weights  *replicas.Rule
	scaler   *render.Scaler
	plan     *rollout.Plan
	digest   string // of the content, if there is a plan
	problem  *problem
}

// compile prepares the spec and the sources, if they have changed, and finds what keeps the parent from every member.
func (r *round) compile() {
	if r.reserved() {
		r.problem = failed(v1alpha1.ReasonInvalidSpec,
			"the namespace %s is reserved, and may hold no FederatedResource; use another namespace, or a ClusterFederatedResource", r.ref.Namespace)
		return
	}
	r.resolution = r.sources.Resolve(r.ref, r.spec)
	c, complete := &r.compiled, !r.resolution.Incomplete
	if c.generation != r.object.GetGeneration() {
		encoded, _ := json.Marshal(r.spec) // it came from JSON
		*c = compiled{generation: r.object.GetGeneration(), size: len(encoded)}
		var err error
		if c.rule, err = placement.Compile(r.spec.Placement); err != nil {
			c.rule, c.problem = nil, failed(v1alpha1.ReasonInvalidSpec, "%v", err)
		}
	}
	if c.rule != nil && complete && (!c.complete || c.sourceVersion != r.resolution.Version) {
		template, err := render.Compile(r.ref, r.spec, r.resolution.Objects)
		c.jobs = countJobs(r.spec, r.resolution.Objects)
		c.complete, c.sourceVersion, c.template, c.problem = true, r.resolution.Version, template, renderProblem(v1alpha1.ReasonInvalidSpec, err)
		r.compileReplicas()
		r.compileRollout()
	}
	switch r.problem = c.problem; {
	case r.problem != nil || complete:
	case r.resolution.Provisional:
		r.problem = &problem{state: v1alpha1.StatePending, reason: v1alpha1.ReasonSyncing, message: r.resolution.Message, provisional: true}
	default:
		r.problem = failed(r.resolution.Reason, "%s", r.resolution.Message)
	}
}

func renderProblem(reason string, err error) *problem {
	if err == nil {
		return nil
	}
	if errors.Is(err, render.ErrLimit) {
		reason = v1alpha1.ReasonLimitExceeded
	}
	return failed(reason, "%v", err)
}

// reserved reports whether the parent is in a namespace whose Secrets, or whose namesake in a member, no tenant may reach.
func (r *round) reserved() bool {
	namespace := r.ref.Namespace
	return namespace == r.options.Namespace || strings.HasPrefix(namespace, "kube-") || slices.Contains(r.options.Reserved, namespace)
}
