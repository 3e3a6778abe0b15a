// Package firefox drives a real headless Firefox through WebDriver BiDi. An
// error that a page logs fails the test.
package firefox

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/rankwatch/rankwatch/e2e/browser/driven"
	"github.com/rankwatch/rankwatch/e2e/rig"
)

// preferences leave Firefox no way out: what it would ask of its makers goes to a closed port of the loopback.
const preferences = `
user_pref("network.proxy.type", 1);
user_pref("network.proxy.socks", "127.0.0.1");
user_pref("network.proxy.socks_port", 9);
user_pref("network.proxy.socks5_remote_dns", true);
user_pref("network.proxy.failover_direct", false);
user_pref("network.proxy.allow_bypass", false);
user_pref("network.dns.disabled", true);
`

// Tab is a browser with one page open.
type Tab struct {
	driven.Page
	conn    *websocket.Conn
	lastID  int
	context string
}

type object = map[string]any

// Open starts a browser with a new profile, and ends it with the test.
func Open(t testing.TB) *Tab {
	t.Helper()
	profile := t.TempDir()
	if err := os.WriteFile(filepath.Join(profile, "user.js"), []byte(preferences), 0o600); err != nil {
		t.Fatal(err)
	}
	process := rig.Start(t, rig.CleanEnv(t), "firefox", "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0")
	var address string
	rig.Eventually(t, "Firefox to listen", func() (bool, any) {
		address = regexp.MustCompile(`ws://\S+\n`).FindString(process.Stderr())
		return address != "", process.Stderr()
	})
	conn, reply, err := (&websocket.Dialer{}).DialContext(t.Context(), address[:len(address)-1]+"/session", nil)
	if err != nil {
		t.Fatalf("reach Firefox: %v", err)
	}
	reply.Body.Close()
	tab := &Tab{conn: conn}
	tab.Page = driven.Page{Browser: tab, T: t}
	t.Cleanup(func() {
		_ = tab.call("browser.close", object{}, nil) // it may go before it answers
		conn.Close()
		process.Wait()
	})

	var created struct{ Context string }
	tab.must("session.new", object{"capabilities": object{}}, nil)
	tab.must("browsingContext.create", object{"type": "tab"}, &created)
	tab.context = created.Context
	tab.must("session.subscribe", object{"events": []string{"log.entryAdded"}, "contexts": []string{tab.context}}, nil)
	tab.must("script.addPreloadScript", object{"functionDeclaration": "() => {" + driven.NoteLeaving + "}"}, nil)
	tab.must("browsingContext.setViewport", object{"context": tab.context, "viewport": object{"width": 1440, "height": 1000}}, nil)
	return tab
}

// call sends a command, and reads up to its answer.
func (tab *Tab) call(method string, params object, result any) error {
	tab.lastID++
	err := tab.conn.WriteJSON(object{"id": tab.lastID, "method": method, "params": params})
	if err == nil {
		err = tab.conn.SetReadDeadline(time.Now().Add(rig.Patience))
	}
	for err == nil {
		var message struct {
			ID             int
			Error, Message string
			Result         json.RawMessage
			Params         struct{ Level, Text string }
		}
		switch err = tab.conn.ReadJSON(&message); {
		case message.Params.Level == "error":
			tab.T.Errorf("Firefox's console says: %s", message.Params.Text)
		case message.ID != tab.lastID:
		case message.Error != "":
			return fmt.Errorf("%s: %s: %s", method, message.Error, message.Message)
		case result == nil:
			return nil
		default:
			return json.Unmarshal(message.Result, result)
		}
	}
	return fmt.Errorf("%s: %w", method, err)
}

func (tab *Tab) must(method string, params object, result any) {
	tab.T.Helper()
	if err := tab.call(method, params, result); err != nil {
		tab.T.Fatal(err)
	}
}

// Evaluate is for driven.Browser.
func (tab *Tab) Evaluate(expression string, into any) error {
	var answer struct {
		Result           struct{ Value string }
		ExceptionDetails struct{ Text string }
	}
	err := tab.call("script.evaluate", object{
		"expression": "Promise.resolve(" + expression + ").then(JSON.stringify)", "target": object{"context": tab.context}, "awaitPromise": true,
	}, &answer)
	if err != nil {
		return err
	}
	if thrown := answer.ExceptionDetails.Text; thrown != "" {
		return fmt.Errorf("a script threw %s", thrown)
	}
	return json.Unmarshal([]byte(answer.Result.Value), into)
}

// Screenshot is for driven.Browser.
func (tab *Tab) Screenshot() ([]byte, error) {
	var picture struct{ Data []byte }
	err := tab.call("browsingContext.captureScreenshot", object{"context": tab.context}, &picture)
	return picture.Data, err
}

// Go opens an address and waits for it to load.
func (tab *Tab) Go(url string) {
	tab.T.Helper()
	// Firefox breaks off what the old page is reading, which is no fault of that page's.
	if err := tab.Evaluate(`(onerror = () => true, onunhandledrejection = () => false, true)`, new(bool)); err != nil {
		tab.T.Fatal(err)
	}
	tab.must("browsingContext.navigate", object{"context": tab.context, "url": url, "wait": "complete"}, nil)
}

// Enter is that key, for Keys.
const Enter = "\ue007"

// Keys focuses an element and types on it.
func (tab *Tab) Keys(selector, keys string) {
	tab.T.Helper()
	tab.Focus(selector)
	var actions []object
	for _, key := range keys {
		actions = append(actions, object{"type": "keyDown", "value": string(key)}, object{"type": "keyUp", "value": string(key)})
	}
	tab.must("input.performActions", object{"context": tab.context, "actions": []object{{"type": "key", "id": "keyboard", "actions": actions}}}, nil)
}
