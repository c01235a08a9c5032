package infra

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Teardown is all that a destroy has seen, and what it may delete.
type Teardown struct {
	*State
	Claims *Claims
	Extras Extras
	Prices hetzner.Prices
	// DeleteData adds the add-ons' load balancers and volumes.
	DeleteData bool
}

// Plan plans to delete the cluster. All that it has to remember goes into labels first, so that a rerun needs no cluster.
func (t Teardown) Plan() (*plan.Plan, error) {
	if err := t.checkProtection(); err != nil {
		return nil, err
	}
	p := &plan.Plan{}
	notes := t.planNotes()
	p.Add("Label what the add-ons have made", notes...)
	marks := t.planMarks(notes)
	p.Add("Mark the cluster as being destroyed", marks...)
	gate := slices.Concat(notes, marks)

	// With the control planes gone, no controller makes anything more.
	planes := t.planServers(t.Servers.Where(Server.IsControlPlane), gate)
	p.Add("Delete control planes", planes...)
	servers := t.planServers(t.Servers.Where(func(s Server) bool { return !s.IsControlPlane() }), gate)
	for _, extra := range t.Extras.PoolServers {
		servers = append(servers, t.deletion(extra.Resource, extra.describe(), slices.Concat(gate, planes)))
	}
	p.Add("Delete workers", servers...)
	servers = slices.Concat(gate, planes, servers)

	members := slices.Concat(t.planBalancer(gate), t.planData(p, servers))
	p.Add("Delete load balancers and volumes", members...)
	p.Add("Delete placement groups and SSH keys", t.planGroupsAndKeys(servers)...)
	p.Add("Delete the firewall", t.planFirewall(p, servers))
	p.Add("Delete the network", t.planNetwork(p, slices.Concat(servers, members)))
	if p.HasWork() {
		p.Found = []string{t.costChange()}
		p.Add("Look again", t.planSecondLook())
	}
	return p, nil
}

func (t Teardown) checkProtection() error {
	var all []hetzner.Resource
	for _, server := range t.Servers {
		all = append(all, server.Resource)
	}
	for _, extra := range t.Extras.PoolServers {
		all = append(all, extra.Resource)
	}
	if t.Balancer != nil {
		all = append(all, t.Balancer.Resource)
	}
	if t.Network != nil {
		all = append(all, t.Network.Resource)
	}
	var problems plan.Problems
	for _, resource := range all {
		problems.Add(CheckUnprotected(resource))
	}
	return problems.Err()
}

// CheckUnprotected returns an error for a resource that Hetzner would refuse to delete.
func CheckUnprotected(resource hetzner.Resource) error {
	if !resource.Protected {
		return nil
	}
	return plan.Failf(reason.Protected, "the %s is protected against deletion", resource).
		Thenf("if you mean to delete it, run `hcloud %s disable-protection %d delete`", resource.Kind.Command(), resource.ID)
}

func (t Teardown) deletion(resource hetzner.Resource, detail string, needs []*plan.Task) *plan.Task {
	return &plan.Task{
		Step:  plan.Step{Target: resource.Target(), Action: plan.Delete, Detail: detail},
		Needs: needs,
		Do:    func(ctx context.Context) error { return t.Project.Delete(ctx, resource) },
	}
}

// labelling returns the task that sets labels, or nil if the resource has them. An empty value removes its label.
func (t Teardown) labelling(resource hetzner.Resource, detail string, labels map[string]string, needs []*plan.Task) *plan.Task {
	differs := false
	for key, value := range labels {
		differs = differs || resource.Labels[key] != value
	}
	if !differs {
		return nil
	}
	return &plan.Task{
		Step:  plan.Step{Target: resource.Target(), Action: plan.Update, Detail: detail},
		Needs: needs,
		Do: func(ctx context.Context) error {
			_, err := t.Project.SetLabels(ctx, resource, labels)
			return err
		},
	}
}

func (t Teardown) planNotes() (tasks []*plan.Task) {
	for _, extra := range slices.Concat(t.Extras.PoolServers, t.Extras.Data) {
		labels := map[string]string{clusterfile.FromClusterLabel: t.Cluster, disposableLabel: ""}
		if extra.disposable {
			labels[disposableLabel] = "true"
		}
		if extra.claimed {
			tasks = append(tasks, t.labelling(extra.Resource, "so that it is found without the cluster", labels, nil))
		}
	}
	return plan.NonNil(tasks...)
}

