package infra

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Foundation is what servers need around them. Its tasks fill in the IDs, so only a task that needs them may read those.
type Foundation struct {
	survey *Survey
	gate   []*plan.Task
	// needs are the tasks that every server waits for.
	needs []*plan.Task

	sshKey, network, firewall int64
	endpoint                  netip.Addr
	groups                    map[string]*placement
	pools                     map[string]*orderDesk
}

// placement is a placement group, and the task that creates it if it is new.
type placement struct {
	id   int64
	task *plan.Task
}

// PlanFoundation adds the stages that create or change all but the servers. Nothing is written unless the gate has succeeded.
func (s *Survey) PlanFoundation(p *plan.Plan, servers []NewServer, gate ...*plan.Task) *Foundation {
	f := &Foundation{survey: s, gate: gate, groups: map[string]*placement{}, pools: map[string]*orderDesk{}}
	key, network := f.planSSHKey(), f.planNetwork()
	p.Add("Prepare the project", slices.Concat([]*plan.Task{key, network}, f.planGroups(servers))...)
	// The load balancer comes before any server, which could take its address.
	firewall, balancer := f.planFirewall(key), f.planBalancer(network)
	p.Add("Set up the firewall and the load balancer", firewall, balancer)
	f.needs = plan.NonNil(slices.Concat(gate, []*plan.Task{key, network, firewall, balancer})...)
	p.AddOneByOne("Protect servers", f.planProtection(firewall)...)
	return f
}

// Tasks returns those that have to succeed before the cluster is changed.
func (f *Foundation) Tasks() []*plan.Task { return f.needs }

// GroupTask returns the task that creates a new server's placement group, or nil if that exists.
func (f *Foundation) GroupTask(server NewServer) *plan.Task { return f.groups[server.Group].task }

func (f *Foundation) project() *hetzner.Project { return f.survey.Project }

func (f *Foundation) task(resource hetzner.Resource, action plan.Action, detail string, do func(context.Context) error, needs ...*plan.Task) *plan.Task {
	step := plan.Step{Target: resource.Target(), Action: action, Detail: detail}
	return &plan.Task{Step: step, Do: do, Needs: plan.NonNil(slices.Concat(f.gate, needs)...)}
}

// planSSHKey uploads the cluster's key, unless the project has it. Someone else's entry is used as it is, and never labelled.
func (f *Foundation) planSSHKey() *plan.Task {
	key := f.survey.Keys.Cluster
	if entry := f.survey.uploaded(key); entry != nil {
		f.sshKey = entry.ID
		return nil
	}
	sum := sha256.Sum256([]byte(key))
	wanted := f.survey.own(hetzner.KindSSHKey, fmt.Sprintf("%s-%x", f.survey.Cluster, sum[:4]))
	return f.task(wanted, plan.Create, "your key "+Fingerprint(key), func(ctx context.Context) (err error) {
		f.sshKey, err = f.project().CreateSSHKey(ctx, wanted, key+" "+host.KeyComment)
		return err
	})
}

func (f *Foundation) planNetwork() *plan.Task {
	s := f.survey
	if network := s.network(); network != nil {
		f.network = network.ID
		if s.File.Hetzner.Network.Existing != "" || network == s.Network {
			return nil
		}
		return f.task(network.Resource, plan.Update, "take it back from an earlier destroy", func(ctx context.Context) error {
			return f.takeBack(ctx, network.Resource, nil)
		})
	}
	// A /24 holds all the members that a network may have. The rest of the range stays free for the user.
	whole := netip.MustParsePrefix(s.File.Hetzner.Network.Range)
	subnet := netip.PrefixFrom(whole.Addr(), 24)
	wanted := s.own(hetzner.KindNetwork, s.Cluster)
	return f.task(wanted, plan.Create, fmt.Sprintf("%s, with the subnet %s in %s", whole, subnet, s.zone), func(ctx context.Context) (err error) {
		f.network, err = f.project().CreateNetwork(ctx, wanted, whole, subnet, s.zone)
		return err
	})
}

// takeBack gives a resource the cluster's label, and the further ones.
func (f *Foundation) takeBack(ctx context.Context, resource hetzner.Resource, further map[string]string) error {
	labels := map[string]string{hetzner.ClusterLabel: f.survey.Cluster, clusterfile.FromClusterLabel: ""}
	maps.Copy(labels, further)
	_, err := f.project().SetLabels(ctx, resource, labels)
	return err
}

func (f *Foundation) planGroups(servers []NewServer) (tasks []*plan.Task) {
	for _, server := range servers {
		f.pools[server.Pool.Name] = &orderDesk{turn: make(chan struct{}, 1)}
		if f.groups[server.Group] != nil {
			continue
		}
		group := &placement{}
		f.groups[server.Group] = group
		if there := f.survey.group(server.Group); there != nil {
			group.id = there.ID
			continue
		}
		wanted := f.survey.own(hetzner.KindGroup, server.Group)
		wanted.Labels[poolLabel] = server.Pool.Name
		group.task = f.task(wanted, plan.Create, "to keep its servers on different machines", func(ctx context.Context) (err error) {
			group.id, err = f.project().CreateGroup(ctx, wanted)
			return err
		})
		tasks = append(tasks, group.task)
	}
	return tasks
}

