package ops

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/settings"
)

// Import returns the file whose apply restarts nothing in a running cluster, and notes on what it leaves out.
func Import(ctx context.Context, client *kube.Client) (*clusterfile.Cluster, []string, error) {
	session := &cluster.Session{}
	session.UseAPI(client)
	state, err := cluster.ObserveAPI(ctx, session)
	if err != nil {
		return nil, nil, err
	}
	live := settings.Live{Cluster: state.Cluster, History: state.Record.Settings}
	if live.Pods, err = client.Pods().List(ctx, metav1.NamespaceSystem, "tier=control-plane"); err != nil {
		return nil, nil, err
	}
	if live.KubeletConfig, err = kubeadm.ReadKubeletConfig(ctx, client); err != nil {
		return nil, nil, err
	}
	return fileOf(state, live)
}

func fileOf(state cluster.State, live settings.Live) (file *clusterfile.Cluster, notes []string, err error) {
	if len(state.Record.Servers) > 0 {
		return nil, nil, plan.Failf(reason.FixedSetting, "this cluster's servers come from a file with a hetzner section, which the cluster does not keep").
			Thenf("start from `kubectl machines cluster example hetzner` with the name %s; a dry run of its apply shows what differs", state.Cluster.Name)
	}
	c := state.Cluster
	file = &clusterfile.Cluster{
		Name:              c.Name,
		KubernetesVersion: c.Version,
		CertSANs:          c.CertSANs,
		Network:           clusterfile.Network{PodCIDR: c.PodCIDR, ServiceCIDR: c.ServiceCIDR, CNI: clusterfile.NoCNI},
		Packages:          c.Packages,
	}
	if c.IsNodeLocal() {
		file.Balancer = clusterfile.NodeLocal
	} else if !state.EndpointIsOneControlPlane() {
		file.Endpoint = c.Endpoint
	}
	notes = []string{"the pod network, add-ons and charts are not in the file, and stay as they are"}
	if state.Record.Name != "" {
		notes = append(notes, "the cluster does not keep the backups section, or a single host's kubelet.config; an apply removes those unless you add them")
	}
	if err := c.Software().Supported(); err != nil {
		notes = append(notes, err.Error()+"; upgrade with kubeadm first")
	}
	notes = append(notes, addHosts(file, state)...)
	notes = append(notes, live.Express(file)...)

	// A copy is checked, so that the file gets no defaults.
	text, err := file.Text(nil)
	if err != nil {
		return nil, nil, err
	}
	if _, err := clusterfile.Load("-", strings.NewReader(text)); err != nil {
		notes = append(notes, "the file needs an edit before it is valid: "+err.Error())
	}
	return file, notes, nil
}

// addHosts lists the control planes first.
func addHosts(file *clusterfile.Cluster, state cluster.State) (notes []string) {
	var owned, otherRuntime []string
	var workers []clusterfile.Host
	for _, n := range state.Nodes {
		switch {
		case node.IsControlPlane(n):
			file.Hosts = append(file.Hosts, hostOf(n, state))
		case machineOf(n) != "" || n.Labels[addons.PoolLabel] != "":
			owned = append(owned, n.Name)
		default:
			workers = append(workers, hostOf(n, state))
		}
		if runtime := n.Status.NodeInfo.ContainerRuntimeVersion; runtime != "" && !strings.HasPrefix(runtime, "containerd:") {
			otherRuntime = append(otherRuntime, n.Name)
		}
	}
	file.Hosts = append(file.Hosts, workers...)
	if route := state.Record.Balancer; route != nil {
		ssh := clusterfile.SSH{User: route.User, Port: route.Port, Jump: route.Jump}
		file.Hosts = append(file.Hosts, clusterfile.Host{Address: route.Address, Roles: []clusterfile.Role{clusterfile.LoadBalancer}, SSH: ssh})
	}
	if len(owned) > 0 {
		notes = append(notes, "left out, since a Machine or the autoscaler owns them: "+plan.Listed(owned, ", "))
	}
	if len(otherRuntime) > 0 {
		notes = append(notes, "upgrades and restarts need containerd, which these do not run: "+plan.Listed(otherRuntime, ", "))
	}
	return notes
}

func hostOf(n *corev1.Node, state cluster.State) clusterfile.Host {
	route := state.Record.Hosts[n.Name]
	h := clusterfile.Host{
		Name:   n.Name,
		NodeIP: strings.Join(node.InternalIPs(n), ","),
		Labels: maps.Clone(n.Labels),
		SSH:    clusterfile.SSH{User: route.User, Port: route.Port, Jump: route.Jump},
	}
	h.Address = cmp.Or(route.Address, externalIP(n), kubeadm.FirstIP(h.NodeIP), n.Name)
	maps.DeleteFunc(h.Labels, func(key, _ string) bool { return !isUsersKey(key) })
	for _, taint := range n.Spec.Taints {
		if isUsersKey(taint.Key) {
			h.Taints = append(h.Taints, taint.ToString())
		}
	}
	if node.IsControlPlane(n) {
		h.Roles = []clusterfile.Role{clusterfile.ControlPlane}
	}
	if !node.IsControlPlane(n) || !slices.ContainsFunc(n.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == node.ControlPlaneRole }) {
		h.Roles = append(h.Roles, clusterfile.Worker)
	}
	return h
}

func externalIP(n *corev1.Node) string {
	for _, address := range n.Status.Addresses {
		if address.Type == corev1.NodeExternalIP {
			return address.Address
		}
	}
	return ""
}

// isUsersKey is false for the labels and taints that Kubernetes, a cloud or we keep up to date.
func isUsersKey(key string) bool {
	domain, _, qualified := strings.Cut(key, "/")
	if domain == "node-role.kubernetes.io" {
		return key != node.ControlPlaneRole
	}
	isUnder := func(parent string) bool { return strings.HasSuffix("."+domain, "."+parent) }
	return !qualified || !slices.ContainsFunc([]string{"kubernetes.io", "k8s.io", "hetzner.cloud", "cilium.io", "kubectl-machines.dev"}, isUnder)
}