// planMarks marks both the firewall and the network, since either may be the last to go.
func (t Teardown) planMarks(needs []*plan.Task) (tasks []*plan.Task) {
	const detail = "so that no apply builds on what is left"
	labels := map[string]string{destroyingLabel: "true"}
	if t.Firewall != nil {
		tasks = append(tasks, t.labelling(t.Firewall.Resource, detail, labels, needs))
	}
	if t.Network != nil {
		tasks = append(tasks, t.labelling(t.Network.Resource, detail, labels, needs))
	}
	return plan.NonNil(tasks...)
}

func (t Teardown) planServers(servers Servers, needs []*plan.Task) (tasks []*plan.Task) {
	for _, server := range servers {
		detail := fmt.Sprintf("%s in %s with its disk, %s a month", server.Type, server.Location, t.Prices.Server(server.Type, server.Location))
		tasks = append(tasks, t.deletion(server.Resource, detail, needs))
	}
	return tasks
}

func (t Teardown) planBalancer(needs []*plan.Task) []*plan.Task {
	if t.Balancer == nil {
		return nil
	}
	detail := fmt.Sprintf("the API's, %s a month", t.Prices.Balancer(t.Balancer.Type, t.Balancer.Location))
	return []*plan.Task{t.deletion(t.Balancer.Resource, detail, needs)}
}

func (e Extra) describe() string { return fmt.Sprintf("%s, %s a month", e.About, e.Cost) }

func (t Teardown) deletes(extra Extra) bool {
	return t.DeleteData && extra.disposable && !extra.Protected
}

func (t Teardown) planData(p *plan.Plan, needs []*plan.Task) (tasks []*plan.Task) {
	for _, extra := range t.Extras.Data {
		if t.deletes(extra) {
			tasks = append(tasks, t.deletion(extra.Resource, extra.describe(), needs))
			continue
		}
		way := fmt.Sprintf("`hcloud %s delete %d`", extra.Kind.Command(), extra.ID)
		if extra.disposable && !extra.Protected {
			way = "--delete-data"
		}
		stay(p, extra.Resource, fmt.Sprintf("it is still billed: %s; %s deletes it", extra.describe(), way))
	}
	return tasks
}

// stay names a resource that is left, for people and in the results.
func stay(p *plan.Plan, resource hetzner.Resource, why string) {
	p.Warn(fmt.Sprintf("the %s stays: %s", resource, why))
	p.Add("Leave", &plan.Task{Step: plan.Step{Target: resource.Target(), Action: plan.Release, Detail: why}})
}

// release returns the task that gives up one of our own resources which someone else still needs, or nil if that has been done.
func (t Teardown) release(resource hetzner.Resource, needs []*plan.Task) *plan.Task {
	labels := map[string]string{hetzner.ClusterLabel: "", destroyingLabel: "", clusterfile.FromClusterLabel: t.Cluster}
	return t.labelling(resource, "it stays, and is no longer the cluster's", labels, needs)
}

func (t Teardown) planGroupsAndKeys(needs []*plan.Task) (tasks []*plan.Task) {
	for _, group := range t.Groups {
		tasks = append(tasks, t.deletion(group.Resource, "", needs))
	}
	for _, key := range slices.Concat(t.SSHKeys, labelled(t.All.SSHKeys, clusterfile.FromClusterLabel, t.Cluster)) {
		users := labelled(t.All.Firewalls, sshKeyLabel, strconv.FormatInt(key.ID, 10))
		anothers := func(firewall *hetzner.Firewall) bool { return firewall != t.ownOrLeftFirewall() }
		if slices.ContainsFunc(users, anothers) {
			tasks = append(tasks, t.release(key.Resource, needs))
		} else {
			tasks = append(tasks, t.deletion(key.Resource, "", needs))
		}
	}
	return tasks
}

// serverIDs returns those of all servers that this run deletes.
func (t Teardown) serverIDs() (ids []int64) {
	for _, server := range t.Servers {
		ids = append(ids, server.ID)
	}
	for _, extra := range t.Extras.PoolServers {
		ids = append(ids, extra.ID)
	}
	return ids
}

// otherServers names those that stay, and of which something holds.
func (t Teardown) otherServers(holds func(*hetzner.Server) bool) (names []string) {
	deleted := t.serverIDs()
	for server := range t.All.Servers.All() {
		if holds(server) && !slices.Contains(deleted, server.ID) {
			names = append(names, server.Name)
		}
	}
	slices.Sort(names)
	return names
}

