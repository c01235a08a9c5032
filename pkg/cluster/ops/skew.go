package ops

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// How many minors a part may be behind the version that an upgrade brings.
const apiServerSkew, kubeletSkew = 1, 3

// checkUpgradable returns an error unless the cluster is healthy enough for an upgrade,
// and Kubernetes' version skew policy lets all its parts meet the spec's version.
func checkUpgradable(spec cluster.Spec, state cluster.State) error {
	target := spec.Cluster.Version
	if err := cmp.Or(state.Err, state.EtcdErr, checkSkew("the cluster", state.Cluster.Version, target, apiServerSkew)); err != nil {
		return err
	}
	var problems plan.Problems
	for _, h := range state.Hosts.JoinedControlPlanes() {
		problems.Add(checkSkew("the API server on "+h.String(), h.Facts.ControlPlane.Version(), target, apiServerSkew))
	}
	unlisted := state.UnlistedNodes()
	for _, n := range state.Nodes {
		problems.Add(checkSkew("the kubelet of "+n.Name, n.Status.NodeInfo.KubeletVersion, target, kubeletSkew))
		if node.IsControlPlane(n) && slices.Contains(unlisted, n.Name) {
			problems.Add(unlistedControlPlane(n.Name))
		}
	}
	problems.Add(state.EtcdMembers.CheckHealth("an upgrade stops each of the others in turn"))
	problems.Add(state.EtcdMembers.CheckAlarms())
	return problems.Err()
}

// checkSkew returns an error if a part is ahead of the target, or more than so many minors behind. A version that we cannot read passes.
func checkSkew(part, current, target string, minors uint) error {
	from, err := version.ParseSemantic(current)
	to := version.MustParseSemantic(target)
	switch {
	case err != nil:
		return nil
	case to.LessThan(from):
		return plan.Failf(reason.Downgrade, "%s has %s, and %s would be a downgrade", part, current, target).
			Thenf("set kubernetesVersion to %s or later", current)
	case to.Major() != from.Major() || to.Minor() > from.Minor()+minors:
		return plan.Failf(reason.SkipsMinor, "%s has %s, which is too far behind %s", part, current, target).
			Thenf("go one minor at a time: first bring it to v1.%d", from.Minor()+1)
	default:
		return nil
	}
}

// adviceOnVersion says how a cluster comes to have the wanted version. It advises no upgrade that would be refused.
func adviceOnVersion(current, wanted string) string {
	const upgrade = "run `kubectl machines cluster upgrade`"
	if current == wanted {
		return upgrade
	}
	if refusal := checkSkew("the cluster", current, wanted, apiServerSkew); refusal != nil {
		return plan.NextOf(refusal)
	}
	return upgrade + ", or set the file's version back"
}
