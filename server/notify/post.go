package notify

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

const (
	postTimeout   = 10 * time.Second
	minSecret     = 16
	maxRetryAfter = time.Hour
)

// failure is why a message was not taken, and what to do about it. Its text never
// holds the route's URL, which is a credential.
type failure struct {
	reason     string
	hopeless   bool // this message will never be taken, though others may
	personal   bool // it is about a mail's recipient, and not the route
	retryAfter time.Duration
}

func (f *failure) Error() string { return f.reason }

// errorWord is how Slack explains a refusal. Longer answers may echo the URL.
var errorWord = regexp.MustCompile(`^[a-z]+(_[a-z]+){1,5}$`)

func post(ctx context.Context, route Route, m message) *failure {
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	request, err := newRequest(ctx, route, m)
	if err != nil {
		return &failure{reason: withoutURL(err).Error(), hopeless: true}
	}
	// A redirect would turn the POST into a GET, which would look like success.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return &failure{reason: withoutURL(err).Error()}
	}
	defer response.Body.Close()
	status := response.StatusCode
	if status/100 == 2 {
		return nil
	}
	reason := fmt.Sprintf("the service answered %d %s", status, http.StatusText(status))
	if body, _ := io.ReadAll(io.LimitReader(response.Body, 100)); errorWord.Match(body) {
		reason += ": " + string(body)
	}
	// A 403 or 404 is a fault of the route, which someone can mend; the message waits for that.
	hopeless := status == http.StatusBadRequest || status == http.StatusRequestEntityTooLarge || status == http.StatusUnprocessableEntity
	return &failure{reason: reason, hopeless: hopeless, retryAfter: retryAfter(response.Header.Get("Retry-After"))}
}

func newRequest(ctx context.Context, route Route, m message) (*http.Request, error) {
	body, err := json.Marshal(services[route.Service].encode(m))
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, route.URL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "rankwatch")
	if route.Service == "webhook" {
		err = sign(request.Header, route.Secret, m.id, body)
	}
	return request, err
}

func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

// retryAfter reads the header in either of its forms, seconds or a date.
func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if date, err := http.ParseTime(header); err == nil {
		return min(time.Until(date), maxRetryAfter)
	}
	return 0
}

// sign adds the headers of the Standard Webhooks scheme.
func sign(header http.Header, secret, id string, body []byte) error {
	signer, err := newSigner(secret)
	if err != nil {
		return err
	}
	now := time.Now()
	signature, err := signer.Sign(id, now, body)
	header.Set(webhooks.HeaderWebhookID, id)
	header.Set(webhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	header.Set(webhooks.HeaderWebhookSignature, signature)
	return err
}

// newSigner signs with the secret's own bytes, or, after "whsec_", what it encodes.
func newSigner(secret string) (*webhooks.Webhook, error) {
	key := []byte(secret)
	if encoded, ok := strings.CutPrefix(secret, "whsec_"); ok {
		var err error
		if key, err = base64.StdEncoding.DecodeString(encoded); err != nil {
			return nil, errors.New("the secret starts with whsec_, but the rest is not base64")
		}
	}
	if len(key) < minSecret {
		return nil, fmt.Errorf("a webhook needs a secret of at least %d bytes to sign with", minSecret)
	}
	return webhooks.NewWebhookRaw(key)
}
