// Package e2e tests Hanse against real API servers. docs/development.md says how to write a test.
package e2e

import (
	"os"
	"testing"

	"hanse.dev/hanse/e2e/internal/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
