package server

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestARenewedCertificateIsTakenUp(t *testing.T) {
	file := filepath.Join(t.TempDir(), "pair.pem")
	site, now := &siteCertificate{certFile: file, keyFile: file, log: slog.New(slog.DiscardHandler)}, time.Now()
	for _, step := range []struct{ written, served string }{{"first", "first"}, {"", "first"}, {"renewed", "renewed"}} {
		pair, err := selfSigned([]string{step.written})
		if step.written == "" {
			pair = pair[:len(pair)/2]
		}
		if err != nil || os.WriteFile(file, pair, 0o600) != nil {
			t.Fatal("cannot write a certificate:", err)
		}
		now = now.Add(time.Minute)
		if got, err := site.at(now); err != nil || got.Leaf.DNSNames[0] != step.served {
			t.Fatalf("after writing %q: %v", step.written, err)
		}
	}
}
