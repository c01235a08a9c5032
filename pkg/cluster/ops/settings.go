package ops

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/record"
	"github.com/kubectl-machines/kubectl-machines/pkg/settings"
)

// withFileSettings returns a running cluster with the settings of the spec's file, if it has one.
func withFileSettings(wanted kubeadm.Cluster, spec cluster.Spec, state cluster.State) kubeadm.Cluster {
	if spec.Settings == nil {
		return wanted
	}
	wanted.Settings = spec.Settings.ControlPlane
	wanted.Nodes = spec.Settings.Nodes
	wanted.Config.ImageRepository = state.Record.Settings.RepositoryFor(wanted.Config.ImageRepository, wanted.Settings)
	return wanted
}

// egressOf returns what a host should have, with the logins. One that the environment lacks is the host's own, or else another's.
func (d draft) egressOf(h *cluster.Host) (host.Egress, error) {
	egress := d.wanted.Nodes.Egress
	if !h.Spec.IsNode() {
		egress = host.Egress{Proxy: egress.Proxy}
	}
	onHosts := []host.Egress{h.Facts.Egress}
	for _, other := range append(slices.Clone(d.state.Hosts), cmp.Or(d.state.HealthyControlPlane, h)) {
		if other.State == cluster.Joined {
			onHosts = append(onHosts, other.Facts.Egress)
		}
	}
	return d.spec.Logins.Into(egress, onHosts...)
}

func (d draft) kubeletOf(h *cluster.Host) clusterfile.KubeletConfig {
	return d.wanted.Nodes.Kubelet.With(h.Spec.Kubelet.Config)
}

// settingsOf returns what a joined host should have.
func (d draft) settingsOf(h *cluster.Host) (settings.Host, error) {
	egress, err := d.egressOf(h)
	return settings.Host{
		Software:     d.wanted.Software(),
		Egress:       egress,
		Kubelet:      d.kubeletOf(h),
		ControlPlane: d.wanted.Settings,
		History:      d.state.Record.Settings,
	}, err
}

// settingsState is what an apply has found out about the file's settings.
type settingsState struct {
	// hosts has those that differ, by their Node's name.
	hosts    map[string]hostSettings
	warnings []string
}

// hostSettings is what has to change on a joined host.
type hostSettings struct {
	changes []settings.Change
	err     error
	// isDown is set for a control plane whose API server is not ready.
	isDown bool
}

func observeSettings(ctx context.Context, session *cluster.Session, spec cluster.Spec, state cluster.State) (seen settingsState) {
	if spec.Settings == nil {
		return seen
	}
	d := newDraft(session, spec, state)
	d.wanted = withFileSettings(d.wanted, spec, state)
	seen.warnings = d.askIssuers(ctx)
	seen.hosts = map[string]hostSettings{}
	for _, h := range state.Hosts {
		if state.Phase == cluster.Running && h.State == cluster.Joined {
			seen.hosts[h.NodeName] = d.observeSettingsOf(ctx, h)
		}
	}
	return seen
}

func (d draft) observeSettingsOf(ctx context.Context, h *cluster.Host) (seen hostSettings) {
	wanted, err := d.settingsOf(h)
	if err == nil && wanted.NeedsPlain(h.Facts) {
		wanted.Plain, err = d.renderPlain(ctx, h)
	}
	if err != nil {
		return hostSettings{err: err}
	}
	seen.changes, seen.err = wanted.Changes(h.Facts)
	if len(seen.changes) > 0 && h.Facts.RunsAPIServer() {
		seen.isDown = d.runUnlocked(h, kubeadm.AwaitAPIServer(0))(ctx) != nil
	}
	return seen
}

func (d draft) renderPlain(ctx context.Context, h *cluster.Host) (settings.Manifests, error) {
	own := kubeadm.Node{Name: h.NodeName, IP: h.Facts.ControlPlane.AdvertiseAddress()}
	config, err := kubeadm.ConfigWithoutSettings(d.state.Cluster, own, d.state.Record.Settings)
	if err != nil {
		return nil, err
	}
	return settings.RenderPlain(ctx, d.session.On(h), config)
}

