package clusterfile

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// checker collects faults, each with its place.
type checker struct {
	where    func(path string) string
	problems plan.Problems
}

func (c *checker) refuse(path, format string, args ...any) {
	if len(c.problems) < 100 {
		c.problems.Add(plan.Failf(reason.InvalidFile, "%s: %s: %s", c.where(path), path, fmt.Sprintf(format, args...)).Thenf("correct the file; `kubectl machines explain KEY` says what a key means"))
	}
}

func (c *checker) valid(path, value string, causes []string) {
	if value == "" && len(causes) > 0 {
		c.refuse(path, "it is needed")
	} else if len(causes) > 0 {
		c.refuse(path, "%.80q: %s", value, causes[0])
	}
}

// Complete fills in defaults, evens out letter case, and returns every fault. where gives a path's place.
func (c *Cluster) Complete(where func(path string) string) error {
	check := &checker{where: where}
	c.Name = strings.ToLower(c.Name)
	check.valid("name", c.Name, validation.IsDNS1123Label(c.Name))
	if c.KubernetesVersion != "" || c.HasNodes() {
		check.version(c)
	}
	if c.HasNodes() {
		c.Network = Network{cmp.Or(c.Network.PodCIDR, DefaultPodCIDR), cmp.Or(c.Network.ServiceCIDR, DefaultServiceCIDR), c.Network.CNI}
		if c.Network.CNI == "" && c.Addons.Calico != nil {
			c.Network.CNI = "calico"
		}
		c.Network.CNI = cmp.Or(c.Network.CNI, "flannel")
	}
	check.network(&c.Network)
	check.endpoint(c)
	if c.Packages.Repository != "" {
		if err := new(Packages).Set(c.Packages.Repository); err != nil || !strings.Contains(c.Packages.Repository, "://") {
			check.refuse("packages.repository", "expected a plain http or https URL, with no login in it")
		}
	}
	check.hosts(c)
	check.settings(c)
	if c.Hetzner != nil {
		check.hetzner(c)
	}
	if c.Backups != nil {
		check.backups(c)
	}
	check.addons(c.Name, &c.Addons)
	for i, chart := range c.Charts {
		path := fmt.Sprintf("charts[%d]", i)
		check.valid(path+".name", chart.Name, validation.IsDNS1123Subdomain(chart.Name))
		c.Charts[i].Namespace = cmp.Or(chart.Namespace, "default")
		check.valid(path+".namespace", c.Charts[i].Namespace, validation.IsDNS1123Label(c.Charts[i].Namespace))
		if chart.Chart == "" {
			check.refuse(path+".chart", "it is needed")
		}
	}
	return check.problems.Err()
}

func (c *checker) version(cluster *Cluster) {
	fault := "give all three numbers"
	if cluster.KubernetesVersion == "" {
		fault = "it is needed"
	}
	cluster.KubernetesVersion = "v" + strings.TrimPrefix(strings.ToLower(cluster.KubernetesVersion), "v")
	if _, err := version.ParseSemantic(cluster.KubernetesVersion); err != nil {
		c.refuse("kubernetesVersion", "%s, as in %s; the supported minors are %s", fault, DefaultVersion, strings.Join(SupportedMinors(), ", "))
	}
}

// SupportedMinors are those of Kubernetes from the first whose kubeadm reads our configs, to the last that Hetzner's add-ons are pinned for.
func SupportedMinors() []string { return []string{"1.31", "1.32", "1.33", "1.34", "1.35", "1.36"} }

// IsHost reports whether the text is an address or a DNS name.
func IsHost(text string) bool { return len(hostCauses(text)) == 0 }

func hostCauses(host string) []string {
	if _, err := netip.ParseAddr(host); err == nil {
		return nil
	}
	return validation.IsDNS1123Subdomain(host)
}

func (c *checker) endpoint(cluster *Cluster) {
	for i, name := range cluster.CertSANs {
		cluster.CertSANs[i] = strings.ToLower(name)
		c.valid(fmt.Sprintf("certSANs[%d]", i), name, hostCauses(strings.TrimPrefix(cluster.CertSANs[i], "*.")))
	}
	if cluster.Endpoint == "" {
		return
	}
	text := strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(cluster.Endpoint), "https://"), "/")
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = strings.Trim(text, "[]"), "6443"
	}
	number, _ := strconv.Atoi(port)
	c.valid("endpoint", cluster.Endpoint, append(hostCauses(host), validation.IsValidPortNum(number)...))
	cluster.Endpoint = net.JoinHostPort(host, port)
}

