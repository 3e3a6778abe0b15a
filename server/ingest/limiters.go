package ingest

import (
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"
)

// cacheSize bounds each of the things that a server remembers by node or job.
// It is twice the nodes of a million ranks at 128 a node.
const cacheSize = 1 << 14

func newCache[K comparable, V any]() *lru.Cache[K, V] {
	cache, _ := lru.New[K, V](cacheSize) // fails only for a size below 1
	return cache
}

type limiters[Key comparable] struct {
	perSecond, burst int
	buckets          *lru.Cache[Key, *rate.Limiter]
}

func newLimiters[Key comparable](perSecond, burst int) *limiters[Key] {
	return &limiters[Key]{perSecond, burst, newCache[Key, *rate.Limiter]()}
}

func (l *limiters[Key]) of(key Key) *rate.Limiter {
	bucket, ok := l.buckets.Get(key)
	if !ok {
		bucket = rate.NewLimiter(rate.Limit(l.perSecond), l.burst)
		l.buckets.Add(key, bucket)
	}
	return bucket
}
