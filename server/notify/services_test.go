package notify_test

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"
	"unicode/utf8"
)

// channel stands in for a chat service, and refuses what that service's
// documentation says that it refuses.
type channel struct {
	url   string
	taken chan delivery

	mu      sync.Mutex
	answers []int // statuses to give before any other
	last    time.Time
}

type delivery struct {
	header http.Header
	body   []byte
	text   string // all that a reader would see
	at     time.Time
}

const secretPath = "/hooks/s3cr3t-path"

func newChannel(t *testing.T, service string, answers ...int) *channel {
	t.Helper()
	c := &channel{taken: make(chan delivery, 1000), answers: answers}
	check := map[string]func([]byte) error{"slack": checkSlack, "mattermost": checkMattermost, "teams": checkTeams}[service]
	gap := map[string]time.Duration{"slack": time.Second, "teams": time.Second / 4}[service]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		defer c.mu.Unlock()
		body, _ := io.ReadAll(r.Body)
		now := time.Now()
		if now.Sub(c.last) < gap {
			t.Errorf("%s was called again after %v, with %v asked for", service, now.Sub(c.last), gap)
		}
		c.last = now
		if len(c.answers) > 0 {
			if c.answers[0] == http.StatusTooManyRequests {
				gap = 3 * time.Second
				w.Header().Set("Retry-After", "3")
			}
			http.Error(w, "no such hook: "+r.URL.Path, c.answers[0])
			c.answers = c.answers[1:]
			return
		}
		if check != nil {
			if err := check(body); err != nil {
				t.Errorf("%s would refuse this: %v\n%s", service, err, body)
			}
		}
		var decoded any
		if err := json.Unmarshal(body, &decoded); err != nil || r.Header.Get("Content-Type") != "application/json" {
			t.Errorf("%s got something other than JSON: %v", service, err)
		}
		c.taken <- delivery{r.Header, body, shown(decoded), now}
	}))
	t.Cleanup(server.Close)
	c.url = server.URL + secretPath
	return c
}

func (c *channel) next(t *testing.T) delivery {
	t.Helper()
	select {
	case d := <-c.taken:
		return d
	case <-time.After(time.Minute):
		t.Fatal("no message came")
		return delivery{}
	}
}

// shown joins the strings in a payload, less the raw events that a webhook gets.
func shown(value any) (text string) {
	switch v := value.(type) {
	case string:
		return v + "\n"
	case []any:
		for _, item := range v {
			text += shown(item)
		}
	case map[string]any:
		for key, item := range v {
			if key != "events" {
				text += shown(item)
			}
		}
	}
	return text
}

func checkSlack(body []byte) error {
	var m struct {
		Text   string
		Blocks []struct{ Text struct{ Text string } }
	}
	if json.Unmarshal(body, &m) != nil || m.Text == "" || len(m.Blocks) > 50 {
		return errors.New("invalid_payload")
	}
	for _, block := range m.Blocks {
		if n := utf8.RuneCountInString(block.Text.Text); n < 1 || n > 3000 {
			return errors.New("invalid_blocks")
		}
	}
	return nil
}

func checkMattermost(body []byte) error {
	var m struct{ Text string }
	if json.Unmarshal(body, &m) != nil || m.Text == "" || utf8.RuneCountInString(m.Text) > 16383 {
		return errors.New("no text, or too much for one post")
	}
	return nil
}

func checkTeams(body []byte) error {
	var m struct {
		Type        string
		Attachments []struct {
			ContentType string
			Content     struct{ Type, Version string }
		}
	}
	switch {
	case len(body) > 28_000:
		return errors.New("over 28 KB")
	case json.Unmarshal(body, &m) != nil || m.Type != "message" || len(m.Attachments) != 1:
		return errors.New("not a message with an attachment")
	case m.Attachments[0].ContentType != "application/vnd.microsoft.card.adaptive" || m.Attachments[0].Content.Type != "AdaptiveCard":
		return errors.New("not an Adaptive Card")
	}
	return nil
}
