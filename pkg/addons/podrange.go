package addons

import (
	"cmp"
	"context"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

const k3sPodCIDR = "10.42.0.0/16"

// k3sClusterCIDR finds the flag in the JSON list that k3s puts on each Node.
var k3sClusterCIDR = regexp.MustCompile(`--cluster-cidr(?:=|",\s*")([^"]+)`)

// podRanges returns the pod range that the cluster really uses. The setting only has to fit the Nodes.
func (j *job) podRanges(ctx context.Context, setting string) ([]netip.Prefix, error) {
	nodes, err := j.listNodes(ctx)
	if err != nil {
		return nil, err
	}
	if setting == "" {
		if setting, err = j.clusterPodCIDR(ctx, nodes); err != nil {
			return nil, err
		}
	}
	ranges, err := clusterfile.Ranges(setting)
	if err != nil {
		return nil, plan.Failf(reason.InvalidSetting, "the pod range: %w", err).Thenf("add --set %s.podCIDR=RANGE", j.name)
	}
	for _, node := range nodes {
		if own, err := netip.ParsePrefix(node.Spec.PodCIDR); err == nil && !slices.ContainsFunc(ranges, own.Overlaps) {
			return nil, plan.Failf(reason.InvalidSetting, "Node %s has the pod range %s, which is not in %s", node.Name, own, setting).Thenf("give the cluster's range with --set %s.podCIDR=RANGE", j.name)
		}
	}
	return ranges, nil
}

func (j *job) clusterPodCIDR(ctx context.Context, nodes []*corev1.Node) (string, error) {
	inFile, inCluster := cmp.Or(j.File, &clusterfile.Cluster{}).Network.PodCIDR, ""
	if j.client != nil {
		config, err := kubeadm.ReadClusterConfiguration(ctx, j.client)
		if err != nil {
			return "", err
		}
		if config != nil {
			inCluster = config.Networking.PodSubnet
		}
	}
	for _, node := range nodes {
		if flag := k3sClusterCIDR.FindStringSubmatch(node.Annotations["k3s.io/node-args"]); flag != nil {
			inCluster = flag[1]
		}
	}
	switch {
	case inFile != "" && inCluster != "" && inFile != inCluster:
		return "", plan.Failf(reason.InvalidSetting, "the file has the pod range %s, and the cluster %s", inFile, inCluster).Thenf("correct network.podCIDR in the file, or check the context")
	case inCluster != "":
		return inCluster, nil
	case inFile+j.record.PodCIDR != "":
		j.record.PodCIDR = cmp.Or(inFile, j.record.PodCIDR)
		return j.record.PodCIDR, nil
	case slices.ContainsFunc(nodes, isK3s):
		return k3sPodCIDR, nil
	default:
		j.warn("found no pod range, and assumes %s; --set %s.podCIDR=RANGE gives another", clusterfile.DefaultPodCIDR, j.name)
		return clusterfile.DefaultPodCIDR, nil
	}
}

func isK3s(node *corev1.Node) bool {
	return strings.Contains(node.Status.NodeInfo.KubeletVersion, "+k3s")
}

// byFamily returns each family's range, or "".
func byFamily(ranges []netip.Prefix) (v4, v6 string) {
	for _, prefix := range ranges {
		if prefix.Addr().Is4() {
			v4 = prefix.String()
		} else {
			v6 = prefix.String()
		}
	}
	return v4, v6
}
