//go:build scale

package e2e

import "testing"

func TestScaleReplicasOfManyParents(t *testing.T) { replicasOfManyParents(t, 300, 20) }
