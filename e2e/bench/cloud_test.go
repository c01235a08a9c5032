//go:build e2e

package bench

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/simcloud"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/sshd"
)

// BenchmarkManyServers gives each server the 11 seconds that a stock image takes at Hetzner.
func BenchmarkManyServers(b *testing.B) {
	c := simcloud.New(newEnv(b))
	c.Project.SetActionTime("create_server", 11*time.Second)
	c.Write("controlPlanes: {count: 3, serverType: cx23}, workers: [{name: web, count: 87, serverType: cx23}]", "")
	requests := func() float64 {
		defer c.Proxy.Reset()
		return float64(len(c.Proxy.Requests(func(r faultproxy.Request) bool { return strings.HasPrefix(r.Path, "/v1/") })))
	}
	created := measure(c.Env, c.Command(c.Args("apply --yes")...))
	figure("Hetzner requests to create 90 simulated servers and their cluster", requests(), 600)
	figure("MB of that apply", created.megabytes, 150)
	measure(c.Env, c.Command(c.Args("apply")...))
	figure("Hetzner requests of an apply with nothing to do", requests(), 20)
}

// BenchmarkTokenToReady starts both sides from an empty project, whose servers have Kubernetes and its images.
func BenchmarkTokenToReady(b *testing.B) {
	manifests := "--manifests-from=" + testenv.Data(b, "addons")
	emptyProject := func() *lab.User {
		u, cloud := lab.EmptyProject(b)
		u.Write("cluster.yaml", fmt.Sprintf(`{name: lab, kubernetesVersion: v1.34.3, addons: {hcloud-ccm: {env: {HCLOUD_ENDPOINT: %q}}},
  hetzner: {location: nbg1, controlPlanes: {serverType: cx23}, workers: [{name: web, count: 2, serverType: cx23}]}}`, cloud.Endpoint))
		return u
	}
	var ours, theirs cost
	for range rounds {
		u := emptyProject()
		u.Write("addons.yaml", u.Kubectl("machines addons template -f cluster.yaml --show-secrets", manifests))
		awaitIdle()
		theirs = theirs.best(timed(func() { scriptedCluster(b, u) }))
		ours = ours.best(applyCluster(emptyProject(), manifests))
	}
	ratio("token to Ready, one control plane and two workers, to a script", ours, theirs, 1.15)
}

// cloudScript does what the plugin does, with no checks: hcloud-go for the API, and ssh for the rest.
type cloudScript struct {
	b      *testing.B
	u      *lab.User
	client *hcloud.Client
	order  hcloud.ServerCreateOpts
}

func scriptedCluster(b *testing.B, u *lab.User) {
	poll := hcloud.WithPollOpts(hcloud.PollOpts{BackoffFunc: hcloud.ConstantBackoff(500 * time.Millisecond)})
	s := &cloudScript{b: b, u: u, client: hcloud.NewClient(hcloud.WithEndpoint(u.Vars["HCLOUD_ENDPOINT"]), hcloud.WithToken(u.Vars["HCLOUD_TOKEN"]), poll)}
	balancer := s.foundation(b.Context())
	servers := make([]*hcloud.Server, 3)
	inParallel(b, len(servers), func(i int) (err error) {
		servers[i], err = s.server(b.Context(), fmt.Sprint("server", i))
		return err
	})
	target := hcloud.LoadBalancerAddServerTargetOpts{Server: servers[0], UsePrivateIP: new(true)}
	action, _, err := s.client.LoadBalancer.AddServerTarget(b.Context(), balancer, target)
	testenv.Must(b, err)
	testenv.Must(b, s.client.Action.WaitFor(b.Context(), action))
	testenv.Must(b, s.shell(fmt.Sprintf(`
k() { on %[1]s kubectl --kubeconfig /etc/kubernetes/admin.conf "$@"; }
on %[1]s kubeadm init --kubernetes-version v1.34.3 --pod-network-cidr 10.244.0.0/16 --apiserver-advertise-address %[4]s \
	--control-plane-endpoint %[5]s --apiserver-cert-extra-sans %[6]s >init.log
k apply -f - <addons.yaml
join=$(tail -n 2 init.log)
on %[2]s "$join" &
on %[3]s "$join"
wait $!
k rollout status -n kube-flannel daemonset/kube-flannel-ds
k wait --for=condition=Ready --timeout=10m nodes --all
k wait --for=jsonpath={.spec.providerID} --timeout=10m nodes --all
k rollout status -n kube-system deployment/coredns`,
		servers[0].PublicNet.IPv4.IP, servers[1].PublicNet.IPv4.IP, servers[2].PublicNet.IPv4.IP,
		servers[0].PrivateNet[0].IP, balancer.PrivateNet[0].IP, balancer.PublicNet.IPv4.IP)))
}

