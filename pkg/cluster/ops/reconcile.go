package ops

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/addressing"
	"github.com/kubectl-machines/kubectl-machines/pkg/charts"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// observeReconcile reads what a running cluster has of the spec's add-ons and charts, and what earlier runs have left.
func observeReconcile(ctx context.Context, session *cluster.Session, spec cluster.Spec, seen applyState) (_ applyState, err error) {
	if err := checkReconcilable(spec, seen.State); err != nil {
		return seen, err
	}
	client := session.API()
	// New Nodes wait for a cloud controller only if there will be one, so the add-ons come first.
	var rules addressing.Rules
	switch {
	case seen.Record.Isolated: // A drill asks no cloud.
	case spec.File == nil:
		rules = addons.Addressing(ctx, client, seen.addonsRequest.Cloud)
	default:
		seen.addonsPlan, rules, err = addons.InstallBesideHosts(ctx, client, seen.addonsRequest)
	}
	if err != nil {
		return seen, err
	}
	external, err := cluster.UsesExternalCloud(ctx, session, seen.State)
	if err != nil {
		return seen, err
	}
	seen.State = seen.WithCloud(spec, rules, external || rules.InstallsController)
	seen.joinTokens, err = client.Secrets().Metadata().List(ctx, metav1.NamespaceSystem, kubeadm.JoinLabel)
	if err != nil {
		return seen, err
	}
	if spec.File == nil {
		seen.networkPodTrouble = observeNetworkPods(ctx, client, seen.Hosts)
		return seen, nil
	}
	seen.dns = observeDNS(ctx, client)
	seen.revisions, err = observeCharts(ctx, client, seen.charts)
	return seen, err
}

func observeNetworkPods(ctx context.Context, client *kube.Client, hosts cluster.Hosts) map[string]string {
	trouble := map[string]string{}
	for _, h := range hosts {
		if h.State == cluster.Joined {
			trouble[h.NodeName] = node.NetworkPodTrouble(ctx, client, h.NodeName)
		}
	}
	return trouble
}

func observeCharts(ctx context.Context, client *kube.Client, wanted []charts.Chart) (map[int]*charts.Revision, error) {
	revisions := map[int]*charts.Revision{}
	for i, chart := range wanted {
		latest, err := chart.LatestRevision(ctx, client)
		if err != nil {
			return nil, err
		}
		revisions[i] = latest
	}
	return revisions, nil
}

// checkReconcilable refuses a cluster whose etcd is not known, and a spec that differs in what cannot change.
func checkReconcilable(spec cluster.Spec, state cluster.State) error {
	if state.EtcdErr != nil {
		return state.EtcdErr
	}
	var problems plan.Problems
	if wanted := spec.Cluster.Endpoint; wanted != "" && wanted != state.Cluster.Endpoint && !spec.ChangesEndpoint {
		problems.Add(plan.Failf(reason.FixedSetting, "endpoint is %s in the file, but %s in the cluster", describeEndpoint(wanted), describeEndpoint(state.Cluster.Endpoint)).
			Thenf("add --change-endpoint to move the cluster there, or set it back in the file"))
	}
	compare := func(key, wanted, live string) {
		if wanted != "" && live != "" && wanted != live {
			const cause = "%s is %s in the file, but %s in the cluster, where it cannot change: every kubelet and certificate depends on it"
			problems.Add(plan.Failf(reason.FixedSetting, cause, key, wanted, live).Thenf("set it back in the file"))
		}
	}
	compare("network.podCIDR", spec.Cluster.PodCIDR, state.Cluster.PodCIDR)
	compare("network.serviceCIDR", spec.Cluster.ServiceCIDR, state.Cluster.ServiceCIDR)
	return problems.Err()
}

