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
	"net"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/server/auth"
)

// certificateOf returns the site's certificate, or else the one that the database's
// first server made for its names.
func certificateOf(ctx context.Context, config Config, db *pgxpool.Pool, names []string) (tls.Certificate, error) {
	if config.TLSCert != "" {
		certificate, err := tls.LoadX509KeyPair(config.TLSCert, config.TLSKey)
		if err != nil {
			return certificate, fmt.Errorf("load the TLS certificate %s and its key %s: %w", config.TLSCert, config.TLSKey, err)
		}
		return certificate, nil
	}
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