func (c *checker) hosts(cluster *Cluster) {
	seen, roles := map[string]int{}, map[Role]int{}
	unique := func(i int, key, value string) {
		if first, twice := seen[key+" "+value]; twice && value != "" {
			c.refuse(fmt.Sprintf("hosts[%d].%s", i, key), "hosts[%d] has the same", first)
		}
		seen[key+" "+value] = i
	}
	for i := range cluster.Hosts {
		host, path := &cluster.Hosts[i], fmt.Sprintf("hosts[%d]", i)
		c.host(path, host)
		if host.Local {
			unique(i, "local", "true")
		} else {
			unique(i, "address", fmt.Sprint(strings.ToLower(host.Address), host.SSH.Port, host.SSH.Jump))
		}
		unique(i, "name", host.Name)
		unique(i, "nodeIP", host.NodeIP)
		for _, role := range host.Roles {
			roles[role]++
		}
	}
	switch {
	case len(cluster.Hosts) == 0:
	case roles[ControlPlane] == 0:
		c.refuse("hosts", "none has the role control-plane")
	case roles[LoadBalancer] > 1:
		c.refuse("hosts", "only one can have the role load-balancer")
	}
}

// Complete is that of a Cluster, for a host from the command line.
func (h *Host) Complete() error {
	check := &checker{where: func(string) string { return h.Address }}
	check.host("host", h)
	return check.problems.Err()
}

func (c *checker) host(path string, host *Host) {
	if host.Name = strings.ToLower(host.Name); host.Name != "" {
		c.valid(path+".name", host.Name, validation.IsDNS1123Subdomain(host.Name))
	}
	if (host.Address != "") == host.Local {
		c.refuse(path, "give either an address, or local: true")
	}
	if host.NodeIP != "" {
		var addresses []string
		for text := range strings.SplitSeq(host.NodeIP, ",") {
			address, err := netip.ParseAddr(strings.TrimSpace(text))
			if addresses = append(addresses, address.String()); err != nil {
				c.refuse(path+".nodeIP", "%.80q is not an IP address", text)
			}
		}
		host.NodeIP = strings.Join(addresses, ",")
	}
	if host.Roles = slices.Compact(slices.Sorted(slices.Values(host.Roles))); len(host.Roles) == 0 {
		host.Roles = []Role{Worker}
	}
	if host.Is(LoadBalancer) && host.Is(ControlPlane) {
		c.refuse(path+".roles", "a control plane cannot be the load balancer too, since both need port 6443")
	}
	c.marks(path, host.Labels, host.Taints)
	c.kubelet(path+".kubelet", host.Kubelet)
}

func (c *checker) marks(path string, labels map[string]string, taints []string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		c.valid(path+".labels."+key, key+"="+labels[key], append(validation.IsQualifiedName(key), validation.IsValidLabelValue(labels[key])...))
	}
	for i, text := range taints {
		if taint, err := ParseTaint(text); err != nil || taint.Effect == "" {
			c.refuse(fmt.Sprintf("%s.taints[%d]", path, i), "%.80q is not KEY[=VALUE]:EFFECT, with the effect NoSchedule, PreferNoSchedule or NoExecute", text)
		}
	}
}

// ParseTaint reads KEY[=VALUE][:EFFECT].
func ParseTaint(text string) (corev1.Taint, error) {
	pair, effect, hasEffect := strings.Cut(strings.TrimSpace(text), ":")
	var taint corev1.Taint
	taint.Key, taint.Value, _ = strings.Cut(pair, "=")
	for _, known := range []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute} {
		if strings.EqualFold(effect, string(known)) {
			taint.Effect = known
		}
	}
	if len(validation.IsQualifiedName(taint.Key))+len(validation.IsValidLabelValue(taint.Value)) > 0 || hasEffect != (taint.Effect != "") {
		return taint, fmt.Errorf("%q is not KEY[=VALUE]:EFFECT, with the effect NoSchedule, PreferNoSchedule or NoExecute", text)
	}
	return taint, nil
}

// Taints parses taints that have been checked.
func Taints(texts []string) []corev1.Taint {
	taints := make([]corev1.Taint, len(texts))
	for i, text := range texts {
		taints[i], _ = ParseTaint(text)
	}
	return taints
}
