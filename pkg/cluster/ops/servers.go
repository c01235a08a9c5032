package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/infra"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// ApplyServers is Apply for a file with a hetzner section: it plans the cloud's resources, and then the cluster on them.
// It also reports whether that cluster is a new one.
func ApplyServers(ctx context.Context, session *cluster.Session, spec cluster.Spec, request addons.Request, options RemoveOptions) (p *plan.Plan, isNew bool, err error) {
	if spec.SettingsErr != nil {
		return nil, false, spec.SettingsErr
	}
	options.keepsLocation = func(location string) bool { return runsPodsIn(spec.File, location) }
	r := serversRun{session: session, spec: spec, request: request, options: options}
	var seen serversState
	seen, r.spec, err = r.observe(ctx)
	if err != nil {
		return nil, false, err
	}
	return planServers(r, seen), seen.phase.IsNew(), nil
}

// serversRun is what the user has asked of such an apply. Its later stages observe and plan anew.
type serversRun struct {
	session *cluster.Session
	spec    cluster.Spec
	request addons.Request
	options RemoveOptions
}

// serversDraft is its plan in the making.
type serversDraft struct {
	serversRun
	seen       serversState
	plan       *plan.Plan
	foundation *infra.Foundation
}

func planServers(r serversRun, seen serversState) *plan.Plan {
	d := &serversDraft{serversRun: r, seen: seen, plan: &plan.Plan{}}
	d.describe()
	refused := d.planRefusals()
	// A cluster that cannot be built must not get half of its resources. A running one gets its firewall rules whatever else is wrong.
	var gate []*plan.Task
	if len(seen.Servers) == 0 {
		gate = append(slices.Clone(refused), d.planManifestCheck())
	}
	d.foundation = seen.PlanFoundation(d.plan, d.serversToOrder(), gate...)
	ready := slices.Concat(d.foundation.Tasks(), d.planLoss())
	if seen.clusterErr != nil {
		ready = append(ready, refused[0])
	}

	discarded := d.planDiscards()
	started := d.planAdditions(ready)
	joined := d.planCluster(ready)
	removed := d.planRemovals(slices.Concat(ready, started, joined))
	replaced := d.planReplacements(slices.Concat(ready, started, joined, removed))
	d.foundation.PlanEmptyGroups(d.plan, slices.Concat(discarded, removed, replaced)...)
	return d.plan
}

func (d *serversDraft) clusterTarget() plan.Target {
	return plan.Target{Kind: "Cluster", Name: d.seen.Cluster}
}

// describe adds the cost and the warnings.
func (d *serversDraft) describe() {
	if cost := d.seen.CostChange(); cost != "" {
		d.plan.Found = []string{cost}
	}
	file := d.spec.File
	if len(file.Hetzner.AllowSSHFrom) == 0 {
		d.plan.Warn("SSH on the servers is open to the whole internet, for key logins; hetzner.allowSSHFrom limits that")
	}
	if len(file.Hetzner.AllowSSHFrom) > 0 && d.seen.phase == cluster.PhaseUnknown {
		d.plan.Warn("no control plane answers; " + checkFirewall)
	}
	if count := file.Hetzner.Pools()[0].Count; count%2 == 0 {
		d.plan.Warn(fmt.Sprintf("%d control planes survive no more failures than %d", count, count-1))
	}
	if !runsPodsIn(file, "") {
		d.plan.Warn("no Node takes ordinary pods; add workers, or set hetzner.controlPlanes.worker to true")
	}
	for _, warning := range d.seen.Warnings {
		d.plan.Warn(warning)
	}
}

