package ops

import (
	"cmp"
	"net"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/restore"
)

// checkRestorable returns an error if the source does not belong on these hosts.
func checkRestorable(spec cluster.Spec, seen restoreState) error {
	return cmp.Or(checkSource(spec, seen.source, seen.mark.Isolated), checkHolders(seen))
}

// checkSource compares what is to be restored with the file. It needs no host.
func checkSource(spec cluster.Spec, source restore.Source, isolated bool) error {
	if !isolated && source.Cluster != "" && !strings.EqualFold(source.Cluster, spec.Cluster.Name) {
		return plan.Failf(reason.OtherArchive, "%s is of the cluster %q, and the file is that of %q", source.Name, source.Cluster, spec.Cluster.Name).
			Thenf("choose one of its own from `kubectl machines backup list`; for a drill under another name, add --isolated")
	}
	var problems plan.Problems
	problems.Add(source.CheckKeys())
	problems.Add(checkSourceVersion(source, spec.Cluster.Version))
	compare := func(key, wanted, stored string) {
		if stored != "" && wanted != stored {
			problems.Add(plan.Failf(reason.FixedSetting, "%s is %s in the file, but %s in %s", key, wanted, stored, source.Name).Thenf("set it back in the file"))
		}
	}
	compare("network.podCIDR", spec.Cluster.PodCIDR, source.PodCIDR())
	compare("network.serviceCIDR", spec.Cluster.ServiceCIDR, source.ServiceCIDR())
	return problems.Err()
}

// checkSourceVersion permits the source's own minor, and the next one, which reads its data as after an upgrade.
func checkSourceVersion(source restore.Source, wanted string) error {
	stored, err := version.ParseGeneric(source.KubernetesVersion)
	if err != nil {
		return plan.Failf(reason.NoSnapshot, "%s does not say which Kubernetes it is of", source.Name).Thenf("choose another backup")
	}
	minor := version.MustParseGeneric(wanted).Minor()
	if minor == stored.Minor() || minor == stored.Minor()+1 {
		return nil
	}
	return plan.Failf(reason.VersionDrift, "%s is of Kubernetes %s, and the file has %s", source.Name, source.KubernetesVersion, wanted).
		Thenf("set kubernetesVersion to %s, restore, and upgrade afterwards", source.KubernetesVersion)
}

// checkHolders refuses control planes of another cluster. A drill refuses every host of the source's own.
func checkHolders(seen restoreState) error {
	for _, h := range seen.Hosts.Where(func(h *cluster.Host) bool { return h.Facts.CAHash != "" }) {
		isOurs := h.Facts.CAHash == seen.source.CAHash
		switch {
		case !isOurs && h.Spec.IsControlPlane():
			return plan.Failf(reason.OtherArchive, "%s is of the cluster with the CA %s, and %s holds one with the CA %s", seen.source.Name, seen.source.CAHash, h, h.Facts.CAHash).
				Thenf("choose another backup; only if you do not want the cluster on that host, run `kubectl machines cluster reset` first")
		case isOurs && seen.mark.Isolated && h.Facts.Marker.Restored != seen.mark.ID:
			return plan.Failf(reason.NotIsolated, "%s belongs to the cluster of %s, or to an earlier drill", h, seen.source.Name).
				Thenf("give the drill a file with hosts of its own, and with a hetzner section another name; reset an earlier drill first")
		}
	}
	return nil
}

// checkGone returns an error if the source's cluster answers at any of these addresses.
func checkGone(source restore.Source, answering []string) error {
	if len(answering) == 0 {
		return nil
	}
	return plan.Failf(reason.ClusterStillAnswers, "the cluster of %s still answers at %s, and two of it would fight over its Nodes and volumes", source.Name, plan.Listed(answering, " and ")).
		Thenf("list all its control planes in the file, or switch the others off; for a drill, add --isolated")
}

// checkHosts notes every problem of a host.
func (d *restoreDraft) checkHosts() {
	d.checker().CheckHosts()
	d.checkSettings()
	d.findings.AddProblem(d.first, d.seen.wayToAPIErr)
	for _, h := range d.state.Hosts {
		d.findings.AddProblem(h, d.seen.diskErrs[h.String()])
		if d.runsAhead(h) {
			d.checker().CheckUpgrade(h)
		}
	}
	d.findings.AddProblem(d.first, d.checkEndpointIsShared())
	if d.seen.mark.Isolated && !d.spec.OwnsServers() && !d.wanted.IsNodeLocal() {
		d.checkDrillEndpoint()
	}
}

// runsAhead reports whether a worker has a later minor than the control plane will have, which no kubelet may.
func (d *restoreDraft) runsAhead(h *cluster.Host) bool {
	installed, err := version.ParseGeneric(h.Facts.Kubelet)
	return err == nil && h.State == cluster.Joined && installed.Minor() > version.MustParseGeneric(d.wanted.Version).Minor()
}

