package membercache

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Reason says why a member is or is not connected. Callers may add their own, through [Config.Err] and [Options.Admit].
type Reason string

// The reasons that this package gives, beside [Forbidden].
const (
	// Connecting means that there is no verdict yet on the current configuration.
	Connecting Reason = "Connecting"
	// Connected means that [Member.Connection] has one to give.
	Connected Reason = "Connected"
	// InvalidKubeconfig means that no client can be built from the configuration.
	InvalidKubeconfig Reason = "InvalidKubeconfig"
	// UnsafeKubeconfig means that the kubeconfig would read a local file, or run a program that is not allowed.
	UnsafeKubeconfig Reason = "UnsafeKubeconfig"
	// Unauthorized means that the server rejects the credentials, or that their plugin fails.
	Unauthorized Reason = "Unauthorized"
	// Unreachable means that the server does not answer, or not as a healthy Kubernetes API server does.
	Unreachable Reason = "Unreachable"
)

// Forbidden is both a [Reason] and a [State]: the credentials may not identify the cluster, or may not list or watch a kind.
const Forbidden = "Forbidden"

// Error is why a member has no connection.
type Error struct {
	Reason  Reason
	Message string
}

// Error returns the message.
func (e *Error) Error() string { return e.Message }

func errorf(reason Reason, format string, args ...any) *Error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// asError gives err the fallback reason, unless it has one.
func asError(err error, fallback Reason) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{Reason: fallback, Message: err.Error()}
}

// State says whether a cache can be trusted.
type State string

// The states of a cache, beside [Forbidden]. It leaves each bad one by itself, once the cause is gone.
const (
	// Syncing means that the cache is within its deadline, or that the member is not connected.
	Syncing State = "Syncing"
	// Synced means that the cache has a consistent list and a watch that follows it.
	Synced State = "Synced"
	// TimedOut means that the cache has missed its deadline.
	TimedOut State = "TimedOut"
	// NotServed means that the member has said that it has no such kind in this version.
	NotServed State = "NotServed"
)

// Status describes a member at one moment.
type Status struct {
	Reason Reason
	// Message gives the cause. It is empty when Connected.
	Message string
	// Since is when Reason last changed.
	Since time.Time
	// Version is the server's, as of the last admitted connection.
	Version string
	// Caches has one row for each kind that is needed, sorted. Of several sets that need one kind, it shows the worst.
	Caches []CacheStatus
}

// CacheStatus describes a cache at one moment.
type CacheStatus struct {
	Kind  schema.GroupVersionKind
	State State
	// Message gives the cause. It is empty when Synced, and while Syncing as long as nothing has gone wrong.
	Message string
	// Resource is how the member served the kind at the last list.
	Resource Resource
	// Epoch is 0 until the first list, and grows with each. Resource versions from different epochs cannot be compared.
	Epoch uint64
}

func compareKinds(a, b schema.GroupVersionKind) int {
	return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Version, b.Version))
}

func severity(s State) int {
	switch s {
	case Synced:
		return 0
	case Syncing:
		return 1
	default:
		return 2
	}
}

// KindName is how messages spell a kind: "ConfigMap.v1", "Deployment.apps/v1".
func KindName(kind schema.GroupVersionKind) string {
	return kind.Kind + "." + kind.GroupVersion().String()
}

// statusCode returns the HTTP status that err carries, or 0.
func statusCode(err error) int {
	if status := apierrors.APIStatus(nil); errors.As(err, &status) {
		return int(status.Status().Code)
	}
	return 0
}

// cause words a failed request. The errors' own texts will not do: they hold ephemeral ports, the time of day, and whatever a server
// chose to echo.
func cause(err error) string {
	if own, ok := errors.AsType[*Error](err); ok {
		return own.Message
	}
	if code := statusCode(err); code != 0 {
		return strings.TrimSpace(fmt.Sprintf("the server answered %d %s", code, http.StatusText(code)))
	}
	switch {
	case is[*net.DNSError](err):
		return "the host name cannot be resolved"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "the connection was refused"
	case errors.Is(err, syscall.EHOSTUNREACH), errors.Is(err, syscall.ENETUNREACH):
		return "there is no route to the server"
	case is[x509.UnknownAuthorityError](err):
		return "the server's certificate is not signed by the kubeconfig's certificate authority"
	case is[x509.HostnameError](err):
		return "the server's certificate is for another name: correct server or set tls-server-name"
	case is[*tls.CertificateVerificationError](err):
		return "the server's certificate has expired or is not valid"
	case is[tls.RecordHeaderError](err), errors.Is(err, http.ErrSchemeMismatch):
		return "the server does not speak TLS"
	case certificateRejected(err):
		return "the server rejected the client certificate"
	case pluginFailed(err):
		return "the credential plugin failed or is not installed"
	case timedOut(err):
		return "the server did not answer in time"
	default:
		return "the connection failed before a whole answer came"
	}
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func timedOut(err error) bool {
	if e, ok := errors.AsType[net.Error](err); ok && e.Timeout() {
		return true
	}
	return errors.Is(err, context.DeadlineExceeded)
}

// Neither crypto/tls nor client-go has a type for the next two.

func certificateRejected(err error) bool {
	_, alert, found := strings.Cut(err.Error(), "remote error: tls: ")
	return found && strings.Contains(alert, "certificate")
}

func pluginFailed(err error) bool { return strings.Contains(err.Error(), "getting credentials: ") }
