package endpoint_test

import (
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/stubhost"
)

const (
	configFile = "/etc/haproxy/haproxy.cfg"
	usersOwn   = "global\n    daemon\n\nlisten web\n    bind :80\n"
)

func newBalancer(t *testing.T) stubhost.Host {
	h := stubhost.New(t)
	h.Write(configFile, usersOwn)
	h.Stub("haproxy", "! grep -q 'server bad' $3")
	return h
}

func edit(added endpoint.Backends, dropped ...string) string {
	return endpoint.EditBlock(kubeadm.Cluster{Name: "prod", Endpoint: "[fd00::1]:6443"}, added, dropped...).Text
}

func TestAnEditKeepsTheServersThatItDoesNotName(t *testing.T) {
	h := newBalancer(t)
	block := func() endpoint.Block { return endpoint.BlockIn(host.HAProxy{Config: h.Read(configFile)}) }
	one, ten, moved := endpoint.Backend{Name: "cp1", IP: "fd00::2"}, endpoint.Backend{Name: "cp10", IP: "fd00::3"}, endpoint.Backend{Name: "cp1", IP: "fd00::4"}
	h.Succeeds(edit(endpoint.Backends{ten}))
	h.Succeeds(edit(endpoint.Backends{one}))
	testenv.Equal(t, "the block", block(), endpoint.Block{Cluster: "prod", Backends: endpoint.Backends{one, ten}})
	h.Succeeds(edit(endpoint.Backends{moved}))
	testenv.Equal(t, "after a move", block().Backends, endpoint.Backends{moved, ten})
	h.Succeeds(edit(nil, "cp1"))
	testenv.Equal(t, "after a removal", block().Backends, endpoint.Backends{ten})
	testenv.Contains(t, h.Fails(edit(nil, "cp10")), "no control plane")
}

func TestABadConfigIsNotLoaded(t *testing.T) {
	h := newBalancer(t)
	h.Succeeds(edit(endpoint.Backends{{Name: "a", IP: "fd00::2"}}))
	good := h.Read(configFile)
	testenv.Contains(t, good, usersOwn, "server a [fd00::2]:6443")
	testenv.Lacks(t, h.Fails(edit(endpoint.Backends{{Name: "bad", IP: "fd00::3"}})), "reload")
	testenv.Equal(t, "the config", h.Read(configFile), good)
}

func TestRemovingTheBlockLeavesTheUsersOwnServices(t *testing.T) {
	h := newBalancer(t)
	h.Succeeds(edit(endpoint.Backends{{Name: "a", IP: "fd00::2"}}))
	testenv.Lacks(t, h.Succeeds(endpoint.RemoveBlock().Text), "disable")
	testenv.Equal(t, "the config", strings.TrimSpace(h.Read(configFile)), strings.TrimSpace(usersOwn))
}
