package host_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/pki"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/stubhost"
)

// stubConn runs scripts on a stub host. It counts the locks, and holds each for as long as the test.
type stubConn struct {
	remote.Conn
	host  stubhost.Host
	locks atomic.Int32
}

func (c *stubConn) Dial(context.Context, remote.Target) (remote.Conn, error) { return c, nil }

func (c *stubConn) Address() string { return "192.0.2.1" }

func (c *stubConn) Run(_ context.Context, script remote.Script) (string, error) {
	if script.Input == nil {
		return c.host.Try(script.Text)
	}
	c.locks.Add(1)
	script.OnReady()
	<-c.host.Context().Done()
	return "", nil
}

// observe returns the facts that the real script finds on a stub host.
func observe(h stubhost.Host) (host.Facts, error) {
	h.Write("/etc/os-release", `PRETTY_NAME="Debian 12"`)
	h.Write("/proc/meminfo", "MemTotal: 4096000 kB\n")
	h.Write("/proc/net/tcp", "0: 00000000:0016 00000000:0000 0A\n")
	h.Stub("ip", `case $2 in address) echo '2: eth0 inet 192.0.2.1/24' ;; -4) echo default via 192.0.2.254 dev eth0 ;; esac`)
	for name, code := range map[string]string{"uname": "echo box", "nproc": "echo 2", "flock": "", "timeout": ""} {
		h.Stub(name, code)
	}
	connections := host.NewConnections(&stubConn{host: h})
	return connections.Observe(h.Context(), remote.Target{}, host.Query{Software: software()}, nil)
}

func TestTheScriptAndItsReaderAgree(t *testing.T) {
	h := stubhost.New(t)
	h.Write("/etc/machine-id", "abc\n")
	h.Write(host.APIServerManifest, "spec: {containers: [{image: 'example.com/kube-apiserver:v1.34.1', command: [--advertise-address=10.0.0.2]}]}")
	facts, err := observe(h)
	testenv.Must(t, err)
	got := fmt.Sprintln(facts.Hostname, facts.MachineID, facts.System, facts.CPUs, facts.MemoryMB, facts.Defaults, facts.Ports,
		facts.Kubeadm, facts.Kubelet, facts.Containerd, facts.RunsAPIServer(), facts.ControlPlane.Version(), facts.ControlPlane.AdvertiseAddress())
	testenv.Equal(t, "the facts", got, "box abc Debian 12 2 4000 [192.0.2.1] [22] v1.34.3 v1.34.3 1.7.28 true v1.34.1 10.0.0.2\n")
	testenv.Equal(t, "the missing set-up", facts.MissingSetup, []string{host.BootStep})
}

func TestOnlyAUnitThatShouldBeStartedCountsAsStopped(t *testing.T) {
	for systemctl, want := range map[string][]string{
		`case "$*" in 'is-active kubelet') echo active ;; esac`:                     nil,
		`case "$*" in 'is-active kubelet') echo activating; exit 3 ;; esac`:         nil,
		`case $1 in is-active) echo failed; exit 3 ;; esac`:                         {"containerd", "kubelet"},
		`case $1 in is-active) echo inactive; exit 3 ;; is-enabled) exit 1 ;; esac`: {"kubelet"},
	} {
		h := stubhost.New(t)
		h.Stub("systemctl", systemctl)
		facts, err := observe(h)
		testenv.Must(t, err)
		testenv.Equal(t, systemctl, facts.Stopped, want)
	}
}

func TestAMarkerHoldsOnlyForItsOwnCA(t *testing.T) {
	ca, _, err := cert.GenerateSelfSignedCertKey("kubernetes", nil, nil)
	testenv.Must(t, err)
	hashes, err := pki.CAHashes(ca)
	testenv.Must(t, err)
	for marker, want := range map[string]string{
		`{"format":1,"cluster":"prod","stage":"done"}`:                             "prod", // As the first release writes it.
		host.ProgressMarker{Cluster: "prod", CAHash: hashes[0]}.At(host.Done):      "prod",
		host.ProgressMarker{Cluster: "prod", CAHash: "sha256:other"}.At(host.Done): "",
	} {
		h := stubhost.New(t)
		h.Write("/etc/kubernetes/pki/ca.crt", string(ca))
		h.Write("/var/lib/kubectl-machines/host.json", marker)
		facts, err := observe(h)
		testenv.Must(t, err)
		testenv.Equal(t, "the cluster by "+marker, facts.Marker.Cluster, want)
	}
}

func TestAMachineIsLockedOnceWhateverTheRoute(t *testing.T) {
	conn := &stubConn{host: stubhost.New(t)}
	connections := host.NewConnections(conn)
	lock := func(address, bootID string) {
		facts := host.Facts{MachineID: "cloned", BootID: bootID}
		if err := connections.Handle(remote.Target{Address: address}, facts).Lock(t.Context()); err != nil {
			t.Error(err)
		}
	}
	var group sync.WaitGroup
	group.Go(func() { lock("public", "first") })
	group.Go(func() { lock("private", "first") })
	group.Go(func() { lock("another", "second") })
	group.Wait()
	testenv.Equal(t, "locks", conn.locks.Load(), 2)
}
