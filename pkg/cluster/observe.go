package cluster

import (
	"context"
	"fmt"

	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/record"
)

// Observe looks at the hosts of a cluster file, and through its control planes at the API and etcd.
func Observe(ctx context.Context, session *Session, spec Spec) (State, error) {
	hosts := session.GatherFacts(ctx, spec, spec.Hosts...)
	i := newIdentity(spec, hosts)
	if err := i.checkOneCA(); err != nil {
		return State{}, err
	}
	var answers Answers
	if i.mayBeOurs() {
		answers = session.ask(ctx, i.apiServers())
	} else if workers := i.ownWorkers(); len(workers) > 0 {
		answers.WorkersReachAPI = session.FindsAPIServerAt(ctx, workers[0], workers[0].Facts.Endpoint)
	}
	return Identify(spec, hosts, answers)
}

// ask asks the API and etcd. Either may answer without the other.
func (s *Session) ask(ctx context.Context, controlPlanes Hosts) (answers Answers) {
	answers.APIErr = s.Connect(ctx, controlPlanes)
	if answers.APIErr == nil {
		answers = s.askAPI(ctx)
	}
	answers.EtcdMembers, answers.HealthyControlPlane, answers.EtcdErr = s.askEtcd(ctx, answers.Cluster, controlPlanes)
	return answers
}

func (s *Session) askAPI(ctx context.Context) Answers {
	cluster, stored, err := record.ReadCluster(ctx, s.API())
	if err != nil {
		return Answers{APIErr: err}
	}
	nodes, err := node.ReadAll(ctx, s.API())
	if err != nil {
		return Answers{APIErr: err}
	}
	answers := Answers{Cluster: cluster, Record: stored, Nodes: nodes}
	if cluster.IsNodeLocal() {
		answers.LocalList, answers.APIErr = endpoint.ReadList(ctx, s.API())
	}
	return answers
}

// askEtcd returns the list of members, and the control plane that gave it.
// It prefers one whose own member is healthy, since a member that is cut off may have an old list.
func (s *Session) askEtcd(ctx context.Context, cluster kubeadm.Cluster, controlPlanes Hosts) (members etcd.Members, from *Host, err error) {
	for _, h := range controlPlanes {
		if !cluster.HasStackedEtcd() {
			return nil, h, nil
		}
		listed, listErr := etcd.List(ctx, s.On(h))
		if listErr != nil {
			err = fmt.Errorf("%s: %w", h, listErr)
			continue
		}
		members = listed
		from = h
		own := members.Find(h.Facts.KubeletName, h.Facts.ControlPlane.AdvertiseAddress())
		if own == nil || own.Healthy {
			break
		}
	}
	if from == nil {
		return nil, nil, err
	}
	return members, from, nil
}
