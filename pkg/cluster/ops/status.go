package ops

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/infra"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// renewBefore is how long before they expire a status reports certificates.
const renewBefore = 30 * 24 * time.Hour

// Status is how a cluster is doing. Scripts read it as JSON.
type Status struct {
	Name     string           `json:"name"`
	Phase    cluster.Phase    `json:"phase"`
	Version  string           `json:"version,omitempty"`
	Endpoint string           `json:"endpoint,omitempty"`
	Hosts    []HostStatus     `json:"hosts"`
	Etcd     etcd.Members     `json:"etcd,omitempty"`
	Addons   []addons.Summary `json:"addons,omitempty"`
	Hetzner  *infra.Status    `json:"hetzner,omitempty"`
	Backups  *BackupStatus    `json:"backups,omitempty"`
	// Outdated are the autoscaler's Nodes that a new server would differ from.
	Outdated []OutdatedNode `json:"outdatedNodes,omitempty"`
	Problems plan.Faults    `json:"problems"`

	Warnings []string `json:"-"`
}

// HostStatus is one host's part of it.
type HostStatus struct {
	Name    string             `json:"name"`
	Address string             `json:"address,omitempty"`
	Roles   []clusterfile.Role `json:"roles"`
	State   cluster.HostState  `json:"state"`
	// Node is Ready, NotReady or Cordoned.
	Node string `json:"node,omitempty"`
	// Version is the kubelet's: as its Node says, or else as the host does.
	Version string `json:"version,omitempty"`
	// Balancer is what the load balancer says of this control plane.
	Balancer    string    `json:"balancer,omitempty"`
	CertsExpire time.Time `json:"certsExpire,omitzero"`
}

// ReadStatus runs every check, whatever the others say.
func ReadStatus(ctx context.Context, session *cluster.Session, spec cluster.Spec, state cluster.State) Status {
	seen := statusState{State: state, now: time.Now()}
	if state.Phase == cluster.Running {
		seen.dns = observeDNS(ctx, session.API())
	}
	// In a drill the cloud's add-ons are kept from running.
	if state.Phase == cluster.Running && !state.Record.Isolated {
		seen.addons, seen.addonsErr = addons.List(ctx, session.API(), false)
	}
	seen.encryptionErr = checkEncryption(ctx, session, state)
	if state.Cloud != nil {
		seen.prices, seen.pricesErr = state.Cloud.Project.Prices(ctx)
	}
	seen.backups = observeBackups(ctx, session, spec, state)
	return judge(session, spec, seen)
}

// statusState is what a status has seen, beyond the hosts and Nodes.
type statusState struct {
	cluster.State
	now       time.Time
	addons    []addons.Summary
	addonsErr error
	dns       dnsState
	prices    hetzner.Prices
	pricesErr error
	// encryptionErr tells of a rotation that is half done.
	encryptionErr error
	backups       backupsState
}

func judge(session *cluster.Session, spec cluster.Spec, seen statusState) Status {
	d := newDraft(session, spec, seen.State)
	s := Status{
		Name:     seen.Cluster.Name,
		Phase:    seen.Phase,
		Version:  seen.Cluster.Version,
		Endpoint: seen.Cluster.Endpoint,
		Etcd:     seen.EtcdMembers,
		Addons:   slices.DeleteFunc(slices.Clone(seen.addons), func(addon addons.Summary) bool { return addon.Installed == "" }),
		Hosts:    []HostStatus{},
		Problems: plan.Faults{},
	}
	self := plan.Target{Kind: "Cluster", Name: s.Name}
	// In the other phases, the control planes' own problems say it all.
	if seen.Phase.HasControlPlane() || seen.Phase == cluster.ControlPlaneLost || seen.Phase == cluster.Restoring {
		s.Problems.Add(self, cmp.Or(seen.Err, seen.EtcdErr))
	}
	s.Problems.Add(self, seen.addonsErr)
	s.Problems.Add(self, seen.dns.fault)
	s.Problems.Add(self, seen.encryptionErr)
	s.Problems.Add(self, spec.SettingsErr)
	s.Problems.Add(self, checkRebootEnded(seen.State))
	for _, addon := range s.Addons {
		s.Problems.Add(plan.Target{Kind: "Addon", Name: addon.Name}, addon.Faults.Err())
	}
	for _, problem := range d.checkEtcd() {
		s.Problems.Add(self, problem)
	}

	if seen.Cloud != nil {
		s.Hetzner = seen.Cloud.Status(spec.File.Hetzner, seen.prices)
		s.Problems = append(s.Problems, seen.Cloud.Faults(spec.File)...)
	}
	if seen.pricesErr != nil {
		d.findings.Warnf("the costs are unknown: %v", seen.pricesErr)
	}

	if seen.Record.Isolated {
		d.findings.Warnf("this cluster is a drill: the cloud's controllers and scheduled backups do not run in it")
	}
	backups, overdue := d.backupStatus(seen.backups, seen.now)
	s.Backups = backups
	s.Problems.Add(self, overdue)

	front := d.endpoint()
	for _, h := range seen.Hosts {
		s.Hosts = append(s.Hosts, d.hostStatus(h, front, seen.now))
		s.Problems.Add(h.Target(), d.findings.ProblemsOf(h).Err())
	}
	s.Outdated = d.outdatedNodes()
	d.warnOfUnlistedNodes("not in the file: %s")
	s.Warnings = d.findings.Warnings
	return s
}

