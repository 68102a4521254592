package render

import (
	"errors"
	"fmt"
)

// ErrLimit matches, by errors.Is, every error that says that a limit is exceeded.
var ErrLimit = errors.New("limit exceeded")

// The limits, as docs/limits.md states them.
const (
	maxManifests = 10_000
	maxChildren  = 50_000
	maxDepth     = 200
	// maxKinds bounds the caches, and the rows of status.caches, that one parent can take in a member.
	maxKinds = 200
	// maxChildBytes is the largest request that an API server takes.
	maxChildBytes  = 3 << 20
	maxMemberBytes = 64 << 20
	maxPatchBytes  = 64 << 20
	maxComparisons = 10_000_000
	maxParentBytes = 512 << 20
)

type limitError struct {
	what        string
	size, limit int
}

func (e *limitError) Error() string { return fmt.Sprintf(e.what+"; the limit is %d", e.size, e.limit) }

func (e *limitError) Is(target error) bool { return target == ErrLimit }

// within returns an error if size is over limit. what has one %d, for the size.
func within(what string, size, limit int) error {
	if size > limit {
		return &limitError{what, size, limit}
	}
	return nil
}

// measure returns about the size of value as JSON, and checks its nesting.
func measure(value any) (int, error) {
	size, depth := extent(value)
	return size, within("it is nested %d levels deep", depth, maxDepth)
}

func extent(value any) (size, depth int) {
	switch value := value.(type) {
	case string:
		return len(value) + len(`""`), 0
	case map[string]any:
		for key, item := range value {
			s, d := extent(item)
			size, depth = size+len(key)+len(`"":,`)+s, max(depth, d)
		}
	case []any:
		for _, item := range value {
			s, d := extent(item)
			size, depth = size+s+len(`,`), max(depth, d)
		}
	default:
		return 1, 0
	}
	return size + 1, depth + 1
}