// planReconcile plans for a running cluster. A host's problem stops only that host.
func (a *apply) planReconcile() error {
	if err := checkReconcilable(a.spec, a.state); err != nil {
		return err
	}
	a.wanted = withFileSettings(a.wanted, a.spec, a.state)
	a.wanted.Endpoint = wantedEndpoint(a.spec, a.state)
	a.serving = a.state.LocalList.With(a.state.Hosts.JoinedControlPlanes().Backends())
	a.checker().CheckHosts()
	a.checkSettings()
	a.checker().CheckControlPlaneJoins(a.endpoint())
	if a.spec.File != nil {
		a.reportDrift()
		a.checkAdminKeys()
	} else {
		a.checkAddsNoControlPlane()
	}
	if err := a.checkMove(); err != nil {
		return err
	}
	a.planChecks()
	a.planTokenSweep()
	a.planPreparation()

	// The wrong record of a cloud controller is how a rerun finds the Nodes to repair, so it is corrected after them.
	var repairs []*plan.Task
	for _, h := range a.state.Hosts {
		if a.state.WaitsInVain(h.Node) {
			repairs = append(repairs, a.lastTask[h])
		}
	}
	recorded := a.planRecord(repairs...)
	balanced := a.planBalance(a.lastTask[a.state.Balancer])
	moved := a.planMove(recorded, balanced)
	changed := a.planSettings(recorded)
	a.planJoins(a.state.Hosts, a.state.HealthyControlPlane, plan.NonNil(append(changed, moved)...)...)
	a.planWorkloads(nil)
	a.planSchedule()
	return nil
}

// checkAddsNoControlPlane keeps node add from joining one that the cluster's own load balancer would never serve.
func (a *apply) checkAddsNoControlPlane() {
	if len(a.state.Record.Servers) == 0 {
		return
	}
	for _, h := range a.state.Hosts.ControlPlanes() {
		a.findings.AddProblem(h, plan.Failf(reason.FixedSetting, "this cluster's control planes are servers that its file describes").
			Thenf("raise hetzner.controlPlanes.count, and run `kubectl machines cluster apply`"))
	}
}

// checkVersion returns an error if the file's version is not the cluster's, so that no host can join.
func checkVersion(spec cluster.Spec, state cluster.State) error {
	if spec.Cluster.Version == state.Cluster.Version {
		return nil
	}
	return plan.Failf(reason.VersionDrift, "the cluster has %s, and the file %s", state.Cluster.Version, spec.Cluster.Version).
		Thenf("%s", adviceOnVersion(state.Cluster.Version, spec.Cluster.Version))
}

// reportDrift says how the cluster differs from the file in what an apply does not change.
func (a *apply) reportDrift() {
	if drift := checkVersion(a.spec, a.state); drift != nil {
		a.findings.Warnf("%v; %s", drift, plan.NextOf(drift))
		for _, h := range a.state.Hosts.Where((*cluster.Host).NeedsJoin) {
			a.findings.AddProblem(h, drift)
		}
	}
	for _, h := range a.state.Hosts.JoinedControlPlanes() {
		if missing := missingSANs(a.spec, h); len(missing) > 0 {
			a.findings.WarnOf(h, "its certificate lacks %s; run `kubectl machines cluster renew-certs`", strings.Join(missing, ", "))
		}
	}
	if waiting := a.leftWaitingInVain(); len(waiting) > 0 {
		a.findings.Warnf("waiting for a cloud controller that the cluster does not have: %s; `kubectl machines node add HOST` repairs such a Node",
			plan.Listed(waiting, ", "))
	}
	a.warnOfUnlistedNodes("not in the file, and left alone: %s; `kubectl machines node remove` removes a Node")
}

// missingSANs returns the file's names that a control plane's certificate lacks.
func missingSANs(spec cluster.Spec, h *cluster.Host) []string {
	return slices.DeleteFunc(slices.Clone(spec.Cluster.CertSANs), h.Facts.ControlPlane.Serves)
}

// leftWaitingInVain names the Nodes that wait for a cloud controller in vain, and that this run cannot repair.
func (a *apply) leftWaitingInVain() (names []string) {
	for _, n := range a.state.Nodes {
		repairs := func(h *cluster.Host) bool { return h.Node == n && a.findings.Clear(h) }
		if a.state.WaitsInVain(n) && !a.state.Hosts.Any(repairs) {
			names = append(names, n.Name)
		}
	}
	return names
}