// runsPodsIn reports whether the file has a server for ordinary pods in the location, or in any if that is empty.
func runsPodsIn(file *clusterfile.Cluster, location string) bool {
	var locations []string
	for _, pool := range file.Hetzner.Pools() {
		if pool.Host.Is(clusterfile.Worker) {
			locations = append(locations, pool.Locations[:min(pool.Count, len(pool.Locations))]...)
		}
	}
	for _, pool := range cmp.Or(file.Addons.Autoscaler, &clusterfile.Autoscaler{}).Pools {
		locations = append(locations, pool.Location)
	}
	return slices.Contains(locations, location) || location == "" && len(locations) > 0
}

// planRefusals adds a result for what keeps the cluster from changing, and then for each server that cannot be added.
func (d *serversDraft) planRefusals() (tasks []*plan.Task) {
	if d.seen.clusterErr != nil {
		var problems plan.Problems
		problems.Add(d.seen.clusterErr)
		tasks = append(tasks, &plan.Task{Step: plan.Step{Target: d.clusterTarget(), Action: plan.Verify}, Problem: combined(problems)})
	}
	for _, server := range d.seen.Changes.Add {
		if err := d.seen.Refusal(server); err != nil {
			tasks = append(tasks, &plan.Task{Step: d.seen.CreationOf(server), Problem: err})
		}
	}
	d.plan.Add("Check", tasks...)
	return tasks
}

// planManifestCheck is a step of its own, so that seeing a price takes no download.
func (d *serversDraft) planManifestCheck() *plan.Task {
	target := plan.Target{Kind: "Addons", Name: d.seen.Cluster}
	task := &plan.Task{
		Step:  plan.Step{Target: target, Action: plan.Verify, Detail: "their manifests can be fetched, before anything is billed"},
		Check: d.checkManifests,
		Do:    d.checkManifests,
	}
	d.plan.Add("Check the add-ons", task)
	return task
}

// serversToOrder returns the new servers that nothing is known against.
func (d *serversDraft) serversToOrder() []infra.NewServer {
	servers := slices.Clone(d.seen.Changes.Add)
	for _, replacement := range d.seen.Changes.Replace {
		if d.obstacleTo(replacement.Old) == nil {
			servers = append(servers, replacement.New)
		}
	}
	return slices.DeleteFunc(servers, func(server infra.NewServer) bool { return d.seen.Refusal(server) != nil })
}

// obstacleTo returns why a server may not be deleted, or nil.
func (d *serversDraft) obstacleTo(removal infra.Removal) error {
	permitted := d.checkPermitted("deleted, since " + d.seen.DeletionOf(removal).Detail)
	return cmp.Or(permitted, infra.CheckUnprotected(removal.Resource), d.seen.obstacles[removal.Name])
}

// checkPermitted returns an error that names a server's fate, unless the user has permitted deleting servers.
func (d *serversDraft) checkPermitted(fate string) error {
	if d.options.DeleteServers {
		return nil
	}
	return plan.Failf(reason.NeedsDeleteServers, "it would be %s", fate).Thenf("add --delete-servers, or change the file back")
}

// adopt appends another plan's stages and warnings, and returns its tasks.
func (d *serversDraft) adopt(other *plan.Plan) []*plan.Task {
	d.plan.Stages = append(d.plan.Stages, other.Stages...)
	d.adoptWords(other)
	return slices.Collect(other.Tasks())
}

func (d *serversDraft) adoptWords(other *plan.Plan) {
	d.plan.Found = slices.Concat(other.Found, d.plan.Found)
	for _, warning := range other.Warnings {
		d.plan.Warn(warning)
	}
}

// planLoss comes before the new servers, which take the names of the lost ones.
func (d *serversDraft) planLoss() []*plan.Task {
	if d.seen.lostPlan == nil {
		return nil
	}
	return d.adopt(d.seen.lostPlan)
}

func (d *serversDraft) planDiscards() (tasks []*plan.Task) {
	for _, removal := range d.seen.Changes.Discard {
		discard := func(ctx context.Context) error { return d.seen.Project.Delete(ctx, removal.Resource) }
		tasks = append(tasks, &plan.Task{Step: d.seen.DeletionOf(removal), Problem: d.obstacleTo(removal), Do: discard})
	}
	d.plan.Add("Delete servers that never joined", tasks...)
	return tasks
}

