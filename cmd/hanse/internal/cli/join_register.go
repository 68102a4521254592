package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/cmd/hanse/internal/account"
	"hanse.dev/hanse/cmd/hanse/internal/cluster"
)

func (j *joining) register(ctx context.Context, a *account.Account, address *clientcmdapi.Cluster, token string) error {
	role, err := a.Grant(ctx, j.role)
	if err == nil {
		err = a.AskForToken(ctx, token)
	}
	if err != nil {
		return fmt.Errorf("in %s: %w", j.name, err)
	}
	j.progress.Sayf("The ServiceAccount %s/%s has the ClusterRole %s in %s", account.Namespace, j.account, role, j.name)
	err = poll(ctx, j.timeout, func() (bool, error) {
		if token, err = a.Token(ctx); token == "" && err == nil {
			j.progress.Sayf("Waiting for %s to issue its token", j.name)
		}
		return token != "", err
	})
	if errors.Is(err, errTimeout) {
		return fmt.Errorf("%s issued no token in %s; check that its kube-controller-manager runs, with the serviceaccount-token controller",
			j.name, j.timeout)
	} else if err != nil {
		return fmt.Errorf("in %s: %w", j.name, err)
	}
	if err := j.tryToken(ctx, token, role); err != nil {
		return err
	}
	kubeconfig, err := cluster.TokenKubeconfig(j.name, address, token)
	if err != nil {
		return err
	}
	// From here an interrupt would leave it unknown which token the host has.
	if err := j.store(context.WithoutCancel(ctx), kubeconfig); err != nil {
		return fmt.Errorf("on the host: %w", err)
	}
	return nil
}

// tryToken makes the controller's first request. A new token or binding takes a moment to reach every API server.
func (j *joining) tryToken(ctx context.Context, token, role string) error {
	config := rest.AnonymousClientConfig(j.member.Config)
	config.BearerToken = token
	var refusal error
	err := poll(ctx, min(cmp.Or(j.timeout, statusPatience), statusPatience), func() (bool, error) {
		var c *cluster.Cluster
		if c, refusal = cluster.Connect(ctx, j.name, config); refusal == nil {
			_, refusal = c.ID(ctx)
		}
		if apierrors.IsForbidden(refusal) || apierrors.IsUnauthorized(refusal) {
			j.progress.Sayf("Waiting for %s to accept the token", j.name)
			return false, nil
		}
		return true, refusal
	})
	switch {
	case !errors.Is(err, errTimeout):
		return err
	case apierrors.IsForbidden(refusal):
		return account.TooSmall(role)
	}
	return fmt.Errorf("%s refuses its own token; if the kubeconfig leads through a gateway, use one for the API server itself", j.name)
}

// store writes the Secret before a new member, so that the controller never finds it missing, and after the labels of an old
// one, so that no failure follows the change of token.
func (j *joining) store(ctx context.Context, kubeconfig []byte) error {
	if j.object != nil && len(j.labels) > 0 {
		if err := j.host.merge(ctx, j.object, fields{"metadata": fields{"labels": j.labels}}); err != nil {
			return err
		}
	}
	secret, data := j.secret, map[string][]byte{kubeconfigKey: kubeconfig}
	var err error
	if secret == nil {
		secret = &corev1.Secret{Data: data, ObjectMeta: metav1.ObjectMeta{
			Namespace: j.host.hanseNamespace, Name: j.name, Annotations: map[string]string{account.Mark: j.account},
		}}
		if err = j.host.Create(ctx, secret, fieldOwner); apierrors.IsNotFound(err) {
			return fmt.Errorf("%w; run hanse install, or name the controller's namespace with --hanse-namespace", err)
		}
	} else if string(secret.Data[kubeconfigKey]) != string(kubeconfig) {
		err = j.host.merge(ctx, secret, fields{"data": data})
	}
	if err != nil || j.object != nil {
		return err
	}
	err = j.host.Create(ctx, &v1alpha1.MemberCluster{
		ObjectMeta: metav1.ObjectMeta{Name: j.name, Labels: j.labels},
		Spec: v1alpha1.MemberClusterSpec{
			SecretRef: v1alpha1.SecretReference{Name: secret.Name, Namespace: secret.Namespace, Key: kubeconfigKey}, ClusterID: j.clusterID,
		},
	}, fieldOwner)
	if err != nil {
		return errors.Join(err, j.host.Delete(ctx, secret, client.Preconditions{UID: &secret.UID}))
	}
	return nil
}

func (j *joining) awaitReady(ctx context.Context) error {
	var ready *metav1.Condition
	start := time.Now()
	err := poll(ctx, j.timeout, func() (bool, error) {
		m, err := j.host.member(ctx, j.name)
		if err != nil {
			return false, err
		}
		if ready = meta.FindStatusCondition(m.Status.Conditions, v1alpha1.ConditionReady); ready == nil {
			j.progress.Sayf("Waiting for the controller to connect")
			return time.Since(start) > statusPatience, nil
		}
		if ready.Status != metav1.ConditionTrue {
			j.progress.Sayf("Waiting for the controller to connect: %s: %s", ready.Reason, ready.Message)
		}
		return ready.Status == metav1.ConditionTrue, nil
	})
	switch {
	case err != nil && !errors.Is(err, errTimeout):
		return err
	case ready == nil:
		j.progress.Sayf("Warning: no controller has reported on %s yet; check that one is running, then see hanse status", j.name)
	case err != nil:
		return fmt.Errorf("%s is registered, but the controller cannot connect: %s: %s; run join again with another --server, or hanse unjoin %[1]s",
			j.name, ready.Reason, ready.Message)
	}
	return nil
}
