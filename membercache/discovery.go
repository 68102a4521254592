package membercache

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	// missLifetime is how long a miss or a failure answers for everybody who asks.
	missLifetime     = time.Second
	discoveryTimeout = 15 * time.Second
)

// ErrNotServed means that the member has said that it has no such kind in this version. A failure to ask is never ErrNotServed.
var ErrNotServed = errors.New("not served")

// Resource is how a member serves a kind.
type Resource struct {
	schema.GroupVersionResource
	Namespaced, HasStatus, HasScale bool
}

// discovery asks about one group and version at a time, so that a broken aggregated API affects only its own kinds.
type discovery struct {
	mu     sync.Mutex
	groups map[schema.GroupVersion]*groupVersion
}

type groupVersion struct {
	asking chan struct{} // held by the one caller that asks for all

	// Guarded by discovery.mu.
	kinds    map[string]Resource
	err      error
	answered time.Time
}

// Resolve says how the member serves a kind. Hits are remembered, and a miss is asked about again after a second.
func (c *Connection) Resolve(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	group := c.discovery.group(kind.GroupVersion())
	if resource, known, err := c.discovery.lookUp(group, kind); known {
		return resource, err
	}
	select {
	case group.asking <- struct{}{}:
		defer func() { <-group.asking }()
	case <-ctx.Done():
		return Resource{}, context.Cause(ctx)
	}
	for {
		if resource, known, err := c.discovery.lookUp(group, kind); known {
			return resource, err
		}
		kinds, err := c.discover(ctx, kind.GroupVersion())
		if ctx.Err() != nil {
			return Resource{}, context.Cause(ctx)
		}
		c.discovery.mu.Lock()
		if group.err, group.answered = err, time.Now(); err == nil {
			group.kinds = kinds
		}
		c.discovery.mu.Unlock()
	}
}

// KindOf says which kind a resource of the member holds. It remembers and fails as [Connection.Resolve] does.
func (c *Connection) KindOf(ctx context.Context, resource schema.GroupVersionResource) (schema.GroupVersionKind, error) {
	if kind, known := c.discovery.kindOf(resource); known {
		return kind, nil
	}
	// No kind has the empty name, so this asks the member unless it has just answered.
	if _, err := c.Resolve(ctx, resource.GroupVersion().WithKind("")); !errors.Is(err, ErrNotServed) && err != nil {
		return schema.GroupVersionKind{}, err
	}
	if kind, known := c.discovery.kindOf(resource); known {
		return kind, nil
	}
	return schema.GroupVersionKind{}, fmt.Errorf("%s in %s is %w", resource.Resource, resource.GroupVersion(), ErrNotServed)
}

func (d *discovery) kindOf(resource schema.GroupVersionResource) (_ schema.GroupVersionKind, known bool) {
	group := d.group(resource.GroupVersion())
	d.mu.Lock()
	defer d.mu.Unlock()
	for kind, served := range group.kinds {
		if served.Resource == resource.Resource {
			return resource.GroupVersion().WithKind(kind), true
		}
	}
	return schema.GroupVersionKind{}, false
}

func (d *discovery) group(gv schema.GroupVersion) *groupVersion {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.groups == nil {
		d.groups = map[schema.GroupVersion]*groupVersion{}
	}
	if d.groups[gv] == nil {
		d.groups[gv] = &groupVersion{asking: make(chan struct{}, 1)}
	}
	return d.groups[gv]
}

func (d *discovery) lookUp(group *groupVersion, kind schema.GroupVersionKind) (_ Resource, known bool, _ error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	resource, served := group.kinds[kind.Kind]
	switch {
	case served:
		return resource, true, nil
	case time.Since(group.answered) > missLifetime:
		return Resource{}, false, nil
	case group.err != nil:
		return Resource{}, true, fmt.Errorf("discovering %s: %w", kind.GroupVersion(), group.err)
	default:
		return Resource{}, true, fmt.Errorf("%s is %w", KindName(kind), ErrNotServed)
	}
}

// forget makes the next Resolve of the kind ask the member. An answer that is on its way may be out of date already, so it goes to an
// entry that nobody will find.
func (d *discovery) forget(kind schema.GroupVersionKind) {
	d.mu.Lock()
	defer d.mu.Unlock()
	old := d.groups[kind.GroupVersion()]
	if old == nil {
		return
	}
	fresh := &groupVersion{asking: make(chan struct{}, 1), kinds: map[string]Resource{}}
	for name, resource := range old.kinds {
		if name != kind.Kind {
			fresh.kinds[name] = resource
		}
	}
	d.groups[kind.GroupVersion()] = fresh
}

func (c *Connection) discover(ctx context.Context, gv schema.GroupVersion) (map[string]Resource, error) {
	// The names come from users' manifests and go into a path.
	if len(validation.IsDNS1123Label(gv.Version)) > 0 || gv.Group != "" && len(validation.IsDNS1123Subdomain(gv.Group)) > 0 {
		return nil, nil
	}
	root := "/apis"
	if gv.Group == "" {
		root = "/api"
	}
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	var list metav1.APIResourceList
	switch err := getJSON(ctx, c.reader.Get().AbsPath(root, gv.Group, gv.Version), &list); {
	case statusCode(err) == http.StatusNotFound:
		return nil, nil
	case err != nil:
		return nil, err
	case list.GroupVersion != gv.String():
		return nil, errNotKubernetes
	}

	names := map[string]bool{}
	for _, r := range list.APIResources {
		names[r.Name] = true
	}
	kinds := map[string]Resource{}
	for _, r := range list.APIResources {
		if _, seen := kinds[r.Kind]; !seen && !strings.Contains(r.Name, "/") {
			kinds[r.Kind] = Resource{
				GroupVersionResource: gv.WithResource(r.Name),
				Namespaced:           r.Namespaced,
				HasStatus:            names[r.Name+"/status"],
				HasScale:             names[r.Name+"/scale"],
			}
		}
	}
	return kinds, nil
}
