package feed

import (
	"bufio"
	"net"
	"net/http"
	"sync"
)

// corkBytes is how much is gathered at most.
const corkBytes = 32 << 10

// corkable is a response whose connection, once hijacked, can send many messages with one write.
type corkable struct {
	http.ResponseWriter
	conn corkedConn
}

func (c *corkable) Hijack() (_ net.Conn, buffers *bufio.ReadWriter, err error) {
	c.conn.Conn, buffers, err = http.NewResponseController(c.ResponseWriter).Hijack()
	return &c.conn, buffers, err
}

type corkedConn struct {
	net.Conn
	mutex sync.Mutex // pongs are written by the goroutine that reads
	held  *bufio.Writer
}

var spareWriters = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, corkBytes) }}

func (c *corkedConn) Write(data []byte) (int, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.held != nil {
		return c.held.Write(data)
	}
	return c.Conn.Write(data)
}

// cork gathers what is written until uncork.
func (c *corkedConn) cork() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.held = spareWriters.Get().(*bufio.Writer)
	c.held.Reset(c.Conn)
}

func (c *corkedConn) uncork() error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	err := c.held.Flush()
	spareWriters.Put(c.held)
	c.held = nil
	return err
}
