package problem

import (
	"io"
	"net/http"
	"time"
)

// A sender that needs more than this to finish is cut off.
const (
	lingerBytes = 128 << 20
	lingerTime  = 5 * time.Second
)

// Linger reads and drops what a handler left of a request's body. Closing a
// socket with unread bytes resets it, and the sender of a refused request then
// sees the reset and not the reason.
func Linger(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A client that sends Expect looks for the answer before it sends the body.
		if r.ContentLength == 0 || r.ContentLength > lingerBytes || r.Header.Get("Expect") != "" {
			next.ServeHTTP(w, r)
			return
		}
		body := &watchedBody{ReadCloser: r.Body}
		inner := *r
		inner.Body = body
		next.ServeHTTP(w, &inner)
		if !body.ended && http.NewResponseController(w).SetReadDeadline(time.Now().Add(lingerTime)) == nil {
			_, _ = io.CopyN(io.Discard, r.Body, lingerBytes) // whatever ends this, the answer is sent next
		}
	})
}

// watchedBody notes the end of a body, and leaves closing it to the server.
type watchedBody struct {
	io.ReadCloser
	ended bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.ended = b.ended || err != nil
	return n, err
}

func (*watchedBody) Close() error { return nil }
