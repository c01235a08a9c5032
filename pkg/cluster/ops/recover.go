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
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/restore"
)

// Recover plans to restore a cluster that has lost its quorum, from the best member that is left.
// It does without --force-new-cluster, which keeps the cluster's ID, so that lost members that come back would still be taken for ours.
func Recover(ctx context.Context, session *cluster.Session, spec cluster.Spec, request addons.Request, lost []string) (*plan.Plan, error) {
	if spec.SettingsErr != nil {
		return nil, spec.SettingsErr
	}
	r := newRestoreRun(session, spec, request, false)
	r.recovers = true
	spec, whole, err := r.observeHosts(ctx)
	if err != nil {
		return nil, err
	}
	state := whole
	state.Hosts = whole.Hosts.Where(func(h *cluster.Host) bool { return !isGone(h, lost) })
	r.lost = whole.Hosts.Where(func(h *cluster.Host) bool { return isGone(h, lost) }).Names()

	if marked := state.Hosts.RestoringFrom(); marked != nil {
		return r.resumeRecovery(ctx, spec, state, marked)
	}
	survivors, err := askSurvivors(ctx, session, whole, lost)
	if err != nil {
		return nil, err
	}
	best, err := chooseSurvivor(whole, survivors, lost)
	if err != nil {
		return nil, err
	}
	seen := restoreState{State: state, first: best.host, now: time.Now()}
	seen.source, err = restore.ReadLive(ctx, session.On(best.host))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", best.host, err)
	}
	seen.source.Dir = restore.SurvivorDir(restore.NewID(seen.now))
	seen.source.Name = best.host.String() + ":" + seen.source.Dir
	seen.source.Revision = best.Revision
	for _, member := range best.Members {
		seen.source.Members = append(seen.source.Members, member.Address)
	}
	seen.Warnings = slices.Concat(seen.Warnings, unrankedWarnings(survivors))
	return r.planFrom(ctx, spec, r.resumed(seen))
}

// isGone reports whether a host is named as lost, and cannot be stopped or joined either.
func isGone(h *cluster.Host, lost []string) bool {
	return !h.Reached && slices.ContainsFunc(lost, h.IsCalled)
}

func (r restoreRun) resumeRecovery(ctx context.Context, spec cluster.Spec, state cluster.State, marked *cluster.Host) (*plan.Plan, error) {
	mark := marked.Facts.Restore
	if !mark.Recovers {
		return nil, plan.Failf(reason.RestoreUnfinished, "a restore of the cluster has stopped halfway").Thenf("run `%s` again, as before", mark.Command())
	}
	source, err := restore.ReadDir(ctx, r.session.On(marked), mark.Source, mark.Snapshot)
	if err != nil {
		return nil, err
	}
	return r.planFrom(ctx, spec, r.resumed(restoreState{State: state, source: source, first: marked, now: time.Now()}))
}

// survivor is a control plane that has etcd's data, and what its member says.
type survivor struct {
	host *cluster.Host
	restore.Survivor
}

func askSurvivors(ctx context.Context, session *cluster.Session, state cluster.State, lost []string) (survivors []survivor, err error) {
	for _, h := range state.Hosts.ControlPlanes() {
		isOurs := slices.Contains(state.Cluster.CAHashes, h.Facts.CAHash) && h.Facts.Marker.Restored >= state.Hosts.LatestRestore()
		if !isOurs || !h.Facts.HasEtcdData() || slices.ContainsFunc(lost, h.IsCalled) {
			continue
		}
		said, err := restore.ReadSurvivor(ctx, session.On(h))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", h, err)
		}
		survivors = append(survivors, survivor{h, said})
	}
	return survivors, nil
}

// chooseSurvivor returns the voting member with the highest revision, once every member is accounted for.
func chooseSurvivor(state cluster.State, survivors []survivor, lost []string) (survivor, error) {
	if state.EtcdMembers != nil && state.EtcdMembers.HasQuorum() {
		return survivor{}, plan.Failf(reason.HasQuorum, "etcd has its quorum, so there is nothing to recover").
			Thenf("see `kubectl machines cluster status`; `kubectl machines node remove NAME --unreachable` removes a lost control plane")
	}
	voters := slices.DeleteFunc(slices.Clone(survivors), isLearner)
	if len(voters) == 0 {
		return survivor{}, plan.Failf(reason.NoSurvivor, "no control plane that answers has the data of a voting member of etcd").Thenf("%s", etcd.RestoreAdvice)
	}
	best := slices.MaxFunc(voters, func(a, b survivor) int { return cmp.Compare(a.Revision, b.Revision) })
	if missing := unaccounted(state, best.Members, lost); len(missing) > 0 {
		return survivor{}, plan.Failf(reason.NeedsLost, "no answer from %s, which may have later data", plan.Listed(missing, " and ")).
			Thenf("start what you can; if the rest is gone for good, switch it off and add --lost %s", strings.Join(missing, ","))
	}
	return best, nil
}

// isLearner also goes by our marker, since a member that does not run cannot say.
func isLearner(s survivor) bool {
	return s.Learner || s.Revision == 0 && s.host.Facts.Marker.Stage == host.Joining
}

// unaccounted names the control planes and members that neither answer with their data nor are named as lost.
// An unreachable host cannot say which member it is, so as many members as there are such hosts need no name of their own.
func unaccounted(state cluster.State, members etcd.Members, lost []string) (names []string) {
	controlPlanes := state.Hosts.ControlPlanes()
	var strangers []string
	matched := map[*cluster.Host]bool{}
	for _, member := range members {
		is := func(h *cluster.Host) bool {
			return h.IsCalled(member.Name) || h.IsCalled(member.Address) || h.Facts.Owns(member.Address)
		}
		owners := controlPlanes.Where(is)
		isNamed := slices.Contains(lost, member.Name) || slices.Contains(lost, member.Address)
		switch {
		case len(owners) > 0:
			matched[owners[0]] = true
		case !isNamed:
			strangers = append(strangers, member.String())
		}
	}
	unmatched := 0
	for _, h := range controlPlanes {
		isSilent := !h.Reached || matched[h] && !h.Facts.HasEtcdData()
		if isSilent && !slices.ContainsFunc(lost, h.IsCalled) {
			names = append(names, h.String())
		}
		if !h.Reached && !matched[h] {
			unmatched++
		}
	}
	if len(strangers) > unmatched {
		names = append(names, strangers...)
	}
	return names
}

// unrankedWarnings names the survivors whose data could not be compared.
func unrankedWarnings(survivors []survivor) (warnings []string) {
	for _, s := range survivors {
		if len(survivors) > 1 && s.Revision == 0 {
			warnings = append(warnings, fmt.Sprintf("%s: its etcd does not run, so it is not known how recent its data is; start it to have it compared", s.host))
		}
	}
	return warnings
}
