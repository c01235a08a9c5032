package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/encryption"
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// RotateKey plans to replace the key that encrypts Secrets, or to finish a rotation that an earlier run has begun.
func RotateKey(ctx context.Context, session *cluster.Session, spec cluster.Spec, state cluster.State) (*plan.Plan, error) {
	if err := checkRotatable(state); err != nil {
		return nil, err
	}
	seen := rotationState{State: state, now: time.Now()}
	var err error
	if seen.copies, err = readEncryption(ctx, session, state.Hosts.JoinedControlPlanes()); err != nil {
		return nil, err
	}
	if err := seen.copies[0].Config.CheckStorage(state.HealthyControlPlane.Facts); err != nil {
		return nil, err
	}
	if seen.stored, err = readStored(ctx, session, state, seen.copies[0].Config); err != nil {
		return nil, err
	}
	return planRotateKey(session, spec, seen)
}

// rotationState is what a rotation has seen, beyond the hosts and Nodes.
type rotationState struct {
	cluster.State
	now time.Time
	// copies are in the order of the joined control planes.
	copies encryption.Copies
	stored encryption.Stored
}

// checkRotatable returns an error unless we can reach every API server there is, and etcd takes writes.
func checkRotatable(state cluster.State) error {
	if err := cmp.Or(state.Err, state.EtcdErr, checkControlPlanesJoined(state)); err != nil {
		return err
	}
	for _, n := range state.Nodes {
		isListed := state.Hosts.JoinedControlPlanes().Any(func(h *cluster.Host) bool { return h.NodeName == n.Name })
		if node.IsControlPlane(n) && !isListed {
			return unlistedControlPlane(n.Name)
		}
	}
	_, err := hostsOfMembers(state)
	return cmp.Or(err, state.EtcdMembers.CheckAlarms(), state.EtcdMembers.CheckHealth("its API server could not load a new key"))
}

func readEncryption(ctx context.Context, session *cluster.Session, hosts cluster.Hosts) (encryption.Copies, error) {
	ctx, cancel := context.WithTimeout(ctx, session.Timeout)
	defer cancel()
	copies := make(encryption.Copies, len(hosts))
	err := plan.InParallel(ctx, len(hosts), session.Concurrency, func(ctx context.Context, i int) (err error) {
		h := hosts[i]
		if copies[i], err = encryption.Read(ctx, h.String(), session.On(h), h.Facts.ControlPlane); err != nil {
			return fmt.Errorf("%s: %w", h, err)
		}
		return nil
	})
	return copies, err
}

func readStored(ctx context.Context, session *cluster.Session, state cluster.State, config encryption.Config) (encryption.Stored, error) {
	h := state.HealthyControlPlane
	stored, err := encryption.ReadStored(ctx, session.On(h), h.Facts.ControlPlane, config)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", h, err)
	}
	return stored, nil
}

// checkEncryption returns an error for a status if a rotation is half done. A config that we do not rotate is not judged.
func checkEncryption(ctx context.Context, session *cluster.Session, state cluster.State) error {
	copies, err := readEncryption(ctx, session, state.Hosts.JoinedControlPlanes())
	if err == nil {
		return copies.CheckSettled()
	}
	if slices.Contains([]string{reason.NotEncrypted, reason.UnsupportedEncryption}, plan.ReasonOf(err)) {
		return nil
	}
	return err
}

// rotation is the draft of a rotation.
type rotation struct {
	draft
	seen  rotationState
	hosts cluster.Hosts
}

func planRotateKey(session *cluster.Session, spec cluster.Spec, seen rotationState) (*plan.Plan, error) {
	if err := checkRotatable(seen.State); err != nil {
		return nil, err
	}
	rest, err := seen.copies.Rotation(seen.now)
	if err == nil {
		err = seen.stored.CheckReadable(rest.Configs[0])
	}
	if err != nil {
		return nil, err
	}
	r := rotation{draft: newDraft(session, spec, seen.State), seen: seen, hosts: seen.Hosts.JoinedControlPlanes()}
	r.plan.Prepare = r.lockControlPlanes
	r.planBalance()
	gate := r.planWaits()
	for _, config := range rest.Configs {
		gate = append(gate, r.planStage(config, gate)...)
		if config.Stage == encryption.Promoted {
			gate = append(gate, r.planRewrite(config, gate))
		}
	}
	if rest.Resumed {
		r.findings.Warnf("this finishes the rotation to %s, which an earlier run has begun; run it once more for yet another key", rest.NewKey())
	}
	if len(r.hosts) == 1 {
		r.findings.Warnf("with one control plane, the API is unreachable for some seconds at each restart")
	}
	return r.finish(), nil
}

