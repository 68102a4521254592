package kubefed

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/json"

	"hanse.dev/hanse/api/v1alpha1"
)

const replicasPath = "/spec/replicas"

type clusterOverride struct {
	ClusterName      string      `json:"clusterName"`
	ClusterOverrides []operation `json:"clusterOverrides"`
}

type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func (f *federated) override() error {
	seen := map[string]bool{}
	for _, old := range f.old.Overrides {
		if seen[old.ClusterName] {
			return fmt.Errorf("it has two overrides for %s, so KubeFed does not propagate it", old.ClusterName)
		}
		seen[old.ClusterName] = true
		override := v1alpha1.Override{Clusters: []string{old.ClusterName}}
		for _, op := range old.ClusterOverrides {
			if op.Path == replicasPath && f.spec.Replicas != nil {
				continue // the scheduler wrote it
			}
			converted, err := f.operation(op)
			if err != nil {
				return fmt.Errorf("its override of %s for %s %w", op.Path, old.ClusterName, err)
			}
			override.Patch = append(override.Patch, converted)
		}
		if override.Patch != nil {
			f.spec.Overrides = append(f.spec.Overrides, override)
		}
	}
	return nil
}

func (f *federated) operation(old operation) (v1alpha1.PatchOperation, error) {
	op := v1alpha1.PatchOperation{Op: cmp.Or(old.Op, "replace"), Path: old.Path}
	_, notIndex := strconv.Atoi(op.Path[strings.LastIndex(op.Path, "/")+1:])
	switch {
	case !slices.Contains([]string{"add", "remove", "replace"}, op.Op) || !strings.HasPrefix(op.Path, "/"):
		return op, errors.New("is not an add, remove or replace at a JSON pointer")
	case slices.Contains([]string{"/kind", "/metadata/name", "/metadata/namespace", "/metadata/generateName"}, op.Path):
		return op, errors.New("changes the identity, so KubeFed does not propagate it")
	case op.Op == "remove" || old.Value == nil:
		op.Op = "remove"
		return op, nil
	case op.Op == "replace" && notIndex != nil:
		op.Op = "add" // KubeFed's replace also sets a key that is missing, and Hanse's fails on one
	}
	if !f.isSecret() {
		old.Value = literal(old.Value)
	} else if strings.HasPrefix(op.Path, "/data") || strings.HasPrefix(op.Path, "/stringData") {
		if !f.Credentials {
			return op, errors.New("may hold a Secret's value; pass --credentials to have it in the parent")
		}
		f.notef(f.object, "has its override of %s in the parent, where whoever may read parents can read it", op.Path)
	}
	raw, err := json.Marshal(old.Value)
	op.Value = &apiextensionsv1.JSON{Raw: raw}
	return op, err
}
