package node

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

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// dialAPI goes through the SSH connection, since the endpoint may be private.
func (h *Host) dialAPI(ctx context.Context) (net.Conn, error) {
	conn, err := h.conn.Tunnel(ctx, net.JoinHostPort("127.0.0.1", kubeadm.APIPort))
	if !errors.Is(err, remote.ErrNoForwarding) {
		return conn, err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	conn, direct := h.conn.DialPort(ctx, kubeadm.APIPort)
	if direct == nil || strings.Contains(strings.ToLower(direct.Error()), "refused") {
		return conn, direct
	}
	return nil, plan.Failf("NoForwarding", "%w, and port %s cannot be reached without: %w", err, kubeadm.APIPort, direct).
		Thenf("allow it with DisableForwarding, AllowTcpForwarding and PermitOpen in sshd_config, or open that port to this computer")
}

// CheckWayToAPI finds out, before there is an API server, whether it will be in reach.
func (h *Host) CheckWayToAPI(ctx context.Context) {
	conn, err := h.dialAPI(ctx)
	if err == nil {
		_ = conn.Close()
	} else if errors.Is(err, remote.ErrNoForwarding) {
		h.Problems.Add(err)
	}
}

// FindsAPIServerAt reports whether a Kubernetes API server answers the host at that address.
func (h *Host) FindsAPIServerAt(ctx context.Context, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	conn, err := h.conn.Tunnel(ctx, address)
	if err != nil {
		return false
	}
	defer func() { _ = conn.Close() }()
	// No CA is trusted, so the handshake fails, and shows the certificate.
	err = tls.Client(conn, &tls.Config{ServerName: "kubernetes", RootCAs: x509.NewCertPool()}).HandshakeContext(ctx)
	unverified, answered := errors.AsType[*tls.CertificateVerificationError](err)
	return answered && slices.Contains(unverified.UnverifiedCertificates[0].DNSNames, "kubernetes")
}

// Connect reaches the API as the administrator, through any of the control planes. It sticks to
// none, since each restarts in an upgrade.
func (f *Fleet) Connect(ctx context.Context, controlPlanes ...*Host) (err error) {
	for i, first := range controlPlanes {
		if f.Client, err = f.connect(ctx, first, slices.Concat(controlPlanes[i:], controlPlanes[:i])); err == nil {
			return nil
		}
	}
	return err
}

func (f *Fleet) connect(ctx context.Context, first *Host, controlPlanes []*Host) (*kube.Client, error) {
	admin, err := kubeadm.Admin(first.AdminConf)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", first, err)
	}
	admin.ServerName = "kubernetes"
	config := &rest.Config{Host: "https://" + first.Endpoint, UserAgent: "kubectl-machines", TLSClientConfig: admin}
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	config.Dial = func(ctx context.Context, _, _ string) (conn net.Conn, err error) {
		for _, h := range controlPlanes {
			if conn, err = h.dialAPI(ctx); err == nil {
				break
			}
		}
		return conn, err
	}
	client, err := kube.Connect(ctx, config, f.Dialer.Terminal.Note)
	if err == nil {
		err = client.Ready(ctx) // One that is cut off from etcd still answers.
	}
	if err != nil && !errors.Is(err, remote.ErrNoForwarding) {
		next := "see `journalctl -u kubelet` there; nothing is changed while the cluster's state is unknown"
		if time.Now().After(first.CertsExpire) {
			next = "its certificates have expired: run `kubectl machines cluster renew-certs`"
		}
		return nil, plan.Failf("APIDown", "the API server on %s does not answer: %w", first, cmp.Or(errors.Unwrap(errors.Unwrap(err)), err)).Thenf("%s", next)
	}
	return client, err
}

// Refresh looks at a host again, after a change of ours.
func (f *Fleet) Refresh(ctx context.Context, h *Host) error {
	facts, err := kubeadm.Observe(ctx, h.conn, f.Cluster, false, nil)
	if err == nil {
		h.Facts = facts
	}
	return err
}

// overridden lets this run's flags win over what an earlier run has recorded.
func (a Access) overridden(route remote.Target) remote.Target {
	route.User, route.Jump = cmp.Or(a.User, route.User), cmp.Or(a.Jump, route.Jump)
	return route.WithoutMissingKey()
}

// hostOf returns the way to a Node: the recorded one, or else its address.
func (f *Fleet) hostOf(name string) *Host {
	node := f.NodeNamed(name)
	route, recorded := f.Cluster.Record.Hosts[name]
	if !recorded && node != nil && len(internalIPs(node)) > 0 {
		route.Address = internalIPs(node)[0]
	}
	route.Address = cmp.Or(route.Address, name)
	role := clusterfile.Worker
	if node != nil && IsControlPlane(node) {
		role = clusterfile.ControlPlane
	}
	h := f.NewHost(clusterfile.Host{Name: name, Address: route.Address, Roles: []clusterfile.Role{role}}, f.overridden(route))
	h.Node = node
	return h
}

// findPeer looks for a control plane that works, other than the named ones. Ready ones are tried first.
func (f *Fleet) findPeer(ctx context.Context, except ...string) error {
	var ready, others []*Host
	for _, node := range f.Nodes {
		if !IsControlPlane(node) || slices.Contains(except, node.Name) {
			continue
		}
		if NotReady(node) == "" {
			ready = append(ready, f.hostOf(node.Name))
		} else {
			others = append(others, f.hostOf(node.Name))
		}
	}
	var failures []string
	for _, h := range slices.Concat(ready, others) {
		f.Observe(ctx, h)
		if f.Classify(h); h.State == Joined {
			h.Problems.Add(f.AskEtcd(ctx, h))
		}
		if h.State == Joined && len(h.Problems) == 0 {
			return nil
		}
		failures = append(failures, fmt.Sprintf("%s is %s: %v", h, h.State, h.Problems))
	}
	return plan.Failf("NoControlPlane", "this needs SSH to another control plane: %s", plan.Listed(failures, "; ")).Thenf("check --ssh-user, --ssh-key and --ssh-jump")
}

// AskEtcd reads the list of members from the first control plane that can tell, which then serves as the peer.
func (f *Fleet) AskEtcd(ctx context.Context, controlPlanes ...*Host) (err error) {
	for _, h := range controlPlanes {
		var members kubeadm.Members
		if f.Cluster.OwnEtcd() {
			members, err = kubeadm.ListMembers(ctx, h.conn)
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", h, err)
			continue
		}
		// A member that is cut off may have an old list.
		f.Members, f.Peer = members, h
		if own := f.MemberOf(h); own == nil || own.Healthy {
			break
		}
	}
	if f.Peer != nil {
		return nil
	}
	return err
}

// leaveEtcd removes a member through the peer, and returns once the peer's list lacks it.
// etcd refuses changes for some seconds after the last one.
func (f *Fleet) leaveEtcd(ctx context.Context, gone kubeadm.Member) error {
	var last error
	err := kube.Await(ctx, func(ctx context.Context) (bool, error) {
		members, err := kubeadm.ListMembers(ctx, f.Peer.conn)
		if err == nil {
			if len(members.Without(gone)) == len(members) {
				return true, nil
			}
			if err := members.CheckRemoval(gone); err != nil {
				return false, err
			}
			err = f.Peer.Change(ctx, kubeadm.RemoveMember(gone))
		}
		if last = cmp.Or(err, last); err != nil && plan.ReasonOf(err) != "CommandFailed" {
			return false, err
		}
		return false, nil
	})
	if err != nil && ctx.Err() != nil && last != nil {
		return fmt.Errorf("on %s: %w", f.Peer, last)
	}
	return err
}
