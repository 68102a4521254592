package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/membercache"
)

// defaultKeys are where the tools that make kubeconfig Secrets put them.
var defaultKeys = []string{"kubeconfig", "value", "value.yaml", "config", "Config"}

// SecretName says which Secret holds a member's credentials. The namespace is the controller's.
func SecretName(c *v1alpha1.MemberCluster, namespace string) types.NamespacedName {
	return types.NamespacedName{Namespace: cmp.Or(c.Spec.SecretRef.Namespace, namespace), Name: c.Spec.SecretRef.Name}
}

// RESTConfig builds a member's client config from its Secret, which holds a kubeconfig or is a cluster Secret of Argo CD. The error is a
// [*membercache.Error] that names the Secret and quotes none of its content.
func RESTConfig(c *v1alpha1.MemberCluster, secret *corev1.Secret, allowedExecPlugins []string) (*rest.Config, error) {
	kubeconfig, err := kubeconfigIn(secret, c.Spec.SecretRef.Key)
	var config *rest.Config
	if err == nil {
		options := membercache.KubeconfigOptions{Context: c.Spec.SecretRef.Context, AllowedExecPlugins: allowedExecPlugins}
		config, err = membercache.ParseKubeconfig(kubeconfig, options)
	}
	if err != nil {
		fault := &membercache.Error{Reason: membercache.InvalidKubeconfig}
		if known, ok := errors.AsType[*membercache.Error](err); ok {
			fault.Reason = known.Reason
		}
		fault.Message = fmt.Sprintf("Secret %s: %v", client.ObjectKeyFromObject(secret), err)
		return nil, fault
	}
	return config, nil
}

func kubeconfigIn(secret *corev1.Secret, key string) ([]byte, error) {
	if IsArgoCD(secret) && (key == "" || key == "config") {
		return argoKubeconfig(secret)
	}
	keys := defaultKeys
	if key != "" {
		keys = []string{key}
	}
	for _, key := range keys {
		if data, ok := secret.Data[key]; ok {
			return data, nil
		}
	}
	return nil, fmt.Errorf("no key is named %s: add it, or set spec.secretRef.key", strings.Join(keys, " or "))
}

// credentials is the outcome of reading a member's Secret, which is read again only when what it was read for has changed.
type credentials struct {
	readFor   secretVersion
	secretUID types.UID
	config    *rest.Config
	err       error
}

type secretVersion struct {
	ref             v1alpha1.SecretReference
	uid             types.UID
	resourceVersion string
}

// configure hands the member its spec and credentials. If the host fails to answer, the member goes on with those that it has.
func (r *Registry) configure(ctx context.Context, m *Member, c *v1alpha1.MemberCluster) error {
	err := r.readSecret(ctx, m, c)
	config := membercache.Config{
		REST:         m.credentials.config,
		Err:          m.credentials.err,
		SyncTimeout:  r.options.CacheSyncTimeout,
		WatchTimeout: r.options.WatchTimeout,
	}
	if c.Spec.CacheSyncTimeout != nil {
		config.SyncTimeout = c.Spec.CacheSyncTimeout.Duration.Duration
	}
	if c.Spec.WatchTimeout != nil {
		config.WatchTimeout = c.Spec.WatchTimeout.Duration.Duration
	}
	if c.Spec.QPS != nil {
		config.QPS = float32(*c.Spec.QPS)
	}
	r.identities.configure(m, config, expectation{
		pinned:        c.Spec.ClusterID,
		secretUID:     m.credentials.secretUID,
		followsSecret: c.Annotations[v1alpha1.AnnotationRegisteredBy] == SecretName(c, r.options.Namespace).String(),
	})
	return err
}

func (r *Registry) readSecret(ctx context.Context, m *Member, c *v1alpha1.MemberCluster) error {
	name := SecretName(c, r.options.Namespace)
	cached := &metav1.PartialObjectMetadata{}
	cached.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Secret"))
	if err := r.client.Get(ctx, name, cached); client.IgnoreNotFound(err) != nil {
		return err
	}
	version := secretVersion{c.Spec.SecretRef, cached.UID, cached.ResourceVersion}
	if version == m.credentials.readFor {
		return nil
	}

	// Even a Secret that the informer lacks is asked for: one that was made together with its member may not have arrived yet.
	secret := &corev1.Secret{}
	switch err := r.live.Get(ctx, name, secret); {
	case apierrors.IsNotFound(err):
		m.credentials = credentials{readFor: version, err: secretNotFound("Secret %s does not exist: create it, or correct spec.secretRef", name)}
	case err != nil:
		if m.credentials.config == nil && apierrors.IsForbidden(err) {
			m.credentials = credentials{err: secretNotFound("the controller may not get Secret %s: grant it that right on the host", name)}
		}
		return fmt.Errorf("reading Secret %s: %w", name, err)
	default:
		config, err := RESTConfig(c, secret, r.options.AllowedExecPlugins)
		if err == nil {
			m.metrics.calls(config)
		}
		version.uid, version.resourceVersion = secret.UID, secret.ResourceVersion
		m.credentials = credentials{readFor: version, secretUID: secret.UID, config: config, err: err}
	}
	return nil
}

func secretNotFound(format string, name types.NamespacedName) error {
	return &membercache.Error{Reason: v1alpha1.ReasonSecretNotFound, Message: fmt.Sprintf(format, name)}
}
