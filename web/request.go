package web

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/a-h/templ"
	"github.com/go-chi/chi/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/problem"
	"github.com/rankwatch/rankwatch/web/parts"
	"github.com/rankwatch/rankwatch/web/static"
)

// handler answers a request, or returns an error before it has written anything.
type handler func(http.ResponseWriter, *http.Request) error

// visit is what every template may ask about the request.
type visit struct {
	prefix string
	theme  string
	path   string // less the prefix
	query  url.Values
}

type visitKey struct{}

func (p *Pages) serve(h handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := visit{prefix: p.auth.Prefix(), path: r.URL.Path, query: r.URL.Query()}
		if cookie, err := r.Cookie("rankwatch_theme"); err == nil && (cookie.Value == "light" || cookie.Value == "dark") {
			v.theme = cookie.Value
		}
		r = r.WithContext(parts.WithZone(context.WithValue(r.Context(), visitKey{}, v), zoneOf(r)))
		if err := h(w, r); err != nil && r.Context().Err() == nil {
			p.fail(w, r, err)
		}
	}
}

func visitOf(ctx context.Context) visit {
	v, _ := ctx.Value(visitKey{}).(visit)
	return v
}

// link is the address of a path of ours, with pairs of names and values as its
// query. Empty values are left out.
func link(ctx context.Context, path string, pairs ...string) string {
	return visitOf(ctx).prefix + path + encode(url.Values{}, pairs)
}

// relink is the address of this page with some of its query changed.
func relink(ctx context.Context, pairs ...string) string {
	v := visitOf(ctx)
	return v.prefix + v.path + encode(maps.Clone(v.query), pairs)
}

// carried are the pairs that hand values of the page's address on to a link.
func carried(ctx context.Context, names ...string) (pairs []string) {
	for _, name := range names {
		pairs = append(pairs, name, param(ctx, name))
	}
	return pairs
}

// withParams is a context in which the page's address has other values.
func withParams(ctx context.Context, values url.Values) context.Context {
	v := visitOf(ctx)
	v.query = values
	return context.WithValue(ctx, visitKey{}, v)
}

func encode(query url.Values, pairs []string) string {
	for i := 0; i+1 < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	maps.DeleteFunc(query, func(name string, _ []string) bool { return query.Get(name) == "" })
	if len(query) == 0 {
		return ""
	}
	return "?" + query.Encode()
}

func asset(ctx context.Context, name string) string {
	return link(ctx, "/static/"+static.Version()+"/"+name)
}

// param is a value from the query of the page's address.
func param(ctx context.Context, name string) string { return visitOf(ctx).query.Get(name) }

// may reports whether the visitor passes a rule, so that pages offer only what will work.
func may(ctx context.Context, rule auth.Rule) bool { return rule.Allows(auth.From(ctx).Role) }

// mayChange is may for a rule by which something of a job's is changed.
func mayChange(ctx context.Context, rule auth.Rule, owner string) bool {
	return may(ctx, rule) && auth.From(ctx).MayChange(owner)
}

// whole reads a number that is not negative. Empty text is zero.
func whole(name, text string) (int64, error) {
	if text == "" {
		return 0, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 {
		return 0, api.Refuse(http.StatusBadRequest, "%s must be a whole number, not %q", name, text)
	}
	return n, nil
}

func number(ctx context.Context, name string) (int64, error) { return whole(name, param(ctx, name)) }

// pathID reads the id in the request's path. Nothing has an id that is no number.
func pathID(ctx context.Context) int64 {
	id, _ := strconv.ParseInt(chi.URLParamFromCtx(ctx, "id"), 10, 64)
	return id
}

// idText is an id for a query, where zero means none.
func idText(id int64) string {
	if id == 0 {
		return ""
	}
	return strconv.FormatInt(id, 10)
}

func render(w http.ResponseWriter, r *http.Request, status int, page templ.Component) error {
	html, err := templ.ToGoHTML(r.Context(), page)
	if err != nil {
		return fmt.Errorf("draw the page: %w", err)
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = w.Write([]byte(html)) // the browser has gone
	return nil
}

// fail explains an error: as a page to a person, and as JSON to a program.
func (p *Pages) fail(w http.ResponseWriter, r *http.Request, err error) {
	status, reason := http.StatusInternalServerError, "the server could not read its data; its log has the cause"
	if refusal := problem.Of(err); refusal != nil {
		status, reason = refusal.Status, refusal.Detail
	} else {
		p.log.Error("serve a page", "path", r.URL.Path, "error", err)
	}
	if !strings.Contains(r.Header.Get("Accept"), "text/html") || render(w, r, status, errorPage(status, reason)) != nil {
		problem.Write(w, status, reason)
	}
}

func notFound(_ http.ResponseWriter, r *http.Request) error {
	return api.Refuse(http.StatusNotFound, "there is nothing at %s", r.URL.Path)
}

func (p *Pages) signIn(w http.ResponseWriter, r *http.Request, page auth.SignInPage) {
	p.serve(func(w http.ResponseWriter, r *http.Request) error {
		return render(w, r, page.Status, signInPage(page))
	})(w, r)
}

// refuse answers for a route's guard. That may be the API's, which has not set the pages' headers.
func (p *Pages) refuse(w http.ResponseWriter, r *http.Request, refusal error) {
	secureHeaders(p.serve(func(http.ResponseWriter, *http.Request) error { return refusal })).ServeHTTP(w, r)
}
