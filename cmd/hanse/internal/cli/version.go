package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"hanse.dev/hanse/cmd/hanse/internal/output"
)

func versionCommand(version string) *cobra.Command {
	var format output.Format
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if format != "" {
				platform := runtime.GOOS + "/" + runtime.GOARCH
				return format.Print(cmd.OutOrStdout(), fields{"version": versionOf(version), "go": runtime.Version(), "platform": platform})
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "hanse %s (%s, %s/%s)\n", versionOf(version), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
	formatFlag(cmd, &format)
	return cmd
}

// versionOf falls back on what `go install` recorded.
func versionOf(linked string) string {
	if info, ok := debug.ReadBuildInfo(); linked == "" && ok {
		return info.Main.Version
	}
	return linked
}
