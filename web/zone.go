package web

import (
	"net/http"
	"time"
	_ "time/tzdata" // a container may have no zones of its own
)

// zoneOf is the time zone that the reader's browser has named in a cookie, or else the server's.
func zoneOf(r *http.Request) *time.Location {
	if cookie, err := r.Cookie("rankwatch_zone"); err == nil {
		if zone, err := time.LoadLocation(cookie.Value); err == nil {
			return zone
		}
	}
	return time.Local
}
