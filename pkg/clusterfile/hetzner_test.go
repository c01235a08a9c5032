package clusterfile_test

import (
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

func loadHetzner(section, more string) (*clusterfile.Cluster, error) {
	if !strings.Contains(section, "controlPlanes") {
		section += ", controlPlanes: {serverType: cx23}"
	}
	return clusterfile.Load("-", strings.NewReader("name: prod\nkubernetesVersion: v1.34.3\nhetzner: {location: nbg1, "+strings.TrimPrefix(section, ", ")+"}\n"+more))
}

func TestAHetznerSectionAsPeopleTypeIt(t *testing.T) {
	clean, err := loadHetzner(`allowSSHFrom: [203.0.113.7/32], openPorts: [{port: "443", protocol: tcp}, {port: 30000-32767, protocol: udp}],
  controlPlanes: {serverType: cx23}, workers: [{name: web, serverType: cx33, location: hel1}]`, "")
	testenv.Must(t, err)
	typed, err := loadHetzner(`AllowSshFrom: 203.0.113.7, openPorts: [{port: 443}, {port: 30000 - 32767, protocol: UDP}],
  controlPlanes: {serverType: CX23}, workers: [{name: Web, serverType: CX33, location: HEL1}]`, "")
	testenv.Must(t, err)
	testenv.Equal(t, "the file", typed, clean)
	testenv.Equal(t, "the workers", clean.Hetzner.Pools()[1], clusterfile.ServerPool{
		Name: "web", ServerType: "cx33", Image: "ubuntu-24.04", Count: 1, Locations: []string{"hel1"},
		Host: clusterfile.Host{Roles: []clusterfile.Role{clusterfile.Worker}},
	})
}

func TestAHetznerSectionImpliesAddonSettings(t *testing.T) {
	file, err := loadHetzner("", `addons:
  hcloud-csi: {env: {HCLOUD_VOLUME_EXTRA_LABELS: team=db}}
  cluster-autoscaler: {pools: [{name: small, serverType: cx23, location: nbg1, max: 1}]}`)
	testenv.Must(t, err)
	testenv.Equal(t, "the CNI", file.Network.CNI, "flannel")
	testenv.Equal(t, "hcloud-ccm", file.Addons.CCM, &clusterfile.CCM{
		Network: "prod", Routes: new(false), LoadBalancers: clusterfile.LoadBalancers{Location: "nbg1", UsePrivateIP: new(true)},
	})
	testenv.Equal(t, "the volumes' labels", file.Addons.CSI.Env["HCLOUD_VOLUME_EXTRA_LABELS"], "team=db,kubectl-machines.dev/from-cluster=prod")
	testenv.Equal(t, "the pools' network and firewall", file.Addons.Autoscaler.Network+" "+file.Addons.Autoscaler.Firewall, "prod prod")
}

func TestFaultsOfAHetznerSection(t *testing.T) {
	workers := func(pool string) string { return "workers: [{serverType: cx23, " + pool + "}]" }
	for _, c := range []struct{ section, more, want string }{
		{"", "hosts: [{address: a, roles: [control-plane]}]", "either hosts or hetzner"},
		{"", "endpoint: api.example.com", "into certSANs"},
		{"", "ssh: {user: ubuntu}", "is root"},
		{"", "addons: {hcloud-ccm: {network: other}}", "the servers' network, prod"},
		{"", "network: {podCIDR: '10.244.0.0/16,fd00:1::/56', serviceCIDR: '10.96.0.0/12,fd00:2::/112'}", "only IPv4"},
		{"", "network: {podCIDR: 10.244.0.0/24}", "room for 1 Nodes"},
		{"controlPlanes: {count: 3}", "", "hetzner.controlPlanes.serverType: it is needed"},
		{"controlPlanes: {count: 0, serverType: cx23}", "", "cluster destroy"},
		{"network: {range: 10.0.0.0/8}", "", "overlaps network.podCIDR"},
		{"network: {range: 10.0.0.0/25}", "", "/24 or larger"},
		{"network: {range: 192.0.2.0/24}", "", "inside 10.0.0.0/8"},
		{"network: {range: 10.0.0.0/16, existing: a}", "", "not both"},
		{"allowSSHFrom: []", "", "nobody or anybody"},
		{"allowSSHFrom: [203.0.113.7/24]", "", "write 203.0.113.7 for the one address, or 203.0.113.0/24 for all"},
		{"allowSSHFrom: [office]", "", "neither an address nor a CIDR"},
		{"openPorts: [{port: 90-80}]", "", "neither a port nor a range"},
		{"image: 'a,b=c'", "", "hetzner.image"},
		{workers("name: control-plane"), "", "another pool is called control-plane"},
		{workers("name: web, count: -1"), "", "not between 0 and 100"},
		{workers("name: web, count: 98"), "", "room for 98 beside the load balancer and one replacement"},
		{workers("name: " + strings.Repeat("w", 55)), "", "at most 63 characters"},
		{workers("name: web-eu"), "addons: {cluster-autoscaler: {pools: [{name: web, serverType: cx23, location: nbg1}]}}", "would overlap"},
	} {
		_, err := loadHetzner(c.section, c.more)
		if err == nil {
			t.Errorf("%+v is accepted", c)
			continue
		}
		testenv.Contains(t, err.Error(), c.want)
	}
}
