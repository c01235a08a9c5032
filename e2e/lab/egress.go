//go:build e2e

package lab

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/bcrypt"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

// Where hosts find the proxy and the mirror.
const (
	ProxyAddress  = Gateway + ":3128"
	MirrorAddress = Gateway + ":5443"
)

// StartProxy runs tinyproxy with a login until the test ends, and closes the hosts' other ways out.
// It finds the package repositories, and no registry by its name.
func (u *User) StartProxy(login string) {
	u.T.Helper()
	u.Write("proxy/hosts", Gateway+" pkgs.k8s.io packages.lab\n")
	u.Write("proxy/config", "Port 3128\nListen "+Gateway+"\nTimeout 600\nMaxClients 100\nLogLevel Error\nBasicAuth "+strings.Replace(login, ":", " ", 1)+"\n")
	u.serve(ProxyAddress, u.Program("unshare", "--mount", "sh", "-ec", "mount --bind proxy/hosts /etc/hosts; exec tinyproxy -d -c proxy/config"))

	rule := strings.Fields("INPUT ! -i lo -p tcp -m multiport --dports 80,443,5443 -j REJECT")
	u.Start(u.Program("iptables", append([]string{"-I"}, rule...)...))().Exits(0)
	t := u.T
	t.Cleanup(func() {
		testenv.Must(t, exec.CommandContext(context.WithoutCancel(t.Context()), "iptables", append([]string{"-D"}, rule...)...).Run())
	})
}

// StartMirror runs a second registry with the lab's images and a login until the test ends, and writes its CA to mirror.pem.
// It also has CoreDNS where kubeadm looks for that in a repository other than its own.
func (u *User) StartMirror(login string) {
	u.T.Helper()
	user, password, _ := strings.Cut(login, ":")
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	testenv.Must(u.T, err)
	chain, key := gatewayCertificate(u.T)
	u.Write("mirror.pem", chain)
	u.Write("mirror/key", key)
	u.Write("mirror/logins", user+":"+string(hash)+"\n")
	u.Write("mirror/config", fmt.Sprintf(`{version: 0.1, log: {level: error}, storage: {filesystem: {rootdirectory: mirror/data}},
  http: {addr: %q, tls: {certificate: mirror.pem, key: mirror/key}}, auth: {htpasswd: {realm: lab, path: mirror/logins}}}`, MirrorAddress))
	const fill = `cp -as "$0" mirror/data; cd mirror/data/docker/registry/v2/repositories; cp -a coredns/coredns/* coredns`
	u.Start(u.Program("sh", "-ec", fill, filepath.Join(Dir(), "registry")))().Exits(0)
	u.serve(MirrorAddress, u.Program("docker-registry", "serve", "mirror/config"))
}

// serve runs a program until the test ends, and waits until it listens.
func (u *User) serve(address string, server *exec.Cmd) {
	u.T.Helper()
	testenv.Must(u.T, server.Start())
	u.T.Cleanup(func() { _ = server.Wait() }) // The test's context has killed it.
	u.Until(server.Args[0]+" listens", func() bool {
		conn, err := new(net.Dialer).DialContext(u.T.Context(), "tcp", address)
		return err == nil && conn.Close() == nil
	})
}
