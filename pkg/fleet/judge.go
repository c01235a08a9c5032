package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// joinTime is how long a new Machine may be without a Node before that is a problem.
const joinTime = 15 * time.Minute

const seeTheLog = "see machine-controller's log: `kubectl logs -n kube-system deployment/machine-controller`"

// judge works out states and problems. Events outlive their cause by an hour, so a Warning only ever
// explains something that is visibly wrong: a missing Node or Machine, or a deletion that does not end.
type judge struct {
	// nodes and events are nil if they could not be read.
	nodes  Nodes
	events map[types.UID]history
	now    time.Time
}

// family judges an object that has no owner, and its Machines.
func (j judge) family(ctx context.Context, root *object, shop *shop) {
	if root.isMachine() {
		j.machine(ctx, root, root, shop)
		return
	}
	for _, m := range root.machines {
		j.machine(ctx, m, root, shop)
		if m.deleted.IsZero() {
			root.Replicas.Current++
		}
		if m.State == Ready {
			root.Replicas.Ready++
		}
	}
	shop.describe(ctx, root)
	if !root.deleted.IsZero() {
		return
	}
	offer := shop.offer(ctx, root)
	next := seeTheLog
	if offer != nil && offer.OffSale() {
		next = changeType(root, root, *offer)
	}
	if problem := j.stalled(root); problem != nil {
		root.Problems.Add(root.Target, problem.Thenf("%s", next))
	}
	root.Warnings.Add(root.Target, offerProblem(root, offer))
}

// stalled returns a problem for a deployment or set that does not get the Machines that it asks for.
func (j judge) stalled(o *object) *plan.Problem {
	// A deployment's Machines are made by its current set, which is where a refusal is reported.
	last, hasCurrent, currentIsShort := j.events[o.uid], false, false
	for _, set := range o.sets {
		if set.fingerprint != o.fingerprint {
			continue
		}
		hasCurrent = true
		if len(set.machines) < set.Replicas.Wanted {
			currentIsShort = true
			if h := j.events[set.uid]; h.warning != "" {
				last = h
			}
		}
	}
	rollsOut := o.Target.Kind == machine.KindDeployment && !o.Paused && (!hasCurrent || currentIsShort)
	switch {
	case o.Replicas.Current < o.Replicas.Wanted:
		return plan.Failf(reason.MachinesMissing, "it has %d of %s%s",
			o.Replicas.Current, plan.Count(o.Replicas.Wanted, "Machine"), reported(last.warning))
	case rollsOut && last.warning != "":
		return plan.Failf(reason.RolloutFailed, "its rollout is stuck%s", reported(last.warning))
	default:
		return nil
	}
}

func reported(failure string) string {
	if failure == "" {
		return ""
	}
	return "; machine-controller reports: " + failure
}

// machine judges a Machine. Its root is its deployment or set, or else the Machine itself.
func (j judge) machine(ctx context.Context, m, root *object, shop *shop) {
	shop.describe(ctx, m)
	if _, exists := j.nodes[m.Node]; !exists && j.nodes != nil {
		m.Node = ""
	}
	m.State = j.stateOf(m)
	problem := j.failure(m)
	offer := j.awaitedOffer(ctx, m, shop)
	if offer != nil && offer.OffSale() {
		problem = plan.Failf(reason.ServerTypeUnavailable, "it cannot get a server: %s", offer.Warning()).
			Thenf("%s", changeType(m, root, *offer))
	} else if m == root { // Otherwise its template has the warning.
		m.Warnings.Add(m.Target, offerProblem(m, offer))
	}
	switch {
	case problem != nil:
		m.State = Failing
		m.Problems.Add(m.Target, problem)
	case m.State == NotReady:
		m.Problems.Add(m.Target, plan.Failf(reason.NotReady, "its Node takes no pods: %s", j.nodes[m.Node]).
			Thenf("see `kubectl describe node %s`", m.Node))
	case m.State == Provisioning && j.events == nil:
		m.State = Unknown
	}
}

// stateOf goes by the Machine's Node alone.
func (j judge) stateOf(m *object) State {
	switch {
	case !m.deleted.IsZero():
		return Deleting
	case m.Node == "":
		return Provisioning
	case j.nodes == nil:
		return Unknown
	case j.nodes[m.Node] != "":
		return NotReady
	default:
		return Ready
	}
}

