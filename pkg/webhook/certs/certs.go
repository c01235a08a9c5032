// Package certs decides what the webhook's Secret should hold. The server and the plugin share it.
//
// Each serving certificate has a CA of its own, whose key is thrown away. A renewal first adds the
// next CA to the bundle, and serves the next certificate only once the API server trusts it.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"
)

// Where the webhook lives. Its Secret, Service and Deployment share the name.
const (
	Namespace = "kubectl-machines"
	Name      = "kubectl-machines-webhook"
	// Host is the name that the API server expects in the certificate.
	Host = Name + "." + Namespace + ".svc"
)

// The Secret's keys.
const (
	bundleKey = "ca.crt"
	serving   = "tls"
	next      = "next"
)

const (
	lifetime    = 365 * 24 * time.Hour
	renewBefore = 90 * 24 * time.Hour
)

// Store is the data of the Secret.
type Store map[string][]byte

// Bundle returns the CAs that the hooks have to trust.
func (s Store) Bundle() []byte { return s[bundleKey] }

// Serving returns the certificate to serve, or why the API server would refuse it.
func (s Store) Serving(now time.Time) (*tls.Certificate, error) { return s.pair(serving, now) }

func (s Store) pair(name string, now time.Time) (*tls.Certificate, error) {
	if len(s[name+".crt"]) == 0 {
		return nil, errors.New("there is none")
	}
	pair, err := tls.X509KeyPair(s[name+".crt"], s[name+".key"])
	if err != nil {
		return nil, err
	}
	roots, err := cert.NewPoolFromBytes(s.Bundle())
	if err != nil {
		return nil, err
	}
	_, err = pair.Leaf.Verify(x509.VerifyOptions{DNSName: Host, Roots: roots, CurrentTime: now})
	return &pair, err
}

// Advance returns the store after the next step of a repair or renewal, or nil if none is due.
// trusted says that the hooks have had this store's bundle for a while.
func (s Store) Advance(now time.Time, trusted bool) (Store, error) {
	current, currentErr := s.pair(serving, now)
	_, nextErr := s.pair(next, now)
	switch {
	case nextErr == nil && (trusted || currentErr != nil):
		promoted := maps.Clone(s)
		promoted[serving+".crt"], promoted[serving+".key"] = s[next+".crt"], s[next+".key"]
		delete(promoted, next+".crt")
		delete(promoted, next+".key")
		return promoted, nil
	case currentErr != nil:
		return s.issue(serving, now)
	case nextErr != nil && current.Leaf.NotAfter.Sub(now) < renewBefore:
		return s.issue(next, now)
	default:
		return nil, nil
	}
}

// issue keeps the earlier CAs until they expire, since a replica may still serve what they signed.
func (s Store) issue(name string, now time.Time) (Store, error) {
	chain, key, err := cert.GenerateSelfSignedCertKeyWithOptions(cert.SelfSignedCertKeyOptions{Host: Host, MaxAge: lifetime})
	if err != nil {
		return nil, err
	}
	leafAndCA, err := cert.ParseCertsPEM(chain)
	if err != nil {
		return nil, err
	}
	earlier, _ := cert.ParseCertsPEM(s.Bundle()) // A broken bundle has nothing to keep.
	earlier = slices.DeleteFunc(earlier, func(ca *x509.Certificate) bool { return ca.NotAfter.Before(now) })
	issued := Store{}
	maps.Copy(issued, s)
	issued[name+".crt"], issued[name+".key"] = chain, key
	issued[bundleKey], err = cert.EncodeCertificates(append(earlier, leafAndCA[1])...)
	return issued, err
}