// askIssuers only warns, since an issuer may be down for a while, or be about to run in this very cluster.
func (d draft) askIssuers(ctx context.Context) (warnings []string) {
	askers := d.state.Hosts.ControlPlanes().Where(func(h *cluster.Host) bool { return h.Facts.Has("curl") })
	if len(askers) == 0 {
		return nil
	}
	for _, issuer := range d.spec.Settings.Issuers {
		if err := issuer.Check(ctx, d.session.On(askers[0])); err != nil {
			warnings = append(warnings, "no token of an OIDC issuer works until it answers "+askers[0].String()+": "+err.Error())
		}
	}
	return warnings
}

// checkSettings notes each host that cannot get the wanted ones.
func (a *apply) checkSettings() {
	for _, warning := range a.seen.settings.warnings {
		a.findings.Warnf("%s", warning)
	}
	for _, h := range a.state.Hosts.Where(func(h *cluster.Host) bool { return h.Reached }) {
		if h.State == cluster.Joined {
			a.findings.AddProblem(h, a.seen.settings.hosts[h.NodeName].err)
			continue
		}
		_, err := a.egressOf(h)
		a.findings.AddProblem(h, err)
	}
}

// planSettings changes the joined hosts one at a time, and returns the tasks that a join has to wait for.
// The cluster stores the new settings only once a host has passed with them, so that no join or upgrade takes a bad value.
func (a *apply) planSettings(recorded *plan.Task) []*plan.Task {
	if a.spec.Settings == nil {
		return nil
	}
	joined := a.joined()
	var turns []turn
	var copies []*plan.Task
	for _, h := range joined {
		seen := a.seen.settings.hosts[h.NodeName]
		switch {
		case len(seen.changes) == 0:
			continue
		case seen.isDown:
			turns = slices.Insert(turns, 0, a.settingsTurn(h, seen))
		default:
			turns = append(turns, a.settingsTurn(h, seen))
		}
		if len(a.spec.Settings.Files) > 0 && slices.ContainsFunc(seen.changes, settings.Change.StopsAPI) {
			copies = append(copies, hostTask(h, plan.Prepare, "write the API server's files", a.shareFiles(h)))
		}
	}
	// All control planes get the files first, since an upgrade would mount them once the first has passed.
	a.plan.Add("Copy files", copies...)
	gate := append(plan.NonNil(recorded), copies...)
	r := rolling{action: plan.Update, stage: "Change the settings of", afterFirst: a.storeSettingsTask(joined, gate)}
	tasks := a.planRolling(r, turns, gate...)
	if r.afterFirst != nil && a.seen.dns.found && a.state.Cluster.Config.ImageRepository != a.wanted.Config.ImageRepository {
		a.dnsReplaced = tasks
	}
	ended := a.endSettingsTask(joined, slices.Concat(gate, tasks))
	a.plan.Add("Record the settings", ended)
	return append(tasks, ended)
}

// shareFiles returns the work of writing the API server's files on a control plane.
func (a *apply) shareFiles(h *cluster.Host) work {
	s := &sequence{}
	if a.spec.Settings != nil && len(a.spec.Settings.Files) > 0 {
		s.add(a.run(h, kubeadm.Share(a.spec.Settings.Files)))
	}
	return s.run
}

func (a *apply) settingsTurn(h *cluster.Host, seen hostSettings) turn {
	t := turn{host: h, needs: plan.NonNil(a.lastTask[h]), stopsAPI: slices.ContainsFunc(seen.changes, settings.Change.StopsAPI)}
	s := &sequence{}
	for _, change := range seen.changes {
		s.add(func(ctx context.Context) error { return change.Run(ctx, a.session.On(h)) }, change.Part)
		for _, difference := range change.Differences {
			target := plan.Target{Kind: "Setting", Namespace: h.String(), Name: difference.Key}
			t.along = append(t.along, plan.Step{Target: target, Action: plan.Update, Detail: difference.Values()})
		}
	}
	t.detail = "restart " + strings.Join(s.details, ", then ")
	t.change = s.run
	if t.stopsAPI && !seen.isDown {
		t.problem = a.checkOtherMembers(h)
		t.before = a.othersServe(h)
		a.warnOfAPIOutage(slices.ContainsFunc(seen.changes, func(change settings.Change) bool { return change.Part == string(kubeadm.Etcd) }))
	}
	if t.stopsAPI && node.NotReady(h.Node) == "" {
		// A control plane's kubelet talks to its own API server, so a slow restart of that makes the Node not ready.
		t.after = func(ctx context.Context) error { return node.Await(ctx, a.session.API(), h.NodeName, node.NotReady) }
	}
	return t
}

