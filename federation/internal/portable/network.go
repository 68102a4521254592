package portable

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

func cleanService(o object) {
	spec := o.at("spec")
	if text(spec, "clusterIP") != corev1.ClusterIPNone {
		o.dropUnlessChosen("spec", "clusterIP")
	}
	// An API server refuses clusterIPs without clusterIP.
	if spec["clusterIP"] == nil {
		o.drop("spec", "clusterIPs")
	}
	for _, field := range []string{"clusterIPs", "ipFamilies", "healthCheckNodePort"} {
		o.dropUnlessChosen("spec", field)
	}
	// A server fills in PreferDualStack never, and RequireDualStack only for a headless Service without a selector.
	if policy := corev1.IPFamilyPolicy(text(spec, "ipFamilyPolicy")); o.known() || policy == corev1.IPFamilyPolicySingleStack ||
		policy == corev1.IPFamilyPolicyRequireDualStack && spec["selector"] == nil {
		o.dropUnlessChosen("spec", "ipFamilyPolicy")
	}
	for _, port := range mapsIn(spec, "ports") {
		if !o.choseNodePort(port) {
			delete(port, "nodePort")
		}
	}
}

func (o object) choseNodePort(port map[string]any) bool {
	return slices.ContainsFunc(o.managers, func(m manager) bool {
		return fieldsAt(fieldsOfItem(fieldsAt(m.fields, "spec", "ports"), port), "nodePort") != nil
	}) || slices.ContainsFunc(mapsIn(mapAt(o.written, "spec"), "ports"), func(written map[string]any) bool {
		return hasKey(written, map[string]any{"nodePort": port["nodePort"]})
	})
}

func cleanEndpoints(o object) {
	for _, subset := range mapsIn(o.Object, "subsets") {
		for _, address := range slices.Concat(mapsIn(subset, "addresses"), mapsIn(subset, "notReadyAddresses")) {
			dropKeys(address, "nodeName", "targetRef")
		}
	}
}

func cleanEndpointSlice(o object) {
	for _, endpoint := range mapsIn(o.Object, "endpoints") {
		dropKeys(endpoint, "nodeName", "targetRef", "hints", "deprecatedTopology")
	}
}
