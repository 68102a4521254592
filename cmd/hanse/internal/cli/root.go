// Package cli holds the commands of hanse, one to a file: their flags, their output and their wiring.
package cli

import (
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
)

// New returns the root command.
func New(version string) *cobra.Command {
	root := &cobra.Command{
		Use:           "hanse",
		Short:         "Keep objects right in a fleet of Kubernetes clusters",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	host := genericclioptions.NewConfigFlags(true)
	host.AddFlags(root.PersistentFlags())
	root.AddCommand(controllerCommand(host, version), installCommand(host), versionCommand(version))
	return root
}