// lockControlPlanes keeps joins out, and makes sure that none has ended since the plan was made: its API server would miss the new key.
func (r rotation) lockControlPlanes(ctx context.Context) error {
	if err := r.lockAll(r.hosts)(ctx); err != nil {
		return err
	}
	members, err := etcd.List(ctx, r.session.On(r.state.HealthyControlPlane))
	if err != nil {
		return fmt.Errorf("%s: %w", r.state.HealthyControlPlane, err)
	}
	if !slices.EqualFunc(members, r.state.EtcdMembers, func(a, b etcd.Member) bool { return a.ID == b.ID }) {
		return plan.Failf(reason.Conflict, "a control plane has joined or left since the plan was made").Thenf(plan.RunAgain)
	}
	return nil
}

// planWaits waits for API servers that are not ready, so that no second one is stopped meanwhile.
// One that is stale gets its restart instead.
func (r rotation) planWaits() (tasks []*plan.Task) {
	for i, h := range r.hosts {
		if found := r.seen.copies[i]; !found.Ready && !found.Stale {
			tasks = append(tasks, hostTask(h, plan.Wait, "until its API server is ready", r.run(h, kubeadm.AwaitAPIServer(4*time.Minute))))
		}
	}
	r.plan.Add("Wait", tasks...)
	return tasks
}

// planStage gives the config to each API server that lacks it. One that is not ready goes first.
func (r rotation) planStage(config encryption.Config, gate []*plan.Task) []*plan.Task {
	words := map[encryption.Stage]struct{ stage, detail string }{
		encryption.Added:    {"Add the key to", "add %s as a key for reading"},
		encryption.Promoted: {"Write with the key on", "make %s the key for writing"},
		encryption.Finished: {"Drop the old key from", "drop every key but %s"},
	}[config.Stage]
	detail := fmt.Sprintf(words.detail, config.NewKey) + ", restart the API server"
	var turns []turn
	for i, h := range r.hosts {
		found := r.seen.copies[i]
		t := turn{host: h, detail: detail, change: r.run(h, found.Install(config)), stopsAPI: true}
		switch {
		case found.Uses(config):
		case found.Ready:
			turns = append(turns, t)
		default:
			turns = slices.Insert(turns, 0, t)
		}
	}
	return r.planRolling(rolling{action: plan.Update, stage: words.stage}, turns, gate...)
}

// planRewrite adds the rewrite, and returns the proof that has to follow it.
func (r rotation) planRewrite(config encryption.Config, gate []*plan.Task) *plan.Task {
	target := plan.Target{Kind: "EncryptionKey", Name: config.NewKey.Name}
	detail := fmt.Sprintf("rewrite all %s with it (%s in etcd)", strings.Join(config.Resources(), ", "), plan.Count(len(r.seen.stored), "encrypted value"))
	rewrite := &plan.Task{
		Step:  plan.Step{Target: target, Action: plan.Update, Detail: detail},
		Needs: slices.Clone(gate),
		Do: func(ctx context.Context) error {
			return encryption.Rewrite(ctx, r.session.API(), config, r.seen.stored, r.session.Concurrency)
		},
	}
	proof := &plan.Task{
		Step: plan.Step{Target: target, Action: plan.Verify, Detail: "that no value in etcd has another key"},
		Do:   func(ctx context.Context) error { return r.prove(ctx, config) },
	}
	r.plan.AddSerial("Rewrite", rewrite, proof)
	return proof
}

// prove returns an error unless no API server can write with an old key any more, and no value has one.
func (r rotation) prove(ctx context.Context, config encryption.Config) error {
	copies, err := readEncryption(ctx, r.session, r.hosts)
	if err != nil {
		return err
	}
	for _, found := range copies {
		if !found.Uses(config) {
			return plan.Failf(reason.KeysDiffer, "the old key stays, since %s on %s has changed during this run", found.Path, found.Host).Thenf(plan.RunAgain)
		}
	}
	stored, err := readStored(ctx, r.session, r.state, config)
	if err != nil {
		return err
	}
	return stored.CheckOnly(config.NewKey)
}
