package notify

import (
	"context"
	"errors"
	"fmt"
	"html/template"
	"net/mail"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	gomail "github.com/wneessen/go-mail"

	"github.com/rankwatch/rankwatch/internal/terminal"
	"github.com/rankwatch/rankwatch/server/events"
)

const (
	email = "email" // the service

	defaultPerHour = 10
	defaultGather  = 2 * time.Minute
	maxRecipients  = 5
	lettersItems   = 50
)

// Mail is what only a route of the service email has.
type Mail struct {
	From string `yaml:"from"`
	// Domain follows the name of a user whose job gives no whole address.
	Domain string `yaml:"domain"`
	// PerHour is the most mails that one user gets. What is held back goes as one.
	PerHour int `yaml:"per_hour"`
	// Gather is how long the first news of an array waits for that of its other tasks.
	Gather time.Duration `yaml:"gather"`
}

func (r Route) validateMail() error {
	if _, err := mail.ParseAddress(r.From); err != nil {
		return fmt.Errorf("from must be the sender's address, as in rankwatch@example.org: %w", err)
	}
	if _, err := mail.ParseAddress("user@" + r.Domain); err != nil {
		return errors.New("domain must be what follows the @ in your users' addresses")
	}
	if r.PerHour < 0 || r.Gather < 0 {
		return errors.New("per_hour and gather cannot be negative")
	}
	_, err := r.smtpClient()
	return err
}

// smtpClient's errors never repeat the URL, which may hold a password.
func (r Route) smtpClient() (*gomail.Client, error) {
	u, err := url.Parse(r.URL)
	if err != nil || u.Hostname() == "" || u.Scheme != "smtp" && u.Scheme != "smtps" || u.RawQuery != "" && u.RawQuery != "tls=off" {
		return nil, errors.New("the url must be smtp://HOST:PORT or smtps://HOST:PORT, with any USER:PASSWORD@ before the host and any ?tls=off after")
	}
	address, _ := netip.ParseAddr(u.Hostname()) // then it is a name
	port, options := 25, []gomail.Option{gomail.WithTimeout(postTimeout)}
	switch {
	case u.Scheme == "smtps":
		port, options = 465, append(options, gomail.WithSSL())
	case u.RawQuery != "" || u.Hostname() == "localhost" || address.IsLoopback():
		options = append(options, gomail.WithTLSPolicy(gomail.NoTLS))
	case u.User == nil:
		options = append(options, gomail.WithTLSPolicy(gomail.TLSOpportunistic))
	}
	if password, _ := u.User.Password(); u.User != nil {
		options = append(options, gomail.WithSMTPAuth(gomail.SMTPAuthAutoDiscover), gomail.WithUsername(u.User.Username()), gomail.WithPassword(password))
	}
	if given, err := strconv.Atoi(u.Port()); err == nil {
		port = given
	}
	return gomail.NewClient(u.Hostname(), append(options, gomail.WithPort(port))...)
}

// recipients reads the addresses that a job has given. With none that is sound, it is the owner's.
func (r Route) recipients(given, owner string) (to []string) {
	for _, list := range []string{given, owner} {
		for name := range strings.SplitSeq(list, ",") {
			if name = strings.TrimSpace(name); !strings.Contains(name, "@") {
				name += "@" + r.Domain
			}
			if address, err := mail.ParseAddress(name); err == nil && len(to) < maxRecipients {
				to = append(to, (&mail.Address{Address: address.Address}).String())
			}
		}
		if len(to) > 0 {
			break
		}
	}
	return to
}

// letter is one mail, before it is plain text and HTML.
type letter struct {
	Subject string
	Items   []item
	Notes   []string
}

type item struct{ Heading, Summary, NextStep, Output, Link string }

