package share

import "sync"

// Line lends out a few tools in turn. A user holds no more places in it than there are tools,
// so however much one user asks for, another waits for little.
type Line[T any] struct {
	tools  chan *T
	places sync.Map // of each user's chan struct{}
}

// NewLine returns a line for n new tools.
func NewLine[T any](n int) *Line[T] {
	l := &Line[T]{tools: make(chan *T, n)}
	for range n {
		l.tools <- new(T)
	}
	return l
}

// Use waits for a tool, and lends it to work.
func (l *Line[T]) Use(user string, work func(*T)) {
	known, ok := l.places.Load(user)
	if !ok {
		known, _ = l.places.LoadOrStore(user, make(chan struct{}, cap(l.tools)))
	}
	places := known.(chan struct{})
	places <- struct{}{}
	tool := <-l.tools
	defer func() {
		l.tools <- tool
		<-places
	}()
	work(tool)
}
