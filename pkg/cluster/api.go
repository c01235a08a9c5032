package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/pki"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// Connect reaches the API as the administrator, through any of the control planes.
// The client sticks to none of them, since each restarts in an upgrade.
func (s *Session) Connect(ctx context.Context, controlPlanes Hosts) error {
	err := plan.Failf(reason.APIDown, "no control plane that was reached runs an API server").
		Thenf("check the control planes in the file")
	for i := range controlPlanes {
		err = s.connectInOrder(ctx, slices.Concat(controlPlanes[i:], controlPlanes[:i]))
		if err == nil {
			return nil
		}
	}
	return err
}

// Reconnect is Connect after a change that has made new credentials. It waits for the API server to start.
func (s *Session) Reconnect(ctx context.Context, spec Spec, controlPlanes Hosts) error {
	var current Hosts
	for _, old := range controlPlanes {
		h := s.gatherFactsOf(ctx, host.Query{Software: spec.Cluster.Software()}, old.Spec)
		if h.Err != nil {
			return fmt.Errorf("%s: %w", h, h.Err)
		}
		current = append(current, h)
	}
	return kube.RetryTransient(ctx, func(ctx context.Context) error { return s.Connect(ctx, current) })
}

// connectInOrder uses the credentials of the first control plane.
func (s *Session) connectInOrder(ctx context.Context, controlPlanes Hosts) error {
	first := controlPlanes[0]
	credentials, err := pki.AdminCredentials(first.Facts.ControlPlane.AdminConf)
	if err != nil {
		return fmt.Errorf("%s: %w", first, err)
	}
	credentials.ServerName = "kubernetes"
	config := &rest.Config{Host: "https://" + first.Facts.Endpoint, UserAgent: "kubectl-machines", TLSClientConfig: credentials}
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	config.Dial = func(ctx context.Context, _, _ string) (conn net.Conn, err error) {
		for _, h := range controlPlanes {
			conn, err = s.dialAPI(ctx, h)
			if err == nil {
				break
			}
		}
		return conn, err
	}
	client, err := kube.Connect(ctx, config, s.Note)
	if err == nil {
		err = client.Ready(ctx) // One that is cut off from etcd still answers.
	}
	if err != nil {
		return explainAPIDown(first, err)
	}
	s.UseAPI(client)
	return nil
}

func explainAPIDown(h *Host, err error) error {
	if errors.Is(err, remote.ErrNoForwarding) {
		return err
	}
	next := "see `journalctl -u kubelet` there; nothing is changed while the cluster's state is unknown"
	if stopped := h.CheckServices(); stopped != nil {
		next = plan.NextOf(stopped)
	}
	if time.Now().After(h.Facts.ControlPlane.CertsExpire) {
		next = "its certificates have expired: run `kubectl machines cluster renew-certs`"
	}
	// The outer errors speak of a kubeconfig, and the user has given none.
	cause := cmp.Or(errors.Unwrap(errors.Unwrap(err)), err)
	if isRefused(cause) { // A tunnel's own words for that read like a failed login.
		cause = fmt.Errorf("the connection to its port %s is refused", kubeadm.APIPort)
	}
	return plan.Failf(reason.APIDown, "the API server on %s does not answer: %w", h, cause).Thenf("%s", next)
}

func isRefused(err error) bool { return strings.Contains(strings.ToLower(err.Error()), "refused") }

// dialAPI connects to a control plane's API server through SSH, since the endpoint may be private.
// Where sshd forbids tunnels, it tries the port itself.
func (s *Session) dialAPI(ctx context.Context, h *Host) (net.Conn, error) {
	conn, tunnelErr := s.On(h).Tunnel(ctx, net.JoinHostPort("127.0.0.1", kubeadm.APIPort))
	if !errors.Is(tunnelErr, remote.ErrNoForwarding) {
		return conn, tunnelErr
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	conn, err := s.On(h).DialPort(ctx, kubeadm.APIPort)
	if err == nil || isRefused(err) {
		return conn, err
	}
	return nil, plan.Failf(reason.NoForwarding, "%w, and port %s cannot be reached without: %w", tunnelErr, kubeadm.APIPort, err).
		Thenf("allow it with DisableForwarding, AllowTcpForwarding and PermitOpen in sshd_config, or open that port to this computer")
}

// CheckWayToAPI returns an error if an API server on the host would be out of our reach. None has to run yet.
func (s *Session) CheckWayToAPI(ctx context.Context, h *Host) error {
	conn, err := s.dialAPI(ctx, h)
	if err == nil {
		_ = conn.Close()
	}
	if errors.Is(err, remote.ErrNoForwarding) {
		return err
	}
	return nil
}

// HasTunnels reports whether the host's sshd lets us reach what listens only on its loopback.
func (s *Session) HasTunnels(ctx context.Context, h *Host) bool {
	conn, err := s.On(h).Tunnel(ctx, net.JoinHostPort("127.0.0.1", kubeadm.APIPort))
	if err == nil {
		_ = conn.Close()
	}
	return !errors.Is(err, remote.ErrNoForwarding)
}

// FindsAPIServerAt reports whether a Kubernetes API server answers the host at that address.
func (s *Session) FindsAPIServerAt(ctx context.Context, h *Host, address string) bool {
	return apiCertificateAt(ctx, s.On(h).Tunnel, address) != nil
}

// FindsClusterAt reports whether an API server of that CA answers at the address: to the host, or to this computer if that is nil.
func (s *Session) FindsClusterAt(ctx context.Context, h *Host, address string, ca *x509.Certificate) bool {
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	if h != nil {
		dial = s.On(h).Tunnel
	}
	certificate := apiCertificateAt(ctx, dial, address)
	return certificate != nil && certificate.CheckSignatureFrom(ca) == nil
}

// apiCertificateAt returns the certificate of the API server at an address, or nil if none answers.
func apiCertificateAt(ctx context.Context, dial func(context.Context, string) (net.Conn, error), address string) *x509.Certificate {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	conn, err := dial(ctx, address)
	if err != nil {
		return nil
	}
	defer func() { _ = conn.Close() }()
	// No CA is trusted, so the handshake fails, and shows the certificate.
	err = tls.Client(conn, &tls.Config{ServerName: "kubernetes", RootCAs: x509.NewCertPool()}).HandshakeContext(ctx)
	unverified, answered := errors.AsType[*tls.CertificateVerificationError](err)
	if !answered || !slices.Contains(unverified.UnverifiedCertificates[0].DNSNames, "kubernetes") {
		return nil
	}
	return unverified.UnverifiedCertificates[0]
}
