package kubeadm

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// Facts are what a host says about itself.
type Facts struct {
	Hostname, MachineID, System string
	CPUs, MemoryMB              int
	// Skew is how far the host's clock is ahead of ours.
	Skew time.Duration
	Network
	// Kubeadm, Kubelet and Containerd are the installed versions.
	Kubeadm, Kubelet, Containerd string
	// Repairs has what an earlier release broke on the host.
	Repairs []string
	// Todo has the steps of the set-up that are missing, packages aside.
	Todo []string
	// Images has each image's digest, by name.
	Images map[string]string

	// OtherDistribution is k3s or the like.
	OtherDistribution string
	Mark              Mark
	// Pin and Endpoint are those of the host's cluster.
	Pin, Endpoint string
	// KubeletName is the name in the kubelet's certificate.
	KubeletName string
	// AdminConf and ServingCert are a control plane's, and CertsExpire is when the first of its certificates does.
	AdminConf   []byte
	ServingCert *x509.Certificate
	CertsExpire time.Time
	Balancer    Balancer

	// LastRun is for the host's lock.
	LastRun string

	has, files     []string
	apiServer      corev1.Container
	kubeletExpires time.Time
}

// Observe reads a host's facts in one round trip. It calls waiting if an earlier change is still under way.
func Observe(ctx context.Context, host remote.Conn, c *Cluster, withImages bool, waiting func()) (*Facts, error) {
	variables := c.setupVars().with(vars{"with_images": when(withImages), "balancer_socket": balancerSocket})
	output, lastRun, err := remote.Look(ctx, host, script("look at the host", "observe", variables, setupFiles("observe")...), waiting)
	if err != nil {
		return nil, err
	}
	facts, err := parseFacts(parseLines(output))
	facts.LastRun = lastRun
	return facts, err
}

func (l lines) file(key string) []byte {
	content, _ := base64.StdEncoding.DecodeString(l.one(key))
	return content
}

func (l lines) number(key string) int {
	number, _ := strconv.Atoi(l.one(key))
	return number
}

func parseFacts(l lines) (*Facts, error) {
	f := &Facts{
		Hostname: l.one("hostname"), MachineID: strings.TrimSpace(string(l.file("machineID"))), System: l.one("system"),
		CPUs: l.number("cpus"), MemoryMB: l.number("memory") >> 10, Skew: time.Until(time.Unix(int64(l.number("now")), 0)).Round(time.Second),
		Network: parseNetwork(l), Kubeadm: l.one("kubeadm"), Kubelet: l.one("kubelet"), Images: map[string]string{},
		OtherDistribution: strings.Join(l["other"], " and "), AdminConf: l.file("adminConf"), Balancer: parseBalancer(string(l.file("haproxy")), l["backend"]),
		Containerd: l.one("containerd"), has: l["has"], files: l["file"],
	}
	for _, step := range l["repair"] {
		f.Repairs = append(f.Repairs, describeStep(step))
	}
	for _, step := range l["todo"] {
		f.Todo = append(f.Todo, describeStep(step))
	}
	for _, line := range l["image"] {
		name, digest, _ := strings.Cut(line, " ")
		f.Images[name] = digest
	}
	f.readIdentity(l)
	var pod corev1.Pod
	if yaml.Unmarshal(l.file("apiServer"), &pod) == nil && len(pod.Spec.Containers) > 0 {
		f.apiServer = pod.Spec.Containers[0]
	}
	if l.one("now") == "" {
		return f, plan.Failf("CommandFailed", "look at the host: its answer was cut short").Thenf(plan.RunAgain)
	}
	if mark := l.file("mark"); len(l["mark"]) > 0 && (json.Unmarshal(mark, &f.Mark) != nil || f.Mark.Format != format) {
		return f, plan.Failf("UnknownFormat", "/var/lib/kubectl-machines/host.json is broken, or from a later release").Thenf("update the plugin")
	}
	return f, nil
}

// BootStep has no effect on a running host.
const BootStep = "keep modules and sysctls over a reboot"

func describeStep(step string) string {
	return map[string]string{
		"hold": "hold the packages", "sysctls": "set sysctls", "boot": BootStep, "swap": "turn swap off", "selinux": "make SELinux permissive",
		"containerd": "configure and start containerd", "kubelet": "enable the kubelet",
		"verifier": "repair containerd's config so that images can be pulled, and restart containerd",
		"sources":  "remove our apt entry for Kubernetes, which conflicts with the host's own",
	}[step]
}

