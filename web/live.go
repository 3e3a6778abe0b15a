package web

import (
	"context"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/a-h/templ"
	"github.com/gorilla/websocket"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/web/grid"
)

const (
	liveInterval = time.Second
	// sendPatience is how long a page may refuse to read before it is dropped.
	sendPatience = 30 * time.Second
	// rereadPast is how often a moment gone by is read again: a node's backlog
	// may still fill it in.
	rereadPast = 30 * time.Second
	maxChoice  = 1 << 14
	// A live page asks Postgres every second, so there may be only so many.
	livePages, livePagesOfEach = 2000, 50
)

// liveChoice is what the page asks to see. It sends one first, and another
// whenever the reader changes it.
type liveChoice struct {
	// Query is that of the page's address.
	Query string `json:"query"`
}

// liveHeader goes with each grid. All but the legend is left out unless it has changed.
type liveHeader struct {
	Legend   []grid.Key    `json:"legend"`
	Culprits *string       `json:"culprits,omitempty"`
	Hosts    []grid.Host   `json:"hosts,omitempty"`
	HTML     template.HTML `json:"html,omitempty"`
}

// stream is one page's websocket, and what the page has been sent.
type stream struct {
	pages   *Pages
	encoder *grid.Encoder

	last     *jobPage
	lookedAt time.Time
	culprits *string
	hosts    []grid.Host
	html     map[string]template.HTML // by part
}

func (p *Pages) live(w http.ResponseWriter, r *http.Request, s *jobPage) error {
	leave, err := p.seats.Take(auth.From(r.Context()).Owner(), 1)
	if err != nil {
		return api.Refuse(http.StatusTooManyRequests, "too many live pages: the limit is %d, and %d for each user", livePages, livePagesOfEach)
	}
	defer leave()
	upgrader := websocket.Upgrader{CheckOrigin: p.auth.CheckOrigin}
	conn, err := upgrader.Upgrade(w, r, nil)
	if err != nil {
		return nil //nolint:nilerr // Upgrade has answered with the cause.
	}
	defer conn.Close()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()

	choices := make(chan liveChoice, 1)
	go func() {
		defer cancel()
		readChoices(conn, choices)
	}()
	st := &stream{pages: p, encoder: grid.NewEncoder(), html: map[string]template.HTML{}}
	if err := st.run(ctx, conn, choices); err != nil && ctx.Err() == nil {
		p.log.Warn("update a live page", "job", s.Job.ID, "error", err)
	}
	return nil
}

// readChoices keeps only the newest choice, so that a dragged scrubber builds no backlog.
func readChoices(conn *websocket.Conn, choices chan liveChoice) {
	conn.SetReadLimit(maxChoice)
	for {
		var choice liveChoice
		if conn.ReadJSON(&choice) != nil {
			return
		}
		select {
		case <-choices:
		default:
		}
		choices <- choice
	}
}

func (st *stream) run(ctx context.Context, conn *websocket.Conn, choices <-chan liveChoice) error {
	var choice liveChoice
	var tick <-chan time.Time // nil until the page has chosen
	var superseded <-chan struct{}
	for {
		select {
		case <-ctx.Done():
			return nil
		case choice = <-choices:
		case <-tick:
		case <-superseded:
		}
		tick = time.After(liveInterval)
		message, err := st.next(ctx, choice)
		if err != nil {
			return err
		}
		// The judge's own view of a large launch is sent as soon as it is there.
		if superseded = st.last.view.Superseded; superseded != nil {
			tick = time.After(2 * liveInterval)
		}
		if conn.SetWriteDeadline(time.Now().Add(sendPatience)) != nil || conn.WriteMessage(websocket.BinaryMessage, message) != nil {
			return nil //nolint:nilerr // The page has gone, which is no fault.
		}
	}
}

func (st *stream) next(ctx context.Context, choice liveChoice) ([]byte, error) {
	query, _ := url.ParseQuery(choice.Query) // as for an address, what cannot be read is left out
	ctx = withParams(ctx, query)
	s, err := st.look(ctx)
	if err != nil {
		return nil, err
	}
	picture := grid.Paint(s.view.Launch, s.view.States, grid.Mode(param(ctx, "mode")))
	header := liveHeader{Legend: picture.Legend}
	if culprits := s.view.Verdict.Culprits.String(); st.culprits == nil || culprits != *st.culprits {
		header.Culprits, st.culprits = &culprits, &culprits
	}
	same := func(a, b grid.Host) bool { return a.Name == b.Name && a.Ranks.Equal(b.Ranks) }
	if hosts := grid.Hosts(s.view.Launch); !slices.EqualFunc(hosts, st.hosts, same) {
		header.Hosts, st.hosts = hosts, hosts
	}
	for name, part := range map[string]templ.Component{
		"title": title(s.title()), "heading": jobHeading(s, ""), "tabs": jobNav(s, ""), "verdict": verdict(s),
		"moment": moment(s), "legend": legend(s, picture.Legend), "evidence": evidence(s),
	} {
		html, err := templ.ToGoHTML(ctx, part)
		if err != nil {
			return nil, fmt.Errorf("draw the page's %s: %w", name, err)
		}
		if html != st.html[name] {
			header.HTML += html
			st.html[name] = html
		}
	}
	return st.encoder.Encode(header, picture.Cells)
}

// look reads the job again, and its ranks too unless they are the same past as last time.
func (st *stream) look(ctx context.Context) (*jobPage, error) {
	s, err := st.pages.findJob(ctx)
	if err != nil {
		return nil, err
	}
	if st.last != nil && s.samePast(st.last) && time.Since(st.lookedAt) < rereadPast {
		s.view, s.hold, s.wasted = st.last.view, st.last.hold, st.last.wasted
		return s, nil
	}
	st.last, st.lookedAt = s, time.Now()
	return s, s.look(ctx)
}

func (s *jobPage) samePast(other *jobPage) bool {
	// A launch's last moment is settled only once no view from before its end can be cached.
	settled := !other.At.IsZero() || !other.Running() && time.Since(other.End()) > rereadPast
	return settled && s.Launch.ID == other.Launch.ID && s.At.Equal(other.At) && (s.Past == nil) == (other.Past == nil)
}
