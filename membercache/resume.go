package membercache

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// An API server drops a watch that falls behind in a burst, and a new list would then cost the most just when there is least to spare.
// Such a watch ends without an error, and within amidEvents of its last event.
const amidEvents = time.Second

// fellBehind reports whether a watch may have ended for falling behind.
func (w *openWatch) fellBehind(err error) bool {
	return errors.Is(err, errWatchCut) && time.Since(w.lastEvent) < amidEvents
}

// mayResume rules out the other causes of such an end: another cluster at the address, a changed CRD, and a restart, which may be
// from a backup. A restart breaks the socket. Where a proxy hides that, it takes longer than slowRenewal, or versions go back.
func (s *session[T]) mayResume(ctx context.Context, w *openWatch, r Resource, version string) bool {
	ctx, cancel := context.WithTimeout(ctx, slowRenewal)
	defer cancel()
	s.conn.doubt()
	s.conn.discovery.forget(s.cache.kind)
	if s.conn.confirm(ctx) != nil || s.conn.dials.Load() != w.dials {
		return false
	}
	if now, err := s.conn.Resolve(ctx, s.cache.kind); err != nil || now != r {
		return false
	}
	// With a label selector the server would search until it had filled the page.
	options := metav1.ListOptions{FieldSelector: s.cache.set.view.FieldSelector, Limit: 1}
	page, err := s.conn.metadata.Resource(r.GroupVersionResource).Namespace(s.namespace(r)).List(ctx, options)
	if err != nil {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(page.ResourceVersion, version)
	return err == nil && order >= 0
}
