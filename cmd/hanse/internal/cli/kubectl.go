package cli

import (
	"os"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"
)

// kubectlFlags are kubectl's connection flags. They come from client-go, because cli-runtime links kustomize and its Go plugins,
// which turn off the linker's removal of dead code and so cost the controller a third of its memory.
type kubectlFlags struct {
	KubeConfig, Context, Namespace, Timeout *string

	rules     *clientcmd.ClientConfigLoadingRules
	overrides *clientcmd.ConfigOverrides
}

func addKubectlFlags(flags *pflag.FlagSet) *kubectlFlags {
	rules, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	flags.StringVar(&rules.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "", "")
	clientcmd.BindOverrideFlags(overrides, flags, names)
	return &kubectlFlags{
		KubeConfig: &rules.ExplicitPath, Context: &overrides.CurrentContext, Namespace: &overrides.Context.Namespace, Timeout: &overrides.Timeout,
		rules: rules, overrides: overrides,
	}
}

// ToRawKubeConfigLoader returns the kubeconfig with the flags laid over it.
func (f *kubectlFlags) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	return clientcmd.NewInteractiveDeferredLoadingClientConfig(f.rules, f.overrides, os.Stdin)
}
