// Package notify tells chat channels and webhooks about incidents. Events pass
// from the log into an outbox in Postgres, and leave it when a service has taken
// them, so a restart or an outage loses none.
package notify

import (
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/rankwatch/rankwatch/server/events"
)

// Route is one place that hears of incidents.
type Route struct {
	// Name keys the route's outbox, and stands for its URL in logs.
	Name    string `yaml:"name"`
	Service string `yaml:"service"` // slack, mattermost, teams or webhook
	URL     string `yaml:"url" secret:"true"`
	// Secret signs what a webhook gets.
	Secret string `yaml:"secret" secret:"true"`
	// IncludeOutput adds the culprit's last lines.
	IncludeOutput bool `yaml:"include_output"`

	events.Filter `yaml:",inline"`
}

type service struct {
	encode func(message) any
	gap    time.Duration // between two messages
}

var services = map[string]service{
	"slack":      {encodeSlack, time.Second},
	"mattermost": {encodeMattermost, time.Second},
	"teams":      {encodeTeams, time.Second},
	"webhook":    {encodeWebhook, 100 * time.Millisecond},
}

// Validate refuses a route that could not be delivered to. It never repeats the URL.
func (r Route) Validate() error {
	if r.Name == "" {
		return errors.New("a chat route needs a name")
	}
	if _, ok := services[r.Service]; !ok {
		return fmt.Errorf("route %s: service %q is not one of slack, mattermost, teams and webhook", r.Name, r.Service)
	}
	if u, err := url.Parse(r.URL); err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return fmt.Errorf("route %s: the url must be a whole http:// or https:// address", r.Name)
	}
	if r.Service == "webhook" {
		if _, err := newSigner(r.Secret); err != nil {
			return fmt.Errorf("route %s: %w", r.Name, err)
		}
	}
	return r.Filter.Validate()
}
