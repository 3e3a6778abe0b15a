package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/rankwatch/rankwatch/api"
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
func (c *Client) Jobs(ctx context.Context, query url.Values) (api.JobPage, error) {
	return get[api.JobPage](ctx, c, "/jobs", query)
}

// Job returns the job with rankwatch's own id.
func (c *Client) Job(ctx context.Context, id int64) (api.Job, error) {
	return get[api.Job](ctx, c, fmt.Sprintf("/jobs/%d", id), nil)
}

// FindJob returns the job that a person means by rankwatch's id or the
// scheduler's, in the endpoint's cluster if it names one.
func (c *Client) FindJob(ctx context.Context, ref string) (api.Job, error) {
	return c.findJob(ctx, "job", ref)
}

func (c *Client) findJob(ctx context.Context, parameter, ref string) (api.Job, error) {
	return get[api.Job](ctx, c, "/jobs/find", url.Values{parameter: {ref}, "cluster": {c.Endpoint.Cluster}})
}

// Namesake returns another job that a ref fits as the other kind of id, given
// the job that FindJob chose.
func (c *Client) Namesake(ctx context.Context, ref string, chosen api.Job) (api.Job, bool) {
	parameter := "scheduler_id"
	if chosen.SchedulerID == ref {
		parameter, ref = "job", "id:"+ref
	}
	if job, err := c.findJob(ctx, parameter, ref); err == nil && job.ID != chosen.ID {
		return job, true
	}
	return api.Job{}, false
}

// Launches returns all of a job's launches, oldest first.
func (c *Client) Launches(ctx context.Context, jobID int64) ([]api.Launch, error) {
	open := func(page api.LaunchPage) ([]api.Launch, string) { return page.Launches, page.Next }
	return getAll(ctx, c, fmt.Sprintf("/jobs/%d/launches", jobID), open)
}

// Diagnosis returns the verdict on a launch, or with 0 on the job.
func (c *Client) Diagnosis(ctx context.Context, jobID, launchID int64) (api.Diagnosis, error) {
	return get[api.Diagnosis](ctx, c, fmt.Sprintf("/jobs/%d/diagnosis", jobID), ofLaunch(launchID))
}

// Grid returns the state of every rank of a launch, or with 0 of the job.
func (c *Client) Grid(ctx context.Context, jobID, launchID int64) (api.Grid, error) {
	return get[api.Grid](ctx, c, fmt.Sprintf("/jobs/%d/grid", jobID), ofLaunch(launchID))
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
func (c *Client) Output(ctx context.Context, q OutputQuery) (api.OutputPage, error) {
	query := ofLaunch(q.LaunchID)
	query.Set("rank", strconv.Itoa(q.Rank))
	query.Set("stream", q.Stream)
	query.Set("cursor", q.Cursor)
	query.Set("newest", strconv.FormatBool(q.Newest))
	query.Set("limit", "5000")
	return get[api.OutputPage](ctx, c, fmt.Sprintf("/jobs/%d/output", q.JobID), query)
}

// Tokens returns all the tokens that the caller may see, newest first.
func (c *Client) Tokens(ctx context.Context) ([]api.Token, error) {
	return getAll(ctx, c, "/tokens", func(page api.TokenPage) ([]api.Token, string) { return page.Tokens, page.Next })
}

// CreateToken makes a token.
func (c *Client) CreateToken(ctx context.Context, request api.TokenRequest) (token api.NewToken, err error) {
	err = c.Do(ctx, http.MethodPost, "/tokens", request, &token)
	return token, err
}

// RevokeToken ends a token, and those that it made.
func (c *Client) RevokeToken(ctx context.Context, id int64) error {
	return c.Do(ctx, http.MethodDelete, fmt.Sprintf("/tokens/%d", id), nil, nil)
}

// SignInLink returns an address that signs a browser in as the caller. It works once, and not for long.
func (c *Client) SignInLink(ctx context.Context) (string, error) {
	var link api.SignInLink
	err := c.Do(ctx, http.MethodPost, "/sign-in-links", nil, &link)
	return c.Endpoint.URL + link.Path, err
}

// DeleteOutput deletes what a job has written, and has the server store no more of it.
func (c *Client) DeleteOutput(ctx context.Context, jobID int64) error {
	return c.Do(ctx, http.MethodDelete, fmt.Sprintf("/jobs/%d/output", jobID), nil, nil)
}

// Report sends all of a cluster's jobs, and returns the policy's orders.
func (c *Client) Report(ctx context.Context, listing api.Listing) (receipt api.Receipt, err error) {
	err = c.Do(ctx, http.MethodPost, "/scheduler/listings", listing, &receipt)
	return receipt, err
}

// Settle says what came of one of those orders.
func (c *Client) Settle(ctx context.Context, order int64, outcome api.Outcome) error {
	return c.Do(ctx, http.MethodPost, fmt.Sprint("/scheduler/actions/", order), outcome, nil)
}
