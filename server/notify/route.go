// Package notify tells chat channels, webhooks and jobs' owners about incidents. Events pass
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
	Service string `yaml:"service"` // slack, mattermost, teams, webhook or email
	URL     string `yaml:"url" secret:"true"`
	// Secret signs what a webhook gets.
	Secret string `yaml:"secret" secret:"true"`
	// IncludeOutput adds the culprit's last lines.
	IncludeOutput bool `yaml:"include_output"`
	// Crashes asks for those too, whatever the filter says of severity, kind and proof.
	Crashes bool `yaml:"crashes"`

	Mail          `yaml:",inline"`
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
	if r.Service == email {
		if err := r.validateMail(); err != nil {
			return fmt.Errorf("route %s: %w", r.Name, err)
		}
		return r.Filter.Validate()
	}
	if r.Mail != (Mail{}) {
		return fmt.Errorf("route %s: from, domain, per_hour and gather are for the service email", r.Name)
	}
	if _, ok := services[r.Service]; !ok {
		return fmt.Errorf("route %s: service %q is not one of slack, mattermost, teams, webhook and email", r.Name, r.Service)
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

// wants reports whether an incident's event, or a crash, is for the route. Owners hear of
// nothing less than a hang, unless the site says so.
func (r Route) wants(e events.Event) bool {
	filter := r.Filter
	switch {
	case e.Crash != nil:
		filter.Severity, filter.Kinds, filter.Proved = "", nil, nil
		return r.Crashes && filter.Passes(e)
	case r.Service == email && filter.Severity == "" && e.Type != events.PolicyNotice:
		filter.Severity = events.Critical
	}
	return e.Incident != nil && filter.Passes(e)
}
