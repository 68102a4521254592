package federation

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// simulatedLock is a host that takes one write of the lease, and then no other. A read then takes the time of read.
type simulatedLock struct {
	resourcelock.LeaseLock
	read    time.Duration
	written time.Time
}

func (l *simulatedLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	return &resourcelock.LeaderElectionRecord{}, nil, l.answer(ctx, l.read)
}

func (l *simulatedLock) Update(ctx context.Context, _ resourcelock.LeaderElectionRecord) error {
	err := l.answer(ctx, time.Hour)
	if err == nil {
		l.written = time.Now()
	}
	return err
}

func (l *simulatedLock) answer(ctx context.Context, after time.Duration) error {
	if l.written.IsZero() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, renewDeadline/2) // as in the client that controller-runtime makes for the lease
	defer cancel()
	select {
	case <-ctx.Done():
	case <-time.After(after):
	}
	return ctx.Err()
}

func TestALeaderWhoseHostHangsStopsWithinItsLease(t *testing.T) {
	for name, read := range map[string]time.Duration{"reads hang too": time.Hour, "reads are slow": renewDeadline/2 - time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				lock := &simulatedLock{read: read, LeaseLock: resourcelock.LeaseLock{LockConfig: resourcelock.ResourceLockConfig{Identity: "leader"}}}
				var led time.Duration
				leaderelection.RunOrDie(t.Context(), leaderelection.LeaderElectionConfig{
					Lock: lock, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: renewEvery, ReleaseOnCancel: true,
					Callbacks: leaderelection.LeaderCallbacks{
						OnStartedLeading: func(context.Context) {},
						OnStoppedLeading: func() { led = time.Since(lock.written) },
					},
				})
				// In steady work the next renewal begins a pause after the last, and not at once as here.
				if led < renewDeadline || renewEvery+led >= leaseDuration {
					t.Errorf("it led for %s after its last write, with a lease of %s", renewEvery+led, leaseDuration)
				}
			})
		})
	}
}