func (t Teardown) planFirewall(p *plan.Plan, needs []*plan.Task) *plan.Task {
	firewall := t.ownOrLeftFirewall()
	if firewall == nil {
		return nil
	}
	protected := t.otherServers(func(server *hetzner.Server) bool { return slices.Contains(firewall.Servers, server.ID) })
	if len(protected) > 0 {
		stay(p, firewall.Resource, "it costs nothing, and protects "+plan.Listed(protected, ", "))
		return t.release(firewall.Resource, needs)
	}
	// It may still list servers that an earlier run has deleted.
	deleted := slices.Concat(t.serverIDs(), firewall.Servers)
	task := t.deletion(firewall.Resource, "", needs)
	task.Do = func(ctx context.Context) error { return t.Project.DeleteFirewall(ctx, firewall.Resource, deleted) }
	return task
}

// planNetwork deletes the network only if it is empty, since Hetzner would detach whatever is in it.
func (t Teardown) planNetwork(p *plan.Plan, needs []*plan.Task) *plan.Task {
	network := t.ownOrLeftNetwork()
	if network == nil {
		return nil
	}
	members := t.otherServers(func(server *hetzner.Server) bool { return server.Private[network.ID].IsValid() })
	for _, balancer := range t.All.Balancers {
		goes := balancer == t.Balancer || slices.ContainsFunc(t.Extras.Data, func(e Extra) bool {
			return e.Kind == hetzner.KindBalancer && e.ID == balancer.ID && t.deletes(e)
		})
		if balancer.Private[network.ID].IsValid() && !goes {
			members = append(members, balancer.Name)
		}
	}
	if len(members) > 0 {
		stay(p, network.Resource, "it costs nothing, and still holds "+plan.Listed(members, ", "))
		return t.release(network.Resource, needs)
	}
	task := t.deletion(network.Resource, "", needs)
	task.Do = func(ctx context.Context) error { return t.deleteEmptyNetwork(ctx, network) }
	return task
}

func (t Teardown) deleteEmptyNetwork(ctx context.Context, network *hetzner.Network) error {
	live, err := t.Project.ReadNetwork(ctx, strconv.FormatInt(network.ID, 10))
	switch {
	case err != nil && plan.ReasonOf(err) == reason.NotInProject:
		return plan.ErrUnchanged
	case err != nil:
		return err
	case live.Members > 0:
		return plan.Failf(reason.InUse, "it still has %s", plan.Count(live.Members, "member")).Thenf("%s, and its plan will name them", plan.RunAgain)
	default:
		return t.Project.Delete(ctx, network.Resource)
	}
}

func (t Teardown) costChange() string {
	now, after := t.Cost(t.Prices), t.Prices.Nothing()
	for _, extra := range slices.Concat(t.Extras.PoolServers, t.Extras.Data) {
		now = now.Plus(extra.Cost)
	}
	for _, extra := range t.Extras.Data {
		if !t.deletes(extra) {
			after = after.Plus(extra.Cost)
		}
	}
	return describeCosts(now, after)
}

// planSecondLook reports what the add-ons have made after the plan was shown. A run never deletes what its plan did not show.
func (t Teardown) planSecondLook() *plan.Task {
	step := plan.Step{Target: plan.Target{Kind: "Cluster", Name: t.Cluster}, Action: plan.Verify, Detail: "nothing is billed that the plan lacks"}
	return &plan.Task{Step: step, Do: func(ctx context.Context) error {
		now, err := Observe(ctx, t.Project, t.Cluster)
		if err != nil {
			return err
		}
		extras, err := now.FindExtras(ctx, t.Claims, t.Prices)
		if err != nil {
			return err
		}
		known := slices.Concat(t.Extras.PoolServers, t.Extras.Data)
		var surprises []string
		for _, extra := range slices.Concat(extras.PoolServers, extras.Data) {
			if !slices.ContainsFunc(known, func(e Extra) bool { return e.Kind == extra.Kind && e.ID == extra.ID }) {
				surprises = append(surprises, fmt.Sprintf("the %s (%s)", extra.Resource, extra.describe()))
			}
		}
		if len(surprises) == 0 {
			return nil
		}
		return plan.Failf(reason.NotInPlan, "made after the plan, and still billed: %s", plan.Listed(surprises, ", ")).Thenf(plan.RunAgain)
	}}
}
