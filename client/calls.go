package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/rest"
	"github.com/rankwatch/rankwatch/server/store"
)

const pageSize = 1000

func get[T any](ctx context.Context, c *Client, path string, query url.Values) (body T, err error) {
	if len(query) > 0 {
		path += "?" + query.Encode()
	}
	err = c.Do(ctx, http.MethodGet, path, nil, &body)
	return body, err
}

// getAll follows a list to its end. open gives a page's items and its next.
func getAll[Page, T any](ctx context.Context, c *Client, path string, open func(Page) ([]T, string)) ([]T, error) {
	all := []T{}
	query := url.Values{"limit": {strconv.Itoa(pageSize)}}
	for {
		page, err := get[Page](ctx, c, path, query)
		if err != nil {
			return nil, err
		}
		items, next := open(page)
		if all = append(all, items...); next == "" {
			return all, nil
		}
		query.Set("cursor", next)
	}
}

// ofLaunch is the query for one launch, or with 0 for the one that speaks for the job.
func ofLaunch(launchID int64) url.Values {
	if launchID == 0 {
		return url.Values{}
	}
	return url.Values{"launch": {strconv.FormatInt(launchID, 10)}}
}

// Jobs returns one page of jobs. The query holds the API's filters.
func (c *Client) Jobs(ctx context.Context, query url.Values) (rest.JobPage, error) {
	return get[rest.JobPage](ctx, c, "/jobs", query)
}

// Job returns the job with rankwatch's own id.
func (c *Client) Job(ctx context.Context, id int64) (store.Job, error) {
	return get[store.Job](ctx, c, fmt.Sprintf("/jobs/%d", id), nil)
}

// FindJob returns the job that a person means by rankwatch's id or the
// scheduler's, in the endpoint's cluster if it names one.
func (c *Client) FindJob(ctx context.Context, ref string) (store.Job, error) {
	query := url.Values{"job": {ref}}
	if c.Endpoint.Cluster != "" {
		query.Set("cluster", c.Endpoint.Cluster)
	}
	return get[store.Job](ctx, c, "/jobs/find", query)
}

// Namesake returns another job that a ref fits as the other kind of id, given
// the job that FindJob chose.
func (c *Client) Namesake(ctx context.Context, ref string, chosen store.Job) (store.Job, bool) {
	others := []string{"id:" + ref}
	if chosen.SchedulerID != ref {
		others = nil
		for _, name := range all.Names() {
			others = append(others, name+":"+ref)
		}
	}
	for _, other := range others {
		if job, err := c.FindJob(ctx, other); err == nil && job.ID != chosen.ID {
			return job, true
		}
	}
	return store.Job{}, false
}

// Launches returns all of a job's launches, oldest first.
func (c *Client) Launches(ctx context.Context, jobID int64) ([]store.Launch, error) {
	open := func(page rest.LaunchPage) ([]store.Launch, string) { return page.Launches, page.Next }
	return getAll(ctx, c, fmt.Sprintf("/jobs/%d/launches", jobID), open)
}

// Diagnosis returns the verdict on a launch, or with 0 on the job.
func (c *Client) Diagnosis(ctx context.Context, jobID, launchID int64) (rest.Diagnosis, error) {
	return get[rest.Diagnosis](ctx, c, fmt.Sprintf("/jobs/%d/diagnosis", jobID), ofLaunch(launchID))
}

// Grid returns the state of every rank of a launch, or with 0 of the job.
func (c *Client) Grid(ctx context.Context, jobID, launchID int64) (rest.Grid, error) {
	return get[rest.Grid](ctx, c, fmt.Sprintf("/jobs/%d/grid", jobID), ofLaunch(launchID))
}

// OutputQuery asks for a page of a launch's output.
type OutputQuery struct {
	JobID, LaunchID int64
	Rank            int    // or -1 for all
	Stream          string // "stdout", "stderr", or "" for both
	Cursor          string
	Newest          bool // with no cursor, the last page and not the first
}

// Output returns a page of output.
func (c *Client) Output(ctx context.Context, q OutputQuery) (rest.OutputPage, error) {
	query := ofLaunch(q.LaunchID)
	query.Set("rank", strconv.Itoa(q.Rank))
	query.Set("stream", q.Stream)
	query.Set("cursor", q.Cursor)
	query.Set("newest", strconv.FormatBool(q.Newest))
	query.Set("limit", "5000")
	return get[rest.OutputPage](ctx, c, fmt.Sprintf("/jobs/%d/output", q.JobID), query)
}

// Tokens returns all the tokens that the caller may see, newest first.
func (c *Client) Tokens(ctx context.Context) ([]auth.Token, error) {
	return getAll(ctx, c, "/tokens", func(page rest.TokenPage) ([]auth.Token, string) { return page.Tokens, page.Next })
}

// CreateToken makes a token.
func (c *Client) CreateToken(ctx context.Context, request rest.TokenRequest) (token rest.NewToken, err error) {
	err = c.Do(ctx, http.MethodPost, "/tokens", request, &token)
	return token, err
}

// RevokeToken ends a token, and those that it made.
func (c *Client) RevokeToken(ctx context.Context, id int64) error {
	return c.Do(ctx, http.MethodDelete, fmt.Sprintf("/tokens/%d", id), nil, nil)
}

// SignInLink returns an address that signs a browser in as the caller. It works once, and not for long.
func (c *Client) SignInLink(ctx context.Context) (string, error) {
	var link rest.SignInLink
	err := c.Do(ctx, http.MethodPost, "/sign-in-links", nil, &link)
	return c.Endpoint.URL + link.Path, err
}

// DeleteOutput deletes what a job has written, and has the server store no more of it.
func (c *Client) DeleteOutput(ctx context.Context, jobID int64) error {
	return c.Do(ctx, http.MethodDelete, fmt.Sprintf("/jobs/%d/output", jobID), nil, nil)
}
