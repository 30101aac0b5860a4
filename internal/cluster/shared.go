package cluster

import (
	"sync"
	"time"
)

// sharedResultTTL bounds how long after it was loaded a result is reused.
const sharedResultTTL = 5 * time.Second

// sharedResults lets concurrent and closely following callers share one load for each key. The zero value is empty.
type sharedResults[K comparable, V any] struct {
	mu      sync.Mutex
	results map[K]*sharedResult[V]
}

type sharedResult[V any] struct {
	startedAt time.Time
	get       func() (V, error)
}

// get returns the result of a load that started after since, and calls load if there is none.
func (s *sharedResults[K, V]) get(key K, since time.Time, load func() (V, error)) (V, error) {
	s.mu.Lock()
	result := s.results[key]
	if result == nil || result.startedAt.Before(since) {
		result = &sharedResult[V]{startedAt: time.Now()}
		result.get = sync.OnceValues(func() (V, error) {
			defer time.AfterFunc(sharedResultTTL, func() { s.evict(key, result) })
			return load()
		})
		if s.results == nil {
			s.results = map[K]*sharedResult[V]{}
		}
		s.results[key] = result
	}
	s.mu.Unlock()
	return result.get()
}

func (s *sharedResults[K, V]) evict(key K, result *sharedResult[V]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.results[key] == result {
		delete(s.results, key)
	}
}
