package client

import (
	"context"
	"fmt"
	"net/http"

	"github.com/rankwatch/rankwatch/api"
)

// Report sends all of a cluster's jobs, and returns the policy's orders.
func (c *Client) Report(ctx context.Context, listing api.Listing) (receipt api.Receipt, err error) {
	err = c.Do(ctx, http.MethodPost, "/scheduler/listings", listing, &receipt)
	return receipt, err
}

// Settle says what came of one of those orders.
func (c *Client) Settle(ctx context.Context, order int64, outcome api.Outcome) error {
	return c.Do(ctx, http.MethodPost, fmt.Sprint("/scheduler/actions/", order), outcome, nil)
}
