package doctor

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/client"
	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/endpoint"
	"github.com/rankwatch/rankwatch/internal/munge"
	"github.com/rankwatch/rankwatch/server/auth"
)

const maxSkew = 30 * time.Second

func checkServer(ctx context.Context, env identity.Env) []Finding {
	const t topic = "server"
	e, err := endpoint.Resolve(env.Get)
	if err != nil {
		return []Finding{t.fail("Set "+endpoint.ServerVariable+", or server in the config file's client section.", "%v", err)}
	}
	status, date, err := ping(ctx, e)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return []Finding{t.fail("Set "+endpoint.FingerprintVariable+" as the server printed it. Or set "+endpoint.CAFileVariable+
			" to the site's CA, and use the name that is on the certificate.", "%v", err)}
	}
	if err != nil {
		return []Finding{t.fail("Check the address, that the server listens on it, and any firewall.", "%v", err)}
	}
	if status != http.StatusOK {
		return []Finding{t.fail("Check the address and its path, and the server's log.", "%s/healthz answered %d", e.URL, status)}
	}
	reached := t.ok("%s answers", e.URL)
	if isLoopback(e.URL) && slices.ContainsFunc(all.Schedulers, maySubmit) {
		reached = t.warn("For jobs on other nodes, serve with --listen on an address that they reach.", "%s answers, but only on this host", e.URL)
	}
	return []Finding{reached, checkClock(date), checkSignIn(ctx, e, env)}
}

func ping(ctx context.Context, e endpoint.Endpoint) (status int, date string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, e.URL+"/healthz", nil)
	if err != nil {
		return 0, "", err
	}
	reply, err := e.HTTP.Do(request)
	if err != nil {
		return 0, "", err
	}
	return reply.StatusCode, reply.Header.Get("Date"), reply.Body.Close()
}

func isLoopback(address string) bool {
	u, err := url.Parse(address)
	return err == nil && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback())
}

func checkClock(date string) Finding {
	const t topic = "clock"
	there, err := http.ParseTime(date)
	if err != nil {
		return t.warn("Let the proxy pass the Date header on.", "the server does not say what time it is")
	}
	if skew := time.Since(there).Abs(); skew > maxSkew {
		return t.warn("Run NTP. MUNGE and the matching of a scheduler's records need clocks that agree.",
			"it is %s from the server's", skew.Round(time.Second))
	}
	return t.ok("agrees with the server's")
}

func checkSignIn(ctx context.Context, e endpoint.Endpoint, env identity.Env) Finding {
	const t topic = "sign-in"
	const getToken = "Set " + endpoint.TokenVariable + " to a token from `rankwatch token create`"
	proof := "the token"
	if e.Token == "" {
		proof = "MUNGE"
		if _, err := munge.Encode(ctx, env[munge.SocketVariable], e.Audience()); err != nil {
			return t.fail(getToken+", or start munged; "+munge.SocketVariable+" names its socket.", "there is no token, and %v", err)
		}
	}
	var caller api.Caller
	if err := client.New(e).Do(ctx, http.MethodGet, "/me", nil, &caller); err != nil {
		return t.fail(getToken+".", "the server does not accept %s: %v", proof, err)
	}
	switch {
	case !auth.OpenJob.Allows(caller.Role):
		return t.fail(getToken+" with the role user.", "a token of the role %s cannot report on jobs", caller.Role)
	case caller.User == "":
		return t.ok("%s is accepted, with the role %s", proof, caller.Role)
	default:
		return t.ok("%s is accepted, as %s", proof, caller.User)
	}
}
