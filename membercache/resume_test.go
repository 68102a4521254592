package membercache

import (
	"fmt"
	"testing"
)

// The simulated server's lists are at version 7.
func TestWhichEndedWatchesResumeSimulated(t *testing.T) {
	event := func(sort, version string) string {
		return fmt.Sprintf(`{"type": %q, "object": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "resourceVersion": %q}}}`, sort, version)
	}
	for name, c := range map[string]struct {
		lastWords, cluster string
		resumes            bool
	}{
		"amid events":             {event("ADDED", "7"), "first", true},
		"with its socket":         {event("ADDED", "7") + andCrash, "first", false},
		"in silence":              {"", "first", false},
		"after a bookmark":        {event("BOOKMARK", "7"), "first", false},
		"versions have gone back": {event("ADDED", "8"), "first", false},
		"another cluster answers": {event("ADDED", "7"), "second", false},
		"with an error":           {event("ADDED", "7") + `{"type": "ERROR", "object": {"apiVersion": "v1", "kind": "Status", "code": 410}}`, "first", false},
		"with what is no event":   {event("ADDED", "7") + `{"type": "ADDED", "object": {}}`, "first", false},
	} {
		t.Run(name, func(t *testing.T) {
			s := simulate(t, Options{})
			s.set.Need(configMap, Whole)
			s.await(t, Synced)
			epoch := s.set.Cache(configMap).Status().Epoch
			s.clusterID.Store(c.cluster)
			s.lastWords <- c.lastWords
			eventually(t, "the next watch", func() bool { return s.watches.Load() > 1 })
			s.lastWords <- event("ADDED", "7")
			eventually(t, "the watch after that", func() bool { return s.watches.Load() > 2 })
			if resumed := s.set.Cache(configMap).Status().Epoch == epoch; resumed != c.resumes {
				t.Errorf("resumed: %t", resumed)
			}
		})
	}
}
