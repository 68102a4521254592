package nodes

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"hanse.dev/hanse/federation/internal/placement"
)

// Of returns what placement sees of a node.
func Of(o *unstructured.Unstructured) *placement.Node { return reduce(o, nil) }