// readIdentity passes over broken files. A host with those has a cluster, and none that we can name.
func (f *Facts) readIdentity(l lines) {
	for _, key := range []string{"kubeletConf", "adminConf"} {
		if endpoint, hashes, err := serverIn(l.file(key)); err == nil {
			f.Endpoint, f.Pin = endpoint, hashes[0]
		}
	}
	if cas, err := cert.ParseCertsPEM(l.file("ca")); err == nil {
		f.Pin = pins(cas)[0]
	}
	if certs, err := cert.ParseCertsPEM(l.file("kubeletCert")); err == nil {
		f.KubeletName, f.kubeletExpires = strings.TrimPrefix(certs[0].Subject.CommonName, "system:node:"), certs[0].NotAfter
	}
	if certs, err := cert.ParseCertsPEM(l.file("servingCert")); err == nil {
		f.ServingCert = certs[0]
	}
	all := l.file("servingCert")
	for _, encoded := range l["cert"] {
		all, _ = base64.StdEncoding.AppendDecode(all, []byte(encoded))
	}
	admin, _ := Admin(f.AdminConf)
	if certs, err := cert.ParseCertsPEM(append(all, admin.CertData...)); err == nil {
		f.CertsExpire = slices.MinFunc(certs, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter
	}
}

// Has reports whether the host has systemd, cgroup-v1, or one of the programs that we look for.
func (f *Facts) Has(what string) bool { return slices.Contains(f.has, what) }

func (f *Facts) hasFile(prefix string) bool {
	return slices.ContainsFunc(f.files, func(file string) bool { return strings.HasPrefix(file, prefix) })
}

// HasCluster reports whether anything of a cluster is on the host.
func (f *Facts) HasCluster() bool {
	return f.hasFile("/etc/kubernetes/") || f.hasFile("/var/lib/etcd/") || f.KubeletName != "" || f.OtherDistribution != ""
}

// HasCNI reports whether a pod network is configured.
func (f *Facts) HasCNI() bool { return f.hasFile("/etc/cni/") }

// IsControlPlane reports whether the host is set to run an API server.
func (f *Facts) IsControlPlane() bool {
	return f.hasFile("/etc/kubernetes/manifests/kube-apiserver.yaml")
}

// Bootstrapped reports whether the kubelet has credentials of its own. They expire on a host that is off for too long.
func (f *Facts) Bootstrapped() bool {
	return f.hasFile("/etc/kubernetes/kubelet.conf") && (f.KubeletName == "" || time.Now().Before(f.kubeletExpires))
}

// HasPackages reports whether the host needs no package for the cluster's version.
func (f *Facts) HasPackages(c *Cluster) bool {
	hasTools := f.Has("containerd") && f.Has("curl") && (f.Has("conntrack") || !c.NeedsConntrack())
	return hasTools && f.Kubeadm == c.Version && f.Kubelet == c.Version
}

// APIVersion is the version of the host's API server.
func (f *Facts) APIVersion() string {
	image, _, _ := strings.Cut(f.apiServer.Image, "@")
	return image[strings.LastIndex(image, ":")+1:]
}

// APIFlag is the value of a flag of the host's API server.
func (f *Facts) APIFlag(name string) string {
	for _, word := range f.apiServer.Command {
		if value, found := strings.CutPrefix(word, "--"+name+"="); found {
			return value
		}
	}
	return ""
}

// ExtraSANs are the names in the API server's certificate that kubeadm does not put there by itself.
func (f *Facts) ExtraSANs() []string {
	if f.ServingCert == nil {
		return nil
	}
	names := slices.Clone(f.ServingCert.DNSNames)
	services, _ := clusterfile.Ranges(f.APIFlag("service-cluster-ip-range"))
	for _, ip := range f.ServingCert.IPAddresses {
		if len(services) == 0 || ip.String() != services[0].Addr().Next().String() {
			names = append(names, ip.String())
		}
	}
	endpoint, _, _ := net.SplitHostPort(f.Endpoint)
	return slices.DeleteFunc(names, func(name string) bool {
		return strings.HasPrefix(name+".", "kubernetes.default.") || slices.Contains([]string{"kubernetes", endpoint, f.KubeletName, f.APIFlag("advertise-address")}, name)
	})
}

func (f *Facts) markFor(c *Cluster) Mark {
	return Mark{Cluster: c.Name, Etcd: f.Mark.Etcd || f.hasFile("/etc/kubernetes/manifests/etcd.yaml")}
}
