package infra

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// Reach waits until a server answers with a host key that its labels allow.
type Reach func(context.Context, Server) (remote.Conn, error)

// boot takes one server from its order to a host that can be trusted with secrets.
type boot struct {
	*Foundation
	reach  Reach
	server Server
	// starting is nil unless this run has seen the answer to the order.
	starting hetzner.Actions
}

// PlanServer returns the task that orders a server, and the one that waits for it. The two are apart so that all servers start at once.
func (f *Foundation) PlanServer(wanted NewServer, reach Reach, needs ...*plan.Task) (order, start *plan.Task) {
	b := &boot{Foundation: f, reach: reach}
	order = &plan.Task{
		Step:    f.survey.CreationOf(wanted),
		Needs:   plan.NonNil(slices.Concat(f.needs, needs, []*plan.Task{f.GroupTask(wanted)})...),
		Problem: f.survey.Refusal(wanted),
		Do:      func(ctx context.Context) error { return b.order(ctx, wanted) },
	}
	return order, b.startTask(order.Target, order)
}

// PlanFinish returns the task that waits for a server which an earlier run has ordered.
func (f *Foundation) PlanFinish(server Server, reach Reach) *plan.Task {
	b := &boot{Foundation: f, reach: reach, server: server}
	return b.startTask(server.Target(), f.needs...)
}

func (b *boot) startTask(target plan.Target, needs ...*plan.Task) *plan.Task {
	step := plan.Step{Target: target, Action: plan.Prepare, Detail: "wait for its first boot, and have it make a host key of its own"}
	return &plan.Task{Step: step, Needs: needs, Do: b.start}
}

// orderDesk lets a pool's orders through one at a time, and none after Hetzner has said that it has no more.
type orderDesk struct {
	// turn is held by whoever orders.
	turn    chan struct{}
	refusal error
}

func (b *boot) order(ctx context.Context, wanted NewServer) error {
	desk := b.pools[wanted.Pool.Name]
	select {
	case desk.turn <- struct{}{}:
		defer func() { <-desk.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if desk.refusal != nil {
		return plan.Skipf(plan.ReasonOf(desk.refusal), "not tried, since Hetzner has refused another server of its pool").Thenf("%s", plan.NextOf(desk.refusal))
	}
	userData, bootKey, err := bootData(host.AuthorizedLines(b.survey.Keys.All()))
	if err != nil {
		return err
	}
	resource := b.survey.own(hetzner.KindServer, wanted.Name)
	resource.Labels[poolLabel] = wanted.Pool.Name
	resource.Labels[imageLabel] = wanted.Pool.Image
	resource.Labels[endpointLabel] = b.endpoint.String()
	resource.Labels[bootKeyLabel] = bootKey
	b.server.Server, b.starting, err = b.project().CreateServer(ctx, hetzner.ServerOrder{
		Resource: resource,
		Type:     wanted.Pool.ServerType,
		Location: wanted.Location,
		UserData: userData,
		Image:    b.survey.images[wanted.Pool.Name],
		SSHKey:   b.sshKey,
		Network:  b.network,
		Firewall: b.firewall,
		Group:    b.groups[wanted.Group].id,
	})
	if err != nil && plan.ReasonOf(err) != reason.NameTaken {
		desk.refusal = err
	}
	return err
}

// start is safe to repeat from any point. The boot key's label goes last, since it is how a rerun finds the server.
func (b *boot) start(ctx context.Context) error {
	plan.Doing(ctx, "wait for Hetzner")
	if err := b.awaitRunning(ctx); err != nil {
		return err
	}
	plan.Doing(ctx, "wait for SSH and cloud-init")
	conn, err := b.reach(ctx, b.server)
	if err != nil {
		return err
	}
	key, err := host.MakeHostKey(ctx, conn, b.privateAddress())
	if err != nil {
		return err
	}
	labelled := b.server.Resource
	labelled.Labels, err = b.project().SetLabels(ctx, labelled, map[string]string{hostKeyLabel: hashOf(key)})
	if err != nil {
		return err
	}
	seen := time.Now()
	if err := host.UseHostKey(ctx, conn); err != nil {
		return err
	}
	if _, err := b.reach(ctx, b.trustingOnly(key)); err != nil {
		return err
	}
	return b.project().DropLabel(ctx, labelled, seen, bootKeyLabel)
}

func (b *boot) privateAddress() netip.Addr { return b.server.Private[b.network] }

// trustingOnly returns the server as it will be once the boot key's label is gone.
func (b *boot) trustingOnly(key ssh.PublicKey) Server {
	later := *b.server.Server
	later.Labels = map[string]string{hostKeyLabel: hashOf(key)}
	return Server{&later}
}

// awaitRunning waits until the server runs, in the network and behind the firewall.
// A start or an attach that has failed leaves a server that is billed, so each is tried once more.
func (b *boot) awaitRunning(ctx context.Context) (err error) {
	project, resource := b.project(), b.server.Resource
	if b.starting == nil {
		b.starting, err = project.RunningActions(ctx, resource)
	}
	if err == nil {
		err = project.Await(ctx, "create "+resource.String(), b.starting)
	}
	if err != nil && plan.ReasonOf(err) != reason.ActionFailed {
		return err
	}
	if readErr := b.read(ctx); readErr != nil {
		return cmp.Or(err, readErr)
	}
	if !b.privateAddress().IsValid() {
		if err := project.AttachServer(ctx, resource, b.network); err != nil {
			return err
		}
		if err := b.read(ctx); err != nil {
			return err
		}
	}
	if !b.server.Firewalls[b.firewall] {
		if err := b.awaitFirewall(ctx); err != nil {
			return err
		}
	}
	if b.server.IsOff() {
		return project.PowerOn(ctx, resource)
	}
	return nil
}

func (b *boot) awaitFirewall(ctx context.Context) error {
	running, err := b.project().RunningActions(ctx, b.server.Resource)
	if err == nil {
		err = b.project().Await(ctx, "apply the firewall", running)
	}
	if err == nil {
		err = b.read(ctx)
	}
	if err == nil && !b.server.Firewalls[b.firewall] {
		err = plan.Failf(reason.ActionFailed, "Hetzner has not put it behind the firewall").Thenf(plan.RunAgain)
	}
	return err
}

func (b *boot) read(ctx context.Context) error {
	live, err := b.project().ReadServer(ctx, b.server.Resource)
	if err != nil {
		return err
	}
	b.server = Server{live}
	return nil
}

// CreationOf returns the step that creates a server, with its price.
func (s *Survey) CreationOf(server NewServer) plan.Step {
	pool := server.Pool
	detail := fmt.Sprintf("%s in %s, %s, %s a month", pool.ServerType, server.Location, pool.Image, s.Prices.Server(pool.ServerType, server.Location))
	return plan.Step{Target: plan.Target{Kind: string(hetzner.KindServer), Name: server.Name}, Action: plan.Create, Detail: detail}
}

// DeletionOf returns the step that deletes a server, with what that saves.
func (s *Survey) DeletionOf(removal Removal) plan.Step {
	detail := fmt.Sprintf("%s; saves %s a month", removal.Why, s.Prices.Server(removal.Type, removal.Location))
	return plan.Step{Target: removal.Target(), Action: plan.Delete, Detail: detail}
}