// reach gives a server that Hetzner has started longer than a boot takes. After that, the firewall is the likelier cause.
func (r serversRun) reach(ctx context.Context, server infra.Server) (remote.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	conn, err := r.session.Dialer.Await(ctx, r.spec.RouteTo(server, r.session.Login))
	if err != nil && plan.ReasonOf(err) == reason.Unreachable {
		return nil, plan.Failf(reason.Unreachable, "%w", err).Thenf("%s, then %s", checkFirewall, plan.RunAgain)
	}
	return conn, err
}

const checkFirewall = "check that hetzner.allowSSHFrom has this computer's public address"

// planAdditions returns the tasks that have to succeed before any server goes: all of them, and the refusals.
func (d *serversDraft) planAdditions(needs []*plan.Task) []*plan.Task {
	var orders, starts []*plan.Task
	for _, server := range d.seen.Changes.Finish {
		starts = append(starts, d.foundation.PlanFinish(server, d.reach))
	}
	for _, server := range d.seen.Changes.Add {
		if d.seen.Refusal(server) == nil {
			order, start := d.foundation.PlanServer(server, d.reach, needs...)
			orders = append(orders, order)
			starts = append(starts, start)
		}
	}
	d.plan.Add("Create servers", orders...)
	d.plan.Add("Start servers", starts...)
	for task := range d.plan.Tasks() {
		if task.Problem != nil && task.Action == plan.Create {
			starts = append(starts, task)
		}
	}
	return starts
}

// planCluster adds the apply of the hosts. If the stages before it change nothing, it is planned already.
// Otherwise it is planned once they have run, with whichever servers are ready by then.
func (d *serversDraft) planCluster(needs []*plan.Task) []*plan.Task {
	if d.seen.hostsPlan != nil && !d.plan.HasWork() {
		return d.adopt(d.seen.hostsPlan)
	}
	task := &plan.Task{
		Step:  plan.Step{Target: d.clusterTarget(), Action: plan.Update, Detail: "as in the file, once the steps above have run"},
		Needs: needs,
	}
	if d.seen.phase.IsNew() {
		task.Action = plan.Create
		task.Detail = "Kubernetes " + d.spec.Cluster.Version + ", with " + strings.Join(addons.NamesIn(d.spec.File), ", ")
	}
	if d.seen.hostsPlan != nil {
		d.adoptWords(d.seen.hostsPlan)
		task.Along = runnableSteps(d.seen.hostsPlan)
	}
	for _, server := range d.seen.Changes.Finish {
		task.Along = append(task.Along, joinOf(server.Name, server.Pool()))
	}
	for _, server := range d.seen.Changes.Add {
		task.Along = append(task.Along, joinOf(server.Name, server.Pool.Name))
	}
	going := namesOf(d.seen.Changes.Remove)
	d.plan.AddLater("Build the cluster", task, func(ctx context.Context) (*plan.Plan, error) { return d.planHosts(ctx, going) })
	return []*plan.Task{task}
}

func runnableSteps(p *plan.Plan) (steps []plan.Step) {
	for task := range p.Tasks() {
		if task.Runnable() {
			steps = append(append(steps, task.Step), task.Along...)
		}
	}
	return steps
}

func joinOf(name, pool string) plan.Step {
	role := clusterfile.Worker
	if pool == clusterfile.ControlPlanePool {
		role = clusterfile.ControlPlane
	}
	return plan.Step{Target: plan.Target{Kind: "Host", Name: name}, Action: plan.Join, Detail: "as " + string(role)}
}

// departureOf returns the steps that take a server out of the cluster and delete it.
func (d *serversDraft) departureOf(removal infra.Removal) []plan.Step {
	return []plan.Step{{Target: node.Target(removal.Name), Action: plan.Remove, Detail: "drain it first"}, d.seen.DeletionOf(removal)}
}

