package server

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
)

func TestOneConnectionTooManyIsToldWhy(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	limitConnections(server.Config, 1)
	server.Start()
	defer server.Close()
	get := func(client *http.Client) string {
		response, err := client.Get(server.URL)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return response.Status + string(body)
	}
	// One connection each: a second request waits for the first one's.
	first, second := &http.Client{Transport: &http.Transport{MaxConnsPerHost: 1}}, &http.Client{Transport: &http.Transport{MaxConnsPerHost: 1}}
	get(first)
	if got := get(second); !strings.HasPrefix(got, "503") || !strings.Contains(got, "too many connections: this server takes 1") {
		t.Errorf("the second connection got %s", got)
	}
	if got := get(first); got != "200 OK" {
		t.Errorf("the first connection got %s", got)
	}
	first.CloseIdleConnections()
	for deadline := time.Now().Add(time.Minute); get(second) != "200 OK"; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("a closed connection still counts")
		}
	}
}

func TestWebsocketCountsWhileItIsOpen(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn, err := new(websocket.Upgrader).Upgrade(w, r, nil); err == nil {
			defer conn.Close()
			_, _, _ = conn.ReadMessage()
		}
	}))
	limitConnections(server.Config, 1)
	server.Start()
	defer server.Close()
	dial := func() (*websocket.Conn, int) {
		conn, response, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(server.URL, "http"), nil)
		if response == nil {
			t.Fatal(err)
		}
		response.Body.Close()
		return conn, response.StatusCode
	}
	first, _ := dial()
	if _, status := dial(); status != http.StatusServiceUnavailable {
		t.Errorf("the second websocket got %d", status)
	}
	first.Close()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if conn, _ := dial(); conn != nil {
			conn.Close()
			return
		}
	}
	t.Error("a closed websocket still counts")
}