func (d *restoreDraft) checkDrillEndpoint() {
	const next = "give the drill an endpoint, or a load balancer, of its own"
	ownedByHost := d.state.Hosts.Any(func(h *cluster.Host) bool { return h.Facts.Owns(d.wanted.EndpointHost()) })
	if d.wanted.Endpoint == d.seen.source.Endpoint && !ownedByHost {
		d.findings.AddProblem(d.first, plan.Failf(reason.NotIsolated, "the endpoint %s is that of the real cluster", d.wanted.Endpoint).Thenf(next))
	}
	backends, _ := d.endpoint().Backends()
	for _, backend := range backends {
		if !d.state.Hosts.Any(func(h *cluster.Host) bool { return h.Facts.Owns(backend.IP) }) {
			d.findings.AddProblem(d.state.Balancer, plan.Failf(reason.NotIsolated, "it serves %s, which is no host of the drill", backend.IP).Thenf(next))
		}
	}
}

// asSetAside returns the hosts as they will be once the restore has stopped the control planes, so that they are checked for their joins.
func asSetAside(spec cluster.Spec, seen restoreState) cluster.State {
	state := cluster.State{Phase: cluster.Absent, Cluster: spec.Cluster, Cloud: seen.Cloud}
	state.Cluster.CAHashes = []string{seen.source.CAHash}
	state.Cluster.Restored = seen.mark.ID
	state.Cluster.Config.ImageRepository = seen.source.ImageRepository()
	for _, h := range seen.Hosts {
		projected := *h
		if seen.stops(h, spec.Cluster.Name) {
			projected.Facts.Marker = host.ProgressMarker{Cluster: spec.Cluster.Name, Stage: host.Restoring, NodeIP: addressesKept(h)}
		}
		state.Hosts = append(state.Hosts, &projected)
		if h == seen.Balancer {
			state.Balancer = &projected
		}
	}
	return state.WithCloud(spec, seen.rules, spec.File.Addons.CCM != nil)
}

// stops reports whether a control plane has something of the cluster from before this restore.
func (s restoreState) stops(h *cluster.Host, name string) bool {
	marker := h.Facts.Marker
	isOurs := h.Facts.CAHash == s.source.CAHash || marker.Cluster == name
	hasRejoined := marker.Restored == s.mark.ID && marker.Stage != host.Restoring
	return h.Spec.IsControlPlane() && isOurs && !hasRejoined
}

// addressesKept returns those that a control plane has had in the cluster, or nothing if they have to be worked out anew.
func addressesKept(h *cluster.Host) string {
	addresses := h.Facts.Marker.NodeIP
	if advertised := h.Facts.ControlPlane.AdvertiseAddress(); addresses == "" && advertised != "" {
		otherFamily := strings.TrimPrefix(h.IP, kubeadm.FirstIP(h.IP))
		addresses = advertised + otherFamily
	}
	if !h.Facts.Owns(kubeadm.FirstIP(addresses)) {
		return ""
	}
	return addresses
}

// restoredEndpoint returns the endpoint that holds unless the file states one, or nothing if the default for a new cluster does.
// Workers and kubeconfigs go on working for as long as it stays the same.
func restoredEndpoint(spec cluster.Spec, seen restoreState) string {
	if seen.mark.Stage != "" {
		return seen.mark.Endpoint
	}
	holders := seen.holders()
	if len(holders) == 0 && seen.source.Endpoint == clusterfile.NodeLocalEndpoint && seen.Balancer == nil {
		return seen.source.Endpoint
	}
	if len(holders) == 0 {
		return ""
	}
	present := holders[0].Facts.Endpoint
	name, _, _ := net.SplitHostPort(present)
	hasMoved := seen.Balancer != nil && net.ParseIP(name) != nil && !cluster.IsOwnEndpoint(spec, seen.Hosts, present)
	if hasMoved && endpoint.BlockIn(seen.Balancer.Facts.HAProxy).Cluster == "" {
		return ""
	}
	return present
}

// warnOfLosses says what the restore takes away, or leaves to the user.
func (d *restoreDraft) warnOfLosses() {
	source := d.seen.source
	switch {
	case d.seen.mark.Recovers:
		d.findings.Warnf("reinstall a lost control plane, or run `kubectl machines cluster apply` at once when it is back: two old members can form a cluster of their own")
	case d.seen.mark.Isolated:
		d.findings.Warnf("a drill runs your workloads with their real Secrets; keep its hosts from whatever else they would reach")
	default:
		d.findings.Warnf("objects go back to their state in %s, and the data in volumes does not; restart your own operators afterwards", source.Name)
	}
	later := slices.DeleteFunc(namesOfNodes(d.seen.Nodes), func(name string) bool {
		return source.Nodes == nil || slices.Contains(source.Nodes, name) || slices.Contains(d.nodeNames(), name)
	})
	if len(later) > 0 {
		d.findings.Warnf("joined after the backup, and not in the file: %s; restart their kubelets afterwards, or the autoscaler deletes those of its pools", plan.Listed(later, ", "))
	}
	if d.spec.File.Addons.Autoscaler != nil && d.movesEndpoint() {
		d.findings.Warnf("the pools' servers cannot follow to the new endpoint, so the autoscaler replaces them")
	}
}
