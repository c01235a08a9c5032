// Package once remembers the result of a read that a run needs in several places.
package once

import "sync"

// Value is a result that is produced at most once. A failure is remembered too:
// asking again for every object would multiply the wait, and spend a rate limit.
type Value[T any] struct {
	once  sync.Once
	value T
	err   error
}

// Get returns the result, and calls produce if it is the first to ask.
func (v *Value[T]) Get(produce func() (T, error)) (T, error) {
	v.once.Do(func() { v.value, v.err = produce() })
	return v.value, v.err
}

// Map has a Value for each key.
type Map[T any] struct{ values sync.Map }

// Get returns the key's result, and calls produce if it is the first to ask.
func (m *Map[T]) Get(key string, produce func() (T, error)) (T, error) {
	value, _ := m.values.LoadOrStore(key, new(Value[T]))
	return value.(*Value[T]).Get(produce)
}