func itemOf(e events.Event, output []string) item {
	it := item{Heading: e.Job.Title(), NextStep: e.NextStep(), Output: terminal.Text(strings.Join(output, "\n")), Link: e.URL}
	switch {
	case e.Crash != nil:
		it.Heading, it.Summary = it.Heading+" crashed", e.Crash.Summary
	case e.Type == events.PolicyNotice:
		it.Heading, it.Summary = strings.TrimSuffix(e.Text, ". "+events.Defuse(e.Incident.Summary)), e.Incident.Summary
	default:
		it.Heading, it.Summary = fmt.Sprint(it.Heading, " is ", e.Incident.Health), e.Incident.Summary
	}
	it.Summary = terminal.Line(it.Summary)
	return it
}

// letterOf has an item for each job, from its latest event. output gives the lines that go with one.
func letterOf(all []events.Event, output func(events.Event) []string) (l letter) {
	index := map[int64]int{}
	var latest []events.Event
	for _, e := range all {
		if i, known := index[e.Job.ID]; known {
			latest[i] = e
		} else {
			index[e.Job.ID], latest = len(latest), append(latest, e)
		}
	}
	for _, e := range latest[:min(len(latest), lettersItems)] {
		l.Items = append(l.Items, itemOf(e, output(e)))
	}
	if l.Subject = clip(l.Items[0].Heading, maxDigestEntry); len(latest) > 1 {
		l.Subject = fmt.Sprintf("%s, and %s in trouble", l.Subject, english.Plural(len(latest)-1, "more job is", "more jobs are"))
	}
	if more := len(latest) - len(l.Items); more > 0 {
		l.Notes = append(l.Notes, fmt.Sprintf("And %d more, which `rankwatch status` lists.", more))
	}
	for _, e := range latest {
		if arrayOf(e.Job) != nil {
			l.Notes = append(l.Notes, "Should more tasks of an array go the same way, they are not mailed; `rankwatch status` lists them.")
			break
		}
	}
	l.Notes = append(l.Notes, "To get no such mail, set RANKWATCH_MAIL=off where you submit your jobs, or in their scripts.")
	return l
}

func (l letter) text() string {
	var paragraphs []string
	for _, it := range l.Items {
		paragraphs = append(paragraphs, it.Heading+".", it.Summary, it.NextStep, it.Output, it.Link)
	}
	var text strings.Builder
	for _, paragraph := range append(paragraphs, l.Notes...) {
		if paragraph != "" {
			text.WriteString(paragraph + "\n\n")
		}
	}
	return text.String()
}

var letterHTML = template.Must(template.New("letter").Parse(`<!DOCTYPE html>
<html lang="en"><body style="font-family: sans-serif; max-width: 44em">
{{range .Items}}<h3>{{.Heading}}</h3>
<p>{{.Summary}}</p>
{{with .NextStep}}<p><b>What to do:</b> {{.}}</p>{{end}}
{{with .Output}}<pre>{{.}}</pre>{{end}}
<p><a href="{{.Link}}">` + linkLabel + `</a></p>
{{end}}{{range .Notes}}<p style="color: #666">{{.}}</p>
{{end}}</body></html>
`))

func sendMail(ctx context.Context, route Route, to []string, l letter) *failure {
	m := gomail.NewMsg(gomail.WithNoDefaultUserAgent())
	m.Subject("[rankwatch] " + l.Subject)
	m.SetGenHeader("Auto-Submitted", "auto-generated")
	m.SetBodyString(gomail.TypeTextPlain, l.text())
	client, err := route.smtpClient()
	if len(to) == 0 {
		err = errors.New("the job's owner has no name that an address can hold")
	}
	if err = errors.Join(err, m.From(route.From), m.To(to...), m.AddAlternativeHTMLTemplate(letterHTML, l)); err != nil {
		return &failure{reason: err.Error(), hopeless: true}
	}
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	if err = client.DialAndSendWithContext(ctx, m); err == nil || m.IsDelivered() {
		return nil
	}
	// A refusal of the sender or the password is a fault of the route, which someone can mend.
	refusal, refused := errors.AsType[*gomail.SendError](err)
	personal := refused && (refusal.Reason == gomail.ErrSMTPRcptTo || refusal.Reason == gomail.ErrSMTPDataClose)
	return &failure{reason: err.Error(), personal: personal, hopeless: personal && refusal.ErrorCode()/100 == 5}
}
