package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/config"
)

func installCommand(host *genericclioptions.ConfigFlags) *cobra.Command {
	var crdsOnly bool
	cmd := &cobra.Command{
		Use:     "install --crds-only",
		Short:   "Install Hanse's CRDs and namespace on the host",
		Example: "  hanse install --crds-only",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !crdsOnly {
				return errors.New("pass --crds-only, and run hanse controller yourself")
			}
			objects, err := config.Base(cmp.Or(*host.Namespace, v1alpha1.DefaultNamespace))
			if err != nil {
				return err
			}
			restConfig, err := host.ToRESTConfig()
			if err != nil {
				return err
			}
			restConfig.Timeout, restConfig.QPS = time.Minute, -1
			c, err := client.New(restConfig, client.Options{})
			if err != nil {
				return err
			}
			for _, o := range objects {
				if err := c.Apply(cmd.Context(), client.ApplyConfigurationFromUnstructured(o), client.FieldOwner("hanse-install"), client.ForceOwnership); err != nil {
					return fmt.Errorf("applying %s %s: %w", o.GetKind(), o.GetName(), err)
				}
				cmd.Printf("%s %s applied\n", o.GetKind(), o.GetName())
			}
			for _, o := range objects {
				if err := waitEstablished(cmd.Context(), c, o); err != nil {
					return fmt.Errorf("waiting for %s to be established: %w", o.GetName(), err)
				}
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&crdsOnly, "crds-only", false, "Install all but the Deployment and its RBAC, for a controller run by hand")
	return cmd
}

func waitEstablished(ctx context.Context, c client.Client, o *unstructured.Unstructured) error {
	if o.GetKind() != "CustomResourceDefinition" {
		return nil
	}
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		err := c.Get(ctx, client.ObjectKeyFromObject(o), o)
		conditions, _, _ := unstructured.NestedSlice(o.Object, "status", "conditions")
		for _, item := range conditions {
			if c, _ := item.(map[string]any); c["type"] == string(apiextensionsv1.Established) && c["status"] == "True" {
				return true, nil
			}
		}
		return false, err
	})
}
