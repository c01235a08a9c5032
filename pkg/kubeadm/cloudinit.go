package kubeadm

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

// MaxUserData is Hetzner's limit.
const MaxUserData = 32 << 10

// SettingsLabel is on a Node that has joined by itself. It has the SettingsDigest of that time.
const SettingsLabel = "kubectl-machines.dev/settings"

// SettingsDigest changes with anything that a Node gets only when it joins, the version aside.
func (c Cluster) SettingsDigest() string { return Digest(c.Endpoint + marshal(c.Nodes)) }

const userDataHead = `#!/bin/sh
# Made by kubectl machines. It holds a join token.
set -eu
umask 022
export LC_ALL=C
if [ -e /etc/kubernetes/kubelet.conf ]; then
	echo 'This host has joined a cluster already.'
	exit
fi
`

// CloudInit returns user data that prepares a new server with the same steps as SSH, and joins it as a worker.
// The further steps come just before the join. It has no login for a proxy or a registry, since pods can read user data.
func CloudInit(c Cluster, n Node, token *Token, further ...remote.Script) (string, error) {
	if err := c.Software().Supported(); err != nil {
		return "", err
	}
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		if !kubeletMaySet(key) {
			return "", plan.Failf(reason.InvalidSetting, "a kubelet may not give itself the label %s, and would not start", key).Thenf("use a key outside kubernetes.io and k8s.io, or under node.kubernetes.io")
		}
	}
	// The server fills in its own name and address.
	n.Name = "@NAME@"
	n.Labels = labels.Merge(n.Labels, labels.Set{SettingsLabel: c.SettingsDigest()})
	n.Kubelet = c.Nodes.Kubelet
	network := ""
	if n.Network.IsValid() {
		n.IP = "@ADDRESS@"
		network = n.Network.String()
	}
	vars := markerVars(c.Marker(false), host.Joining).With(script.Vars{
		"network":        network,
		"external_cloud": script.Flag(n.ExternalCloud),
		"config":         joinConfig(c, n, token),
	})
	text := userDataHead
	for _, step := range slices.Concat(c.bootSteps(), further, []remote.Script{script.New("", "join_at_boot", vars, memberLibrary, bootLibrary)}) {
		text += "(\n" + step.Text + ")\n"
	}
	if len(text) > MaxUserData {
		text = Compressed(text)
	}
	if len(text) > MaxUserData {
		return "", plan.Failf(reason.TooLarge, "the user data has %d bytes, and may have %d", len(text), MaxUserData).Thenf("use fewer labels, taints and CAs")
	}
	return text, nil
}

// MissingLogins warns that user data lacks the cluster's logins. It is empty if the cluster has none.
func (c Cluster) MissingLogins() string {
	names := c.Nodes.Egress.LoginVariables()
	if len(names) == 0 {
		return ""
	}
	return "user data has no login from " + strings.Join(names, " or ") + ", since pods can read it; admit the new servers' addresses without one"
}

// bootSteps set a server up.
func (c Cluster) bootSteps() (steps []remote.Script) {
	egress := c.Nodes.Egress
	if egress.Proxy != nil {
		steps = append(steps, egress.SetProxy())
	}
	steps = append(steps, c.Software().Prepare(false))
	if !egress.IsZero() {
		steps = append(steps, c.Software().SetEgress(egress, host.Egress{}))
	}
	if !c.Nodes.Kubelet.IsZero() {
		steps = append(steps, PrepareKubelet(c.Nodes.Kubelet))
	}
	return steps
}

// Compressed returns a script of CloudInit at less than half its size. It unpacks itself.
func Compressed(userData string) string {
	var packed bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression) // The level is valid, and a buffer takes every write.
	_, _ = zipper.Write([]byte(userData))
	_ = zipper.Close()
	return "#!/bin/sh\n# Made by kubectl machines. It holds a join token.\nset -e\n" +
		"script=$(echo " + base64.StdEncoding.EncodeToString(packed.Bytes()) + " | base64 -d | gzip -d)\neval \"$script\"\n"
}

// kubeletMaySet follows the kubelet's check of --node-labels.
func kubeletMaySet(key string) bool {
	domain, _, qualified := strings.Cut(key, "/")
	under := func(parent string) bool { return strings.HasSuffix("."+domain, "."+parent) }
	if !qualified || under("node.kubernetes.io") || under("kubelet.kubernetes.io") {
		return true
	}
	wellKnown := []string{
		corev1.LabelHostname, corev1.LabelOSStable, corev1.LabelArchStable, "beta.kubernetes.io/os", "beta.kubernetes.io/arch",
		corev1.LabelTopologyRegion, corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaRegion, corev1.LabelFailureDomainBetaZone,
		corev1.LabelInstanceType,
	}
	return !under("kubernetes.io") && !under("k8s.io") || slices.Contains(wellKnown, key)
}
