package endpoint

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"os"
	"regexp"
)

var fingerprintForm = regexp.MustCompile(`^sha256//[A-Za-z0-9+/]{43}=$`)

// Fingerprint names a certificate by its public key, as curl's --pinnedpubkey does.
func Fingerprint(certificate *x509.Certificate) string {
	sum := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)
	return "sha256//" + base64.StdEncoding.EncodeToString(sum[:])
}

func (e Endpoint) checkFingerprint(connection tls.ConnectionState) error {
	if Fingerprint(connection.PeerCertificates[0]) == e.Fingerprint {
		return nil
	}
	return &tls.CertificateVerificationError{
		Err: fmt.Errorf("it does not have the fingerprint %s: this is another server, or it has been given a new certificate", e.Fingerprint),
	}
}

func trust(path string) (*x509.CertPool, error) {
	certificates, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the site's CA: %w", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(certificates) {
		return nil, fmt.Errorf("read the site's CA: %s holds no PEM certificate", path)
	}
	return roots, nil
}
