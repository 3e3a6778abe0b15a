package problem

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestSenderOfARefusedBodyHearsWhy(t *testing.T) {
	server := httptest.NewServer(Linger(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body.Close()
		Write(w, http.StatusRequestEntityTooLarge, "the limit is 1 byte")
	})))
	defer server.Close()
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()

	// Like many clients, this one sends all of it before it reads: more than the sockets hold.
	body := strings.Repeat(" ", 16<<20)
	if _, err := fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: x\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", len(body), body); err != nil {
		t.Fatal(err)
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if text, _ := io.ReadAll(response.Body); !strings.Contains(string(text), "the limit is 1 byte") {
		t.Errorf("got %s %s", response.Status, text)
	}
}