func (f *Foundation) planFirewall(key *plan.Task) *plan.Task {
	s := f.survey
	rules, live := s.rules(), s.ownOrLeftFirewall()
	if live == nil {
		wanted := s.own(hetzner.KindFirewall, s.Cluster)
		return f.task(wanted, plan.Create, "allow "+describeRules(rules), func(ctx context.Context) (err error) {
			wanted.Labels[sshKeyLabel] = strconv.FormatInt(f.sshKey, 10)
			f.firewall, err = f.project().CreateFirewall(ctx, wanted, rules)
			return err
		}, key)
	}

	f.firewall = live.ID
	var details []string
	relabels := live != s.Firewall || s.SSHKey() == nil
	if relabels {
		details = append(details, "record the cluster and its SSH key")
	}
	added, dropped := without(rules, live.Rules), without(live.Rules, rules)
	if len(added) > 0 {
		details = append(details, "allow "+describeRules(added))
	}
	if len(dropped) > 0 {
		details = append(details, "no longer allow "+describeRules(dropped))
	}
	if len(details) == 0 {
		return nil
	}
	return f.task(live.Resource, plan.Update, strings.Join(details, "; "), func(ctx context.Context) (err error) {
		if relabels {
			err = f.takeBack(ctx, live.Resource, map[string]string{sshKeyLabel: strconv.FormatInt(f.sshKey, 10)})
		}
		if err != nil || len(added)+len(dropped) == 0 {
			return err
		}
		return f.project().SetRules(ctx, live.Resource, rules)
	}, key)
}

// planProtection puts servers behind the firewall again that someone has taken out.
func (f *Foundation) planProtection(firewall *plan.Task) (tasks []*plan.Task) {
	for _, server := range f.survey.Servers {
		if _, protected := server.Firewalls[f.firewall]; protected || server.IsLeaving() {
			continue
		}
		apply := func(ctx context.Context) error { return f.project().ApplyFirewall(ctx, f.firewall, server.Resource) }
		tasks = append(tasks, f.task(server.Resource, plan.Update, "put it behind the firewall", apply, firewall))
	}
	return tasks
}

func (f *Foundation) planBalancer(network *plan.Task) *plan.Task {
	s := f.survey
	if isNodeLocal(s.File) {
		f.endpoint = netip.MustParseAddrPort(clusterfile.NodeLocalEndpoint).Addr()
		return nil
	}
	file, live := s.File.Hetzner, s.Balancer
	f.endpoint = s.Endpoint(s.network())
	visibility := map[bool]string{true: "open to the internet", false: "with no public address"}[file.HasPublicAPI()]
	if live == nil {
		wanted := s.own(hetzner.KindBalancer, s.balancerName())
		cost := s.Prices.Balancer(hetzner.BalancerType, file.Location)
		detail := fmt.Sprintf("%s in %s for the API, %s, %s a month", hetzner.BalancerType, file.Location, visibility, cost)
		return f.task(wanted, plan.Create, detail, func(ctx context.Context) error { return f.createBalancer(ctx, wanted) }, network)
	}
	var details []string
	if !live.Private[f.network].IsValid() {
		details = append(details, "attach it to the network")
	}
	if live.Public != file.HasPublicAPI() {
		details = append(details, "from now on "+visibility)
	}
	if len(details) == 0 {
		return nil
	}
	return f.task(live.Resource, plan.Update, strings.Join(details, ", "), func(ctx context.Context) error {
		return f.finishBalancer(ctx, live.Resource)
	}, network)
}

// createBalancer leaves the network for later if the cluster has its endpoint already, since only an attach can ask for an address.
func (f *Foundation) createBalancer(ctx context.Context, wanted hetzner.Resource) (err error) {
	network := f.network
	if f.endpoint.IsValid() {
		network = 0
	}
	file := f.survey.File.Hetzner
	wanted.ID, err = f.project().CreateBalancer(ctx, wanted, file.Location, network, file.HasPublicAPI())
	if err != nil {
		return err
	}
	return f.finishBalancer(ctx, wanted)
}

func (f *Foundation) finishBalancer(ctx context.Context, balancer hetzner.Resource) error {
	live, err := f.project().SettledBalancer(ctx, balancer)
	if err == nil && !live.Private[f.network].IsValid() {
		if err := f.project().AttachBalancer(ctx, balancer, f.network, f.endpoint); err != nil {
			return err
		}
		live, err = f.project().ReadBalancer(ctx, balancer)
	}
	if err != nil {
		return err
	}
	address := live.Private[f.network]
	f.endpoint = cmp.Or(f.endpoint, address)
	if !address.IsValid() || address != f.endpoint {
		return plan.Failf(reason.NoAddress, "it has the private address %s, and the cluster's endpoint is %s", address, f.endpoint).
			Thenf("detach it from the network, then %s", plan.RunAgain)
	}
	if public := f.survey.File.Hetzner.HasPublicAPI(); live.Public != public {
		return f.project().SetPublic(ctx, balancer, public)
	}
	return nil
}

// PlanEmptyGroups adds the stage that deletes placement groups which have lost their last server.
func (f *Foundation) PlanEmptyGroups(p *plan.Plan, needs ...*plan.Task) {
	var tasks []*plan.Task
	for _, group := range f.survey.Changes.EmptyGroups {
		remove := func(ctx context.Context) error { return f.project().Delete(ctx, group.Resource) }
		tasks = append(tasks, f.task(group.Resource, plan.Delete, "no server is left in it", remove, needs...))
	}
	p.Add("Delete empty placement groups", tasks...)
}
