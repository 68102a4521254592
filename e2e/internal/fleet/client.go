package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Kubeconfig writes a connection as a self-contained kubeconfig whose cluster, user and context have the given name.
func Kubeconfig(name string, config *rest.Config) ([]byte, error) {
	return clientcmd.Write(clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server: config.Host, CertificateAuthorityData: config.CAData, TLSServerName: config.ServerName,
		}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {
			Token: config.BearerToken, ClientCertificateData: config.CertData, ClientKeyData: config.KeyData,
			Impersonate: config.Impersonate.UserName, ImpersonateGroups: config.Impersonate.Groups,
		}},
	})
}

// KubeconfigFile stores a Kubeconfig in a new file of the fleet, and returns its path.
func (f *Fleet) KubeconfigFile(name string, config *rest.Config) (string, error) {
	data, err := Kubeconfig(name, config)
	if err != nil {
		return "", err
	}
	return f.WriteFile(name+"-*.kubeconfig", data)
}

// Decode reads the objects in YAML or JSON text.
func Decode(text string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		var object *unstructured.Unstructured
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if object != nil {
			objects = append(objects, object)
		}
	}
}

// Client reaches objects of any kind by the names that kubectl takes.
type Client struct {
	dynamic dynamic.Interface
	mapper  meta.ResettableRESTMapper
}

// NewClient makes a client. It sends no request yet.
func NewClient(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.WarningHandler = rest.NoWarnings{}
	served, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	cached := memory.NewMemCacheClient(served)
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(cached), cached, nil)
	client, err := dynamic.NewForConfig(config)
	return &Client{dynamic: client, mapper: mapper.(meta.ResettableRESTMapper)}, err
}

// Resource finds a kind by a name such as cm, deployment or widgets.example.com. A cluster-scoped kind ignores namespace.
func (c *Client) Resource(kind, namespace string) (dynamic.ResourceInterface, error) {
	return c.resource(namespace, func() (*meta.RESTMapping, error) {
		gvk, err := c.mapper.KindFor(schema.ParseGroupResource(strings.ToLower(kind)).WithVersion(""))
		if err != nil {
			return nil, err
		}
		return c.mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
	})
}

func (c *Client) resource(namespace string, find func() (*meta.RESTMapping, error)) (dynamic.ResourceInterface, error) {
	mapping, err := find()
	if meta.IsNoMatchError(err) {
		c.mapper.Reset()
		mapping, err = find()
	}
	if err != nil {
		return nil, err
	}
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		namespace = ""
	}
	return c.dynamic.Resource(mapping.Resource).Namespace(namespace), nil
}

// Apply forces a server-side apply and refuses unknown fields. An object that needs a namespace and names none goes into namespace.
func (c *Client) Apply(
	ctx context.Context, manager, namespace string, object *unstructured.Unstructured,
) (*unstructured.Unstructured, error) {
	if object.GetNamespace() != "" {
		namespace = object.GetNamespace()
	}
	gvk := object.GroupVersionKind()
	resource, err := c.resource(namespace, func() (*meta.RESTMapping, error) { return c.mapper.RESTMapping(gvk.GroupKind(), gvk.Version) })
	if err == nil {
		var applied *unstructured.Unstructured
		if applied, err = resource.Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: manager, Force: true}); err == nil {
			return applied, nil
		}
	}
	return nil, fmt.Errorf("applying %s %s: %w", gvk.Kind, object.GetName(), err)
}
