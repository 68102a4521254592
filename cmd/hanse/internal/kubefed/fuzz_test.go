package kubefed

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
)

// FuzzConvert shows that a federated object with any spec is either converted or noted, and never dropped in silence.
func FuzzConvert(f *testing.F) {
	f.Add(`{"template":{"metadata":{"labels":{"a":"$(hanse.x)"}},"spec":{"replicas":1}},"retainReplicas":true,"placement":{"clusters":[{"name":"a"}]},`+
		`"overrides":[{"clusterName":"a","clusterOverrides":[{"path":"/spec/replicas","value":2},{"op":"remove","path":"/a/0"}]}]}`, `{}`)
	f.Add(`{"template":{},"placement":{"clusterSelector":{"matchLabels":{"a":"b"}}}}`,
		`{"targetKind":"FederatedDeployment","totalReplicas":9,"rebalance":true,"clusters":{"*":{"weight":1},"a":{"minReplicas":1,"maxReplicas":2}}}`)
	f.Fuzz(func(t *testing.T, federated, preference string) {
		var objects []*unstructured.Unstructured
		for _, o := range [][4]string{
			{TypesGroup, "FederatedNamespace", "shop", `{"placement":{"clusterSelector":{}}}`},
			{TypesGroup, "FederatedDeployment", "app", federated}, {SchedulingGroup, "ReplicaSchedulingPreference", "app", preference},
		} {
			var spec any
			if json.Unmarshal([]byte(o[3]), &spec) != nil {
				return
			}
			objects = append(objects, &unstructured.Unstructured{Object: map[string]any{
				"apiVersion": o[0] + "/v1beta1", "kind": o[1], "metadata": map[string]any{"name": o[2]}, "spec": spec,
			}})
		}
		r := Convert(objects, Options{Namespace: "hanse-system", DefaultNamespace: "shop"})
		if _, err := json.Marshal(r.Objects); err != nil || len(r.Objects) < 2 && len(r.Notes) == 0 {
			t.Errorf("got %+v: %v", r, err)
		}
	})
}
