package run

import (
	"encoding/pem"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/e2e/rig"
)

// siteCA puts the server behind TLS with a certificate that no system trusts.
func siteCA(t *testing.T, s *site) {
	target, err := url.Parse(s.URL)
	if err != nil {
		t.Fatal(err)
	}
	front := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(target))
	t.Cleanup(front.Close)
	ca := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	command := append([]string{"RANKWATCH_SERVER=" + front.URL}, rig.MPICH.Launch(1, "echo", "secret")...)

	untrusted := s.run(t, command...)
	if untrusted.finish(0); !strings.Contains(untrusted.Stderr(), "unknown authority") {
		t.Error("there is no warning about the certificate")
	}
	trusted := s.run(t, append([]string{"RANKWATCH_CA_FILE=" + ca}, command...)...)
	trusted.finish(0)
	trusted.awaitStored(0, "stdout", "secret\n")
}
