// Package api has the JSON types of rankwatch's REST API, which the server and its
// clients share.
package api

// Root starts the path of every operation.
const Root = "/api/v1"
