package server

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/server/auth"
)

// siteCertificate is the pair of files that a site gave, which it may renew while we run.
type siteCertificate struct {
	certFile, keyFile string
	log               *slog.Logger

	mutex   sync.Mutex
	current *tls.Certificate
	readAt  time.Time
}

// at keeps the last good certificate while the files do not make one, as in the middle of a renewal.
func (c *siteCertificate) at(now time.Time) (*tls.Certificate, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if now.Sub(c.readAt) < time.Minute {
		return c.current, nil
	}
	c.readAt = now
	switch certificate, err := tls.LoadX509KeyPair(c.certFile, c.keyFile); {
	case err == nil:
		c.current = &certificate
	case c.current == nil:
		return nil, fmt.Errorf("load the TLS certificate %s and its key %s: %w", c.certFile, c.keyFile, err)
	default:
		c.log.Warn("keeping the earlier TLS certificate", "error", err)
	}
	return c.current, nil
}

// ownCertificate returns the one that the database's first server made for its names.
func ownCertificate(ctx context.Context, config Config, db *pgxpool.Pool, names []string) (tls.Certificate, error) {
	if public, err := auth.ParseWebURL(config.PublicURL); err == nil {
		names = append([]string{public.Hostname()}, names...)
	}
	pair, err := selfSigned(names)
	if err == nil {
		// The update changes nothing; it makes the row that won a race come back.
		err = db.QueryRow(ctx, `
			INSERT INTO own_certificate (pem) VALUES ($1)
			ON CONFLICT (only_row) DO UPDATE SET only_row = true RETURNING pem`, pair).Scan(&pair)
	}
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("make the server's own certificate: %w", err)
	}
	return tls.X509KeyPair(pair, pair)
}

// selfSigned returns a certificate and its key as PEM. Hooks carry its fingerprint,
// so it must never need renewing.
func selfSigned(names []string) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "rankwatch"},
		NotBefore: time.Now().AddDate(0, 0, -1), NotAfter: time.Now().AddDate(100, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), err
}
