//go:build e2e

package lab

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

// Issuer serves what an API server asks of an OIDC provider: its discovery document and its keys.
type Issuer struct {
	URL, CA string
	key     *rsa.PrivateKey
}

// StartIssuer runs one at the gateway until the test ends.
func StartIssuer(t testing.TB) *Issuer {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testenv.Must(t, err)
	chain, servingKey := gatewayCertificate(t)
	serving, err := tls.X509KeyPair([]byte(chain), []byte(servingKey))
	testenv.Must(t, err)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", Gateway+":0")
	testenv.Must(t, err)
	i := &Issuer{URL: "https://" + listener.Addr().String(), CA: chain, key: key}

	routes := http.NewServeMux()
	serve := func(path, format string, args ...any) {
		routes.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, format, args...)
		})
	}
	serve("/.well-known/openid-configuration", `{"issuer": %q, "jwks_uri": "%[1]s/keys", "id_token_signing_alg_values_supported": ["RS256"]}`, i.URL)
	serve("/keys", `{"keys": [{"kty": "RSA", "alg": "RS256", "e": "AQAB", "n": %q}]}`, base64.RawURLEncoding.EncodeToString(key.N.Bytes()))
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: routes}, TLS: &tls.Config{Certificates: []tls.Certificate{serving}}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return i
}

// gatewayCertificate returns one that no host trusts, with its CA after it.
func gatewayCertificate(t testing.TB) (chain, key string) {
	chainPEM, keyPEM, err := cert.GenerateSelfSignedCertKey(Gateway, nil, nil)
	testenv.Must(t, err)
	return string(chainPEM), string(keyPEM)
}

// Token returns a subject's ID token for the audience "lab".
func (i *Issuer) Token(t testing.TB, subject string) string {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"iss": %q, "aud": "lab", "sub": %q, "exp": %d}`, i.URL, subject, time.Now().Add(time.Hour).Unix())
	signed := encode([]byte(`{"alg": "RS256"}`)) + "." + encode(claims)
	digest := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(nil, i.key, crypto.SHA256, digest[:])
	testenv.Must(t, err)
	return signed + "." + encode(signature)
}