const runApply = "run `kubectl machines cluster apply`"

func (d draft) hostStatus(h *cluster.Host, front endpoint.Endpoint, now time.Time) HostStatus {
	s := HostStatus{Name: cmp.Or(h.NodeName, h.String()), Address: h.Spec.Address, Roles: h.Spec.Roles, State: h.State}
	if h.NeedsJoin() || h.State == cluster.Fresh {
		d.findings.AddProblem(h, d.notJoined(h))
	}
	if h.Node != nil && h.Spec.IsNode() && h.State != cluster.Foreign {
		s.Node = d.checkNode(h)
		s.Version = h.Node.Status.NodeInfo.KubeletVersion
	}
	if h.Spec.IsControlPlane() {
		s.Balancer = d.checkBackend(h, front)
	}
	if h.State != cluster.Joined {
		return s
	}
	s.Version = cmp.Or(s.Version, h.Facts.Kubelet)
	d.findings.AddProblem(h, h.CheckServices())
	if len(h.Facts.Repairs) > 0 {
		d.findings.AddProblem(h, plan.Failf(reason.NeedsRepair, "an apply has yet to %s", strings.Join(h.Facts.Repairs, ", and to ")).Thenf(runApply))
	}
	d.findings.AddProblem(h, d.checkSettingsOf(h))
	d.findings.AddProblem(h, d.checkWayToAPI(h))
	if h.Node == nil && d.state.Phase == cluster.Running {
		d.findings.AddProblem(h, plan.Failf(reason.NotReady, "its Node is missing").Thenf("run `systemctl restart kubelet` on it"))
	}
	if h.Facts.RunsAPIServer() {
		s.CertsExpire = h.Facts.ControlPlane.CertsExpire
		d.checkCertificates(h, now)
	}
	return s
}

// notJoined advises an apply only where one would do something.
func (d draft) notJoined(h *cluster.Host) error {
	problem := plan.Failf(reason.NotJoined, "it is %s", h.State)
	if d.state.Phase == cluster.Running || d.state.Phase.IsNew() {
		return problem.Thenf(runApply)
	}
	return problem.Thenf("bring the cluster's control plane back first")
}

// checkNode returns the word for the NODE column.
func (d draft) checkNode(h *cluster.Host) string {
	// Without a file, the cluster's own version is the measure.
	wanted := d.spec.Cluster.Version
	if d.spec.Cluster.Name == "" {
		wanted = d.state.Cluster.Version
	}
	versions := []string{h.Node.Status.NodeInfo.KubeletVersion}
	if h.Facts.RunsAPIServer() {
		versions = slices.Compact(append(versions, h.Facts.ControlPlane.Version()))
	}
	if len(versions) > 1 || versions[0] != wanted {
		d.findings.AddProblem(h, plan.Failf(reason.VersionDrift, "it has %s, not %s", strings.Join(versions, " and "), wanted).
			Thenf("%s", adviceOnVersion(d.state.Cluster.Version, wanted)))
	}
	d.findings.AddProblem(h, node.CheckCordon(h.Node))
	if cause := node.TakesNoPods(h.Node); cause != "" {
		d.findings.AddProblem(h, plan.Failf(reason.NotReady, "its Node is not ready: %s", cause).Thenf("see `kubectl describe node %s`", h.Node.Name))
		return "NotReady"
	}
	if h.Node.Spec.Unschedulable {
		return "Cordoned"
	}
	return "Ready"
}

// checkBackend returns what the load balancer says of a control plane.
func (d draft) checkBackend(h *cluster.Host, front endpoint.Endpoint) string {
	backends, known := front.Backends()
	backend, _ := backends.Named(h.NodeName)
	switch {
	case !known || h.State != cluster.Joined:
	case backend.Health == "" || backend.IsPaused():
		d.findings.AddProblem(h, plan.Failf(reason.NotBalanced, "the load balancer does not serve it").Thenf(runApply))
	case !strings.HasPrefix(backend.Health, "UP"):
		d.findings.AddProblem(h, plan.Failf(reason.NotBalanced, "the load balancer has it as %s", backend.Health).
			Thenf("see `journalctl -u kubelet` on it"))
	}
	return backend.Health
}

func (d draft) checkCertificates(h *cluster.Host, now time.Time) {
	const renew = "run `kubectl machines cluster renew-certs`"
	expires := h.Facts.ControlPlane.CertsExpire
	if expires.Sub(now) < renewBefore {
		d.findings.AddProblem(h, plan.Failf(reason.CertsExpiring, "its certificates expire on %s", expires.Format(time.DateOnly)).Thenf(renew))
	}
	if missing := missingSANs(d.spec, h); len(missing) > 0 {
		d.findings.AddProblem(h, plan.Failf(reason.MissingSANs, "its certificate lacks %s", strings.Join(missing, ", ")).Thenf(renew))
	}
}
