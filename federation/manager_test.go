package federation

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// simulatedLock is a host that takes one write of the lease, and then answers nothing.
type simulatedLock struct {
	resourcelock.LeaseLock
	written time.Time
}

func (l *simulatedLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	return &resourcelock.LeaderElectionRecord{}, nil, l.answer(ctx)
}

func (l *simulatedLock) Update(ctx context.Context, _ resourcelock.LeaderElectionRecord) error {
	err := l.answer(ctx)
	if err == nil {
		l.written = time.Now()
	}
	return err
}

func (l *simulatedLock) answer(ctx context.Context) error {
	if l.written.IsZero() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, renewDeadline/2) // as in the client that controller-runtime makes for the lease
	defer cancel()
	<-ctx.Done()
	return ctx.Err()
}

func TestALeaderWhoseHostHangsStopsWithinItsLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lock := &simulatedLock{LeaseLock: resourcelock.LeaseLock{LockConfig: resourcelock.ResourceLockConfig{Identity: "leader"}}}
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
}
