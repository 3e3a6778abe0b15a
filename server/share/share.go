// Package share hands out something scarce, such as memory or seats, so that no one user can take it all.
package share

import (
	"errors"
	"sync"
)

// Why Take refuses.
var (
	ErrOverShare = errors.New("the user has all of their share")
	ErrNoneLeft  = errors.New("others have taken what there is")
)

// Pool is safe for several goroutines.
type Pool struct {
	total, each int64

	mutex  sync.Mutex
	taken  int64
	byUser map[string]int64
}

// New returns a pool of a total, of which a user may hold each at a time.
func New(total, each int64) *Pool { return &Pool{total: total, each: each, byUser: map[string]int64{}} }

// Take never waits. Unless it fails, call giveBack once. The user "" is the site itself, which only the total limits.
func (p *Pool) Take(user string, amount int64) (giveBack func(), err error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	switch {
	case user != "" && p.byUser[user]+amount > p.each:
		return nil, ErrOverShare
	case p.taken+amount > p.total:
		return nil, ErrNoneLeft
	}
	p.add(user, amount)
	return func() {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.add(user, -amount)
	}, nil
}

func (p *Pool) add(user string, amount int64) {
	p.taken += amount
	if p.byUser[user] += amount; p.byUser[user] == 0 {
		delete(p.byUser, user)
	}
}

// Taken is how much all users hold.
func (p *Pool) Taken() int64 {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.taken
}