// warnOfAPIOutage is for a cluster that has too few control planes to do without one.
func (d draft) warnOfAPIOutage(stopsEtcd bool) {
	switch count := len(d.state.NodesOutOfReach(nil, node.IsControlPlane)); {
	case count == 1:
		d.findings.Warnf("with one control plane, the API is unreachable while it restarts")
	case count == 2 && stopsEtcd:
		d.findings.Warnf("with two control planes, etcd has no quorum while either restarts, and the API is unreachable")
	}
}

// storeSettingsTask returns nil if kubeadm's config has the settings, or if no control plane can try them.
func (a *apply) storeSettingsTask(joined cluster.Hosts, needs []*plan.Task) *plan.Task {
	const name = "kubeadm-config"
	history := a.state.Record.Settings
	_, differs, err := kubeadm.WithSettings(a.state.Cluster.Config.Text, a.wanted.Settings, history)
	if !differs && err == nil || len(joined.ControlPlanes()) == 0 {
		return nil
	}
	detail := "the same settings, for later joins and upgrades"
	from, to := a.state.Cluster.Config.ImageRepository, a.wanted.Config.ImageRepository
	store := func(ctx context.Context) error {
		return kubeadm.StoreSettings(ctx, a.session.API(), a.wanted.Settings, history)
	}
	if from == to {
		return configMapTask(name, detail, store, needs...)
	}
	// The config goes last, since it tells a rerun where the images came from.
	s := &sequence{}
	s.add(func(ctx context.Context) error {
		return kubeadm.MoveImages(ctx, a.session.API(), cmp.Or(from, kubeadm.DefaultImageRepository), to)
	})
	s.add(store)
	return configMapTask(name, detail+"; restart kube-proxy and CoreDNS with images from "+to, s.run, needs...)
}

// endSettingsTask stores what new Nodes get. It forgets earlier settings of ours once no control plane can have them.
func (a *apply) endSettingsTask(joined cluster.Hosts, needs []*plan.Task) *plan.Task {
	reachesAll := len(a.state.NodesOutOfReach(joined, node.IsControlPlane)) == 0
	edit := func(stored *record.Record) {
		stored.Nodes = a.wanted.Nodes
		if reachesAll {
			stored.Settings = kubeadm.History{}.With(a.wanted.Settings)
		}
	}
	return a.recordTask("the settings, for later joins", edit, needs...)
}

func isHalfChanged(h *cluster.Host) bool {
	return h.State == cluster.Joined && h.Facts.HalfChanged != ""
}

// planRollBack ends the changes that a power cut has stopped. The rest can be planned only then, and the API may be down until then.
func planRollBack(session *cluster.Session, spec cluster.Spec, state cluster.State, request addons.Request) *plan.Plan {
	d := newDraft(session, spec, state)
	var tasks []*plan.Task
	for _, h := range state.Hosts.Where(isHalfChanged) {
		detail := "put back the old settings of " + h.Facts.HalfChanged + ", whose change has stopped halfway"
		tasks = append(tasks, hostTask(h, plan.Update, detail, d.run(h, settings.RollBack(d.wanted.Software()))))
	}
	d.plan.AddOneByOne("Roll back", tasks...)
	rest := &plan.Task{Step: plan.Step{Target: plan.Target{Kind: "Cluster", Name: d.wanted.Name}, Action: plan.Update, Detail: "as in the file"}, Needs: tasks}
	d.plan.AddLater("Apply the file", rest, func(ctx context.Context) (*plan.Plan, error) {
		connect := func(ctx context.Context) error { return session.Connect(ctx, state.Hosts.JoinedControlPlanes()) }
		if err := kube.RetryTransient(ctx, connect); err != nil {
			return nil, err
		}
		spec, state, err := cluster.ObserveFile(ctx, session, spec, state.Going...)
		if err != nil {
			return nil, err
		}
		return Apply(ctx, session, spec, state, request)
	})
	return d.finish()
}