func (s *cloudScript) shell(script string) error {
	const on = `on() { host=$1; shift; ssh -F none -i .ssh/id_ed25519 -o BatchMode=yes -o UserKnownHostsFile="known-$host" "root@$host" "$@"; }`
	if output, err := s.u.Program("sh", "-ec", on+"\n"+script).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

func (s *cloudScript) foundation(ctx context.Context) *hcloud.LoadBalancer {
	_, subnet, _ := net.ParseCIDR("10.0.0.0/24")
	_, anywhere, _ := net.ParseCIDR("0.0.0.0/0")
	key, _, err := s.client.SSHKey.Create(ctx, hcloud.SSHKeyCreateOpts{Name: "lab", PublicKey: sshd.PublicKey(s.b, s.u.Home+"/.ssh/id_ed25519")})
	testenv.Must(s.b, err)
	network, _, err := s.client.Network.Create(ctx, hcloud.NetworkCreateOpts{
		Name: "lab", IPRange: subnet, Subnets: []hcloud.NetworkSubnet{{Type: "cloud", IPRange: subnet, NetworkZone: "eu-central"}},
	})
	testenv.Must(s.b, err)
	group, _, err := s.client.PlacementGroup.Create(ctx, hcloud.PlacementGroupCreateOpts{Name: "lab", Type: "spread"})
	testenv.Must(s.b, err)
	firewall, _, err := s.client.Firewall.Create(ctx, hcloud.FirewallCreateOpts{
		Name: "lab", Rules: []hcloud.FirewallRule{{Direction: "in", Protocol: "tcp", Port: new("22"), SourceIPs: []net.IPNet{*anywhere}}},
	})
	testenv.Must(s.b, err)
	check := &hcloud.LoadBalancerCreateOptsServiceHealthCheck{
		Protocol: "http", Interval: new(3 * time.Second), Timeout: new(3 * time.Second), Retries: new(2),
		HTTP: &hcloud.LoadBalancerCreateOptsServiceHealthCheckHTTP{Path: new("/readyz"), TLS: new(true)},
	}
	created, _, err := s.client.LoadBalancer.Create(ctx, hcloud.LoadBalancerCreateOpts{
		Name: "lab", LoadBalancerType: &hcloud.LoadBalancerType{Name: "lb11"}, Location: &hcloud.Location{Name: "nbg1"}, Network: network,
		Services: []hcloud.LoadBalancerCreateOptsService{{Protocol: "tcp", ListenPort: new(6443), DestinationPort: new(6443), HealthCheck: check}},
	})
	testenv.Must(s.b, err)
	testenv.Must(s.b, s.client.Action.WaitFor(ctx, append(firewall.Actions, created.Action)...))
	balancer, _, err := s.client.LoadBalancer.GetByID(ctx, created.LoadBalancer.ID)
	testenv.Must(s.b, err)
	s.order = hcloud.ServerCreateOpts{
		ServerType:     &hcloud.ServerType{Name: "cx23"},
		Image:          &hcloud.Image{Name: "ubuntu-24.04"},
		Location:       &hcloud.Location{Name: "nbg1"},
		SSHKeys:        []*hcloud.SSHKey{key},
		Networks:       []*hcloud.Network{network},
		Firewalls:      []*hcloud.ServerCreateFirewall{{Firewall: *firewall.Firewall}},
		PlacementGroup: group.PlacementGroup,
	}
	return balancer
}

// server boots one with a known host key, replaces that key, and prepares it for kubeadm.
func (s *cloudScript) server(ctx context.Context, name string) (*hcloud.Server, error) {
	key := sshd.NewKey(s.b, "ed25519", "")
	order := s.order
	order.Name = name
	order.UserData = fmt.Sprintf("#cloud-config\nssh_keys: {ed25519_private: %q, ed25519_public: %q}\n", testenv.ReadFile(s.b, key), sshd.PublicKey(s.b, key))
	created, _, err := s.client.Server.Create(ctx, order)
	if err != nil {
		return nil, err
	}
	if err := s.client.Action.WaitFor(ctx, append(created.NextActions, created.Action)...); err != nil {
		return nil, err
	}
	server, _, err := s.client.Server.GetByID(ctx, created.Server.ID)
	if err != nil {
		return nil, err
	}
	return server, s.shell(fmt.Sprintf(`echo "%[1]s %[2]s" >known-%[1]s
until on %[1]s true; do sleep 0.2; done
new=$(on %[1]s 'cloud-init status --wait >/dev/null; cd /etc/ssh; rm ssh_host_ed25519_key*
	ssh-keygen -q -t ed25519 -N "" -f ssh_host_ed25519_key; systemctl reload ssh; cat ssh_host_ed25519_key.pub')
echo "%[1]s $new" >known-%[1]s
until on %[1]s 'sysctl -w net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1
	echo KUBELET_EXTRA_ARGS=--cloud-provider=external --node-ip=%[3]s >/etc/default/kubelet'; do sleep 0.2; done`,
		server.PublicNet.IPv4.IP, sshd.PublicKey(s.b, key), server.PrivateNet[0].IP))
}
