package host

import (
	"context"
	"crypto/x509"
	_ "embed" // For the shell library.
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/pki"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

//go:embed scripts/observe.sh
var observeLibrary string

// Query says what a host is compared with.
type Query struct {
	Software Software
	// Images asks for the list of images too, which takes longer.
	Images bool
}

// gatherFacts reads a host's facts in one round trip. It calls waiting if an earlier change is still under way.
func gatherFacts(ctx context.Context, conn remote.Conn, query Query, waiting func()) (Facts, error) {
	vars := script.Vars{"with_images": script.Flag(query.Images), "haproxy_socket": HAProxySocket, "local_socket": LocalHAProxySocket}
	observe := query.Software.Script("look at the host", "observe", vars, observeLibrary)
	output, lastRun, err := remote.Look(ctx, conn, observe, waiting)
	if err != nil {
		return Facts{}, err
	}
	facts, err := parseFacts(script.Parse(output))
	if err != nil {
		return Facts{}, err
	}
	facts.LastRun = lastRun
	facts.DialledAddress = conn.Address()
	return facts, nil
}

func parseFacts(output script.Output) (facts Facts, err error) {
	// The time is printed last.
	if output.Text("now") == "" {
		return Facts{}, plan.Failf(reason.CommandFailed, "look at the host: its answer was cut short").Thenf(plan.RunAgain)
	}
	facts = Facts{
		Hostname:          output.Text("hostname"),
		MachineID:         strings.TrimSpace(string(output.File("machineID"))),
		BootID:            strings.TrimSpace(string(output.File("bootID"))),
		System:            output.Text("system"),
		CPUs:              output.Number("cpus"),
		MemoryMB:          output.Number("memory") >> 10,
		ClockSkew:         time.Until(time.Unix(int64(output.Number("now")), 0)).Round(time.Second),
		Network:           parseNetwork(output),
		Features:          output["has"],
		Files:             output["file"],
		Kubeadm:           output.Text("kubeadm"),
		Kubelet:           output.Text("kubelet"),
		Containerd:        output.Text("containerd"),
		Repairs:           describeSteps(output["repair"]),
		MissingSetup:      describeSteps(output["todo"]),
		Stopped:           output["stopped"],
		Images:            parseImages(output["image"]),
		AdminKeys:         slices.Compact(slices.Sorted(slices.Values(output["adminKey"]))),
		OtherDistribution: strings.Join(output["other"], " and "),
		ControlPlane:      parseControlPlane(output),
		HAProxy:           HAProxy{Config: string(output.File("haproxy")), Statistics: output["backend"]},
		LocalHAProxy:      HAProxy{Config: string(output.File("localHAProxy")), Statistics: output["localBackend"]},
		Egress:            parseEgress(output.File("egress")),
		KubeletSettings:   string(output.File("kubeletSettings")),
		HalfChanged:       strings.TrimSpace(string(output.File("undo"))),
	}
	facts.Endpoint, facts.CAHash = parseCluster(output)
	if certs, err := cert.ParseCertsPEM(output.File("kubeletCert")); err == nil {
		facts.KubeletName = strings.TrimPrefix(certs[0].Subject.CommonName, "system:node:")
		facts.KubeletExpired = time.Now().After(certs[0].NotAfter)
	}
	facts.Marker, err = parseMarker(output, facts.CAHash)
	if err != nil {
		return facts, err
	}
	facts.Restore, err = parseRestoreMark(output)
	return facts, err
}

// BootStep describes the one step of the set-up that a running host can do without.
const BootStep = "keep modules and sysctls over a reboot"

func describeSteps(steps []string) (described []string) {
	descriptions := map[string]string{
		"hold":       "hold the packages",
		"sysctls":    "set sysctls",
		"boot":       BootStep,
		"swap":       "turn swap off",
		"selinux":    "make SELinux permissive",
		"containerd": "configure and start containerd",
		"kubelet":    "enable the kubelet",
		"verifier":   "repair containerd's config so that images can be pulled, and restart containerd",
		"sources":    "remove our apt entry for Kubernetes, which conflicts with the host's own",
	}
	for _, step := range steps {
		described = append(described, descriptions[step])
	}
	return described
}

func parseImages(lines []string) map[string]string {
	digests := map[string]string{}
	for _, line := range lines {
		name, digest, _ := strings.Cut(line, " ")
		digests[name] = digest
	}
	return digests
}

// parseCluster finds the host's cluster. It passes over broken files: such a host has a cluster, but none that we can name.
func parseCluster(output script.Output) (endpoint, caHash string) {
	for _, key := range []string{"kubeletConf", "adminConf"} {
		if server, err := pki.ServerIn(output.File(key)); err == nil {
			endpoint = server.Endpoint
			caHash = server.CAHashes[0]
		}
	}
	if hashes, err := pki.CAHashes(output.File("ca")); err == nil {
		caHash = hashes[0]
	}
	return endpoint, caHash
}

// parseControlPlane leaves out whatever is missing or broken.
func parseControlPlane(output script.Output) ControlPlane {
	c := ControlPlane{AdminConf: output.File("adminConf"), Manifests: map[string]string{"kube-apiserver": string(output.File("apiServer"))}}
	for _, component := range []string{"etcd", "kube-controller-manager", "kube-scheduler"} {
		c.Manifests[component] = string(output.File(component))
	}
	if server, err := pki.ServerIn(c.AdminConf); err == nil {
		c.ClusterName = server.Name
	}
	var pod corev1.Pod
	if err := yaml.Unmarshal(output.File("apiServer"), &pod); err == nil && len(pod.Spec.Containers) > 0 {
		c.APIServer = pod.Spec.Containers[0]
		c.Volumes = pod.Spec.Volumes
	}
	if certs, err := cert.ParseCertsPEM(output.File("servingCert")); err == nil {
		c.ServingCert = certs[0]
	}
	admin, _ := pki.AdminCredentials(c.AdminConf)
	all := slices.Concat(output.File("servingCert"), output.File("cert"), admin.CertData)
	if certs, err := cert.ParseCertsPEM(all); err == nil {
		byExpiry := func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }
		c.CertsExpire = slices.MinFunc(certs, byExpiry).NotAfter
	}
	return c
}