// failure returns what machine-controller reports of a Machine, or a wait that has gone on too long.
func (j judge) failure(m *object) error {
	h, age := j.events[m.uid], j.now.Sub(m.Created)
	describe := "see `kubectl describe " + m.resource() + "`"
	failed := func(what, failure string) error {
		return plan.Failf(reason.MachineError, "%s%s", what, reported(failure)).Thenf("fix that cause; %s", describe)
	}
	switch {
	case m.errorMessage != "":
		return plan.Failf(reason.MachineError, "%s", m.errorMessage).Thenf(seeTheLog)
	case m.State == Deleting && h.failure() != "" && h.warned.After(m.deleted):
		return failed("its deletion fails", h.failure())
	case m.State == NotReady && h.failure() != "":
		return failed("its Node takes no pods", h.failure())
	case m.State != Provisioning || m.held:
		return nil
	case h.failure() != "":
		return failed("it has no Node", h.failure())
	case age < joinTime:
		return nil
	case j.hasServer(m):
		return plan.Failf(reason.NoNode, "it is %s old and has a server, but no Node", duration.HumanDuration(age)).
			Thenf("read /var/log/cloud-init-output.log and the kubelet's log on the server; %s", describe)
	default:
		return plan.Failf(reason.NoNode, "it is %s old and has no Node", duration.HumanDuration(age)).Thenf(seeTheLog)
	}
}

// hasServer reports whether machine-controller has found or created a server for a Machine that has no Node.
func (j judge) hasServer(m *object) bool {
	return len(m.Addresses) > 0 || !j.events[m.uid].served.IsZero()
}

// awaitedOffer returns Hetzner's offer for a Machine that is yet to get its server. A running server is
// not affected by the retirement of its type.
func (j judge) awaitedOffer(ctx context.Context, m *object, shop *shop) *hetzner.Offer {
	if m.State != Provisioning || m.held || j.hasServer(m) {
		return nil
	}
	return shop.offer(ctx, m)
}

// resource returns kubectl's arguments for a Machine. Cluster API has the same plural, so they name the group.
func (o *object) resource() string {
	name := "machines." + o.Target.Group + " " + o.Target.Name
	if o.Target.Namespace == "" {
		return name
	}
	return name + " -n " + o.Target.Namespace
}

// offerProblem returns what there is to say of a template's server type, or nil.
func offerProblem(o *object, offer *hetzner.Offer) error {
	switch {
	case offer == nil || offer.Availability == hetzner.OnSale:
		return nil
	case offer.Availability == hetzner.SoldOut:
		return plan.Failf(reason.ServerTypeSoldOut, "%s", offer.Warning()).Thenf("wait for Hetzner, or %s", changeType(o, o, *offer))
	case offer.Availability == hetzner.Retiring:
		return plan.Failf(reason.ServerTypeRetiring, "%s", offer.Warning()).Thenf("%s", changeType(o, o, *offer))
	default:
		return plan.Failf(reason.ServerTypeUnavailable, "it cannot get new servers: %s", offer.Warning()).
			Thenf("%s", changeType(o, o, *offer))
	}
}

// changeType says how an object gets another server type. The command names its root, and is safe to paste.
func changeType(o, root *object, offer hetzner.Offer) string {
	if ref := o.spec.serverType.ConfigMap; ref != nil {
		return fmt.Sprintf("put another server type in key %s of ConfigMap %s/%s", ref.Key, ref.Namespace, ref.Name)
	}
	from, to := strings.ToLower(offer.ServerType), "NEW"
	if !machine.IsName(from) {
		from = "OLD"
	}
	if i := slices.IndexFunc(offer.Similar, machine.IsName); i >= 0 {
		to = offer.Similar[i]
	}
	namespace := cmp.Or(root.Target.Namespace, machine.LegacyNamespace)
	return fmt.Sprintf("run `kubectl machines migrate %s -n %s --server-type %s=%s`", root.Name(), namespace, from, to)
}

// Name returns the item's name as migrate takes it, such as md/workers.
func (i *Item) Name() string {
	prefixes := map[string]string{machine.KindDeployment: "md/", machine.KindSet: "ms/", machine.KindMachine: "machine/"}
	return prefixes[i.Target.Kind] + i.Target.Name
}
