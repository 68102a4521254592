package parents

import (
	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/propagate"
)

// PolicyOf returns how a controller with these options keeps a parent's children, and whether it refuses the parent's namespace.
func PolicyOf(ref propagate.Ref, object v1alpha1.Parent, o Options) (policy propagate.Policy, reserved bool) {
	r := &round{Controller: &Controller{options: o}, parent: &parent{ref: ref}, object: object, spec: object.GetSpec()}
	return r.policy(), r.reserved()
}