func (d *serversDraft) planRemovals(needs []*plan.Task) (tasks []*plan.Task) {
	var permitted []infra.Removal
	for _, removal := range d.seen.Changes.Remove {
		if err := d.obstacleTo(removal); err != nil {
			tasks = append(tasks, &plan.Task{Step: d.seen.DeletionOf(removal), Problem: err})
		} else {
			permitted = append(permitted, removal)
		}
	}
	if len(permitted) > 0 {
		tasks = append(tasks, d.removalTask(permitted, needs))
	}
	d.plan.Add("Scale down", tasks...)
	return tasks
}

func (d *serversDraft) removalTask(removals []infra.Removal, needs []*plan.Task) *plan.Task {
	task := &plan.Task{
		Step:  plan.Step{Target: d.clusterTarget(), Action: plan.Update, Detail: "remove " + plan.Count(len(removals), "server")},
		Needs: needs,
		Later: func(ctx context.Context) (*plan.Plan, error) { return d.planRemoval(ctx, namesOf(removals)) },
	}
	for _, removal := range removals {
		task.Along = append(task.Along, d.departureOf(removal)...)
	}
	return task
}

// planReplacements goes one server at a time, and stops at the first that fails. One that is refused does not stop the others.
func (d *serversDraft) planReplacements(needs []*plan.Task) []*plan.Task {
	var refused, permitted []*plan.Task
	var backup *plan.Task
	for _, replacement := range d.seen.Changes.Replace {
		old, created := replacement.Old, d.seen.CreationOf(replacement.New)
		task := &plan.Task{Step: plan.Step{Target: old.Target(), Action: plan.Replace, Detail: "by " + replacement.New.Name + ", since " + old.Why}}
		task.Problem = cmp.Or(d.seen.Refusal(replacement.New), d.checkPermitted("replaced by a new server ("+created.Detail+"), since "+old.Why), d.obstacleTo(old))
		if task.Problem != nil {
			refused = append(refused, task)
			continue
		}
		task.Needs = plan.NonNil(append(slices.Clone(needs), d.foundation.GroupTask(replacement.New))...)
		if d.backsUpBefore(replacement) {
			backup = cmp.Or(backup, d.backupTask(needs))
			task.Needs = append(task.Needs, backup)
		}
		old.Why = "it is replaced"
		task.Along = append([]plan.Step{created, joinOf(replacement.New.Name, replacement.New.Pool.Name)}, d.departureOf(old)...)
		task.Later = func(context.Context) (*plan.Plan, error) { return d.planReplacement(replacement), nil }
		permitted = append(permitted, task)
	}
	d.plan.Add("Keep servers", refused...)
	d.plan.Add("Back up", backup)
	d.plan.AddSerial("Replace servers", permitted...)
	return slices.Concat(refused, permitted)
}

// planReplacement has the new server take pods before the old one goes. A rerun finds one server too many, and so goes on from there.
func (d *serversDraft) planReplacement(replacement infra.Replacement) *plan.Plan {
	p := &plan.Plan{}
	order, start := d.foundation.PlanServer(replacement.New, d.reach)
	order.Needs = nil // The replacement as a whole has waited for them.
	p.Add("Create "+replacement.New.Name, order)
	p.Add("Start "+replacement.New.Name, start)
	join := &plan.Task{
		Step:  plan.Step{Target: d.clusterTarget(), Action: plan.Update, Detail: "join " + replacement.New.Name},
		Along: []plan.Step{joinOf(replacement.New.Name, replacement.New.Pool.Name)},
		Needs: []*plan.Task{start},
	}
	p.AddLater("Join", join, func(ctx context.Context) (*plan.Plan, error) { return d.planHosts(ctx, nil) })
	p.Add("Remove", d.removalTask([]infra.Removal{replacement.Old}, []*plan.Task{join}))
	return p
}
