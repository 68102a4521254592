package webhook

import (
	"bytes"
	"io"
	"testing"
	"testing/synctest"

	"hanse.dev/hanse/api/v1alpha1"
)

func TestStalledRepliesHoldUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, large := New(v1alpha1.Hook{}, nil), make([]byte, largeReplyBytes+1)
		silent, end := io.Pipe()
		defer end.Close()
		for range largeRepliesAtOnce {
			go func() { _, _ = c.read(t.Context(), io.MultiReader(bytes.NewReader(large), silent)) }()
		}
		synctest.Wait()
		if body, err := c.read(t.Context(), bytes.NewReader(large)); err != nil || len(body) != len(large) {
			t.Errorf("read %d bytes of %d: %v", len(body), len(large), err)
		}
	})
}
