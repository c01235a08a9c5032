package kubeadm

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

// MaxUserData is Hetzner's limit.
const MaxUserData = 32 << 10

// CloudInit returns user data that prepares a new server with the same steps as SSH, and joins it as a worker.
func CloudInit(c Cluster, n Node, token *Token) (string, error) {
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
	text := "#!/bin/sh\n# Made by kubectl machines. It holds a join token.\nset -eu\numask 022\nexport LC_ALL=C\n\n" +
		c.Software().Script("", "join_at_boot", vars, memberLibrary, bootLibrary).Text
	if len(text) > MaxUserData {
		return "", plan.Failf(reason.TooLarge, "the user data has %d bytes, and may have %d", len(text), MaxUserData).Thenf("use fewer labels and taints")
	}
	return text, nil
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
