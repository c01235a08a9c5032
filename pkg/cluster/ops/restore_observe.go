package ops

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/addressing"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/restore"
)

// restoreRun is what the user has asked of a restore or a recovery. Its later stages observe and plan anew.
type restoreRun struct {
	session *cluster.Session
	spec    cluster.Spec
	request addons.Request
	// source has only its Name until a directory has been read.
	source             restore.Source
	isolated, recovers bool
	// lost are the hosts of the file that a recovery does without.
	lost []string
}

func newRestoreRun(session *cluster.Session, spec cluster.Spec, request addons.Request, isolated bool) restoreRun {
	if isolated {
		spec = spec.AsDrill()
	}
	// The data has the charts as they were.
	file := *spec.File
	file.Charts = nil
	spec.File = &file
	spec.Restores = true
	request.File = spec.File
	return restoreRun{session: session, spec: spec, request: request, isolated: isolated}
}

// observeHosts looks at the hosts as they are by now, and leaves out the lost ones.
func (r restoreRun) observeHosts(ctx context.Context) (cluster.Spec, cluster.State, error) {
	return cluster.ObserveFile(ctx, r.session, r.spec, r.lost...)
}

// restoreState is what a restore has seen, beyond the hosts and Nodes.
type restoreState struct {
	cluster.State
	source restore.Source
	// first is the control plane that the restore starts from, and mark has no Stage unless an earlier run has begun there.
	first *cluster.Host
	mark  host.RestoreMark
	now   time.Time

	rules     addressing.Rules
	addonsErr error
	// diskErrs are by host, and wayToAPIErr is the first one's.
	diskErrs    map[string]error
	wayToAPIErr error
	// answering are the addresses outside the file at which the source's cluster answers.
	answering  []string
	joinTokens []*metav1.PartialObjectMetadata
}

// begin reads the source if it is a directory, and finds the control plane to start from.
func (r restoreRun) begin(ctx context.Context, state cluster.State) (seen restoreState, err error) {
	seen = restoreState{State: state, source: r.source, now: time.Now()}
	controlPlanes := state.Hosts.ControlPlanes()
	if len(controlPlanes) == 0 {
		return seen, plan.Skipf(reason.NoControlPlane, "no control plane's server is ready").Thenf("fix that first, then %s", plan.RunAgain)
	}
	seen.first = controlPlanes[0]
	if name, dir, isDir := restore.CutDir(r.source.Name); isDir && r.source.Open == nil {
		seen.first, err = controlPlaneNamed(controlPlanes, name)
		if err != nil {
			return seen, err
		}
		seen.source, err = restore.ReadDir(ctx, r.session.On(seen.first), r.source.Name, dir)
	}
	return r.resumed(seen), err
}

// resumed has the restore go on from the mark of an earlier run, if that was the same restore. Any other begins anew.
func (r restoreRun) resumed(seen restoreState) restoreState {
	seen.mark = host.RestoreMark{
		ID:       restore.NewID(seen.now),
		Source:   seen.source.Name,
		Snapshot: seen.source.Snapshot(),
		Isolated: r.isolated,
		Recovers: r.recovers,
	}
	marked := seen.Hosts.RestoringFrom()
	if marked == nil || marked.Facts.Restore.Snapshot != seen.mark.Snapshot || marked.Facts.Restore.Isolated != r.isolated {
		return seen
	}
	if seen.source.Dir == "" || marked == seen.first {
		seen.first = marked
		seen.mark = marked.Facts.Restore
	}
	return seen
}

func controlPlaneNamed(controlPlanes cluster.Hosts, name string) (*cluster.Host, error) {
	named := controlPlanes.Where(func(h *cluster.Host) bool { return h.IsCalled(name) })
	if len(named) == 0 {
		return nil, plan.Failf(reason.NotFound, "%s is none of the file's control planes, which are %s", name, plan.Listed(controlPlanes.Names(), ", ")).
			Thenf("copy the directory to one of them, and name that")
	}
	if named[0].Err != nil {
		return nil, fmt.Errorf("%s: %w", named[0], named[0].Err)
	}
	return named[0], nil
}

// lookFurther adds all that can be known against the restore before anything stops.
func (r restoreRun) lookFurther(ctx context.Context, seen restoreState) (_ restoreState, err error) {
	seen.rules, seen.addonsErr = addons.Preflight(ctx, r.request)
	if seen.Phase == cluster.Running && seen.mark.Stage == host.Started {
		seen.joinTokens, err = r.session.API().Secrets().Metadata().List(ctx, metav1.NamespaceSystem, kubeadm.JoinLabel)
	}
	if !seen.first.Reached || seen.hasInstalled() {
		return seen, err
	}
	seen.wayToAPIErr = r.session.CheckWayToAPI(ctx, seen.first)
	seen.diskErrs = r.checkDisks(ctx, seen)
	if !r.isolated && seen.mark.Stage == "" {
		seen.answering = r.findCluster(ctx, seen.first, seen.addressesOutside())
	}
	return seen, err
}

// hasInstalled reports whether an earlier run has put the data in place.
func (s restoreState) hasInstalled() bool {
	return s.mark.Stage == host.Installed || s.mark.Stage == host.Started
}

func (r restoreRun) checkDisks(ctx context.Context, seen restoreState) map[string]error {
	problems := map[string]error{}
	for _, h := range seen.Hosts.ControlPlanes().Where(func(h *cluster.Host) bool { return h.Reached }) {
		copies := 0
		if h == seen.first && (seen.source.Dir == "" || r.recovers) {
			copies = 1
		}
		disks, err := restore.ReadDisks(ctx, r.session.On(h))
		problems[h.String()] = cmp.Or(err, disks.Check(seen.source.DatabaseSize, copies))
	}
	return problems
}

// holders returns the file's control planes that are set to serve the source's cluster.
func (s restoreState) holders() cluster.Hosts {
	return s.Hosts.ControlPlanes().Where(func(h *cluster.Host) bool { return h.Facts.CAHash == s.source.CAHash && h.Facts.RunsAPIServer() })
}

// addressesOutside returns where the source's cluster could answer from a host that the restore will not stop.
func (s restoreState) addressesOutside() []string {
	addresses := s.source.ControlPlaneAddresses()
	for _, member := range s.EtcdMembers {
		addresses = append(addresses, net.JoinHostPort(member.Address, kubeadm.APIPort))
	}
	if len(s.holders()) == 0 {
		addresses = append(addresses, s.source.FrontAddresses()...)
		for _, h := range s.Hosts.Where(func(h *cluster.Host) bool { return h.Facts.CAHash == s.source.CAHash }) {
			addresses = append(addresses, h.Facts.Endpoint)
		}
	}
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(addresses))), func(address string) bool {
		name, _, _ := net.SplitHostPort(address)
		return name == "" || s.Hosts.ControlPlanes().Any(func(h *cluster.Host) bool { return h.Facts.Owns(name) })
	})
}

// findCluster returns those of the addresses at which the source's cluster answers this computer, or the host if that is not nil.
func (r restoreRun) findCluster(ctx context.Context, from *cluster.Host, addresses []string) []string {
	var probes sync.WaitGroup
	found := make(chan string, 2*len(addresses))
	for _, address := range addresses {
		for _, prober := range slices.Compact([]*cluster.Host{nil, from}) {
			probes.Go(func() {
				if r.session.FindsClusterAt(ctx, prober, address, r.source.CA()) {
					found <- address
				}
			})
		}
	}
	probes.Wait()
	close(found)
	var answering []string
	for address := range found {
		answering = append(answering, address)
	}
	return slices.Compact(slices.Sorted(slices.Values(answering)))
}
