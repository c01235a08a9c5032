package ops

import (
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// checkEtcd returns etcd's alarms and its unhealthy members, and warns of a database that is nearly full.
func (d draft) checkEtcd() (problems plan.Problems) {
	members := d.state.EtcdMembers
	for _, warning := range members.SpaceWarnings() {
		d.findings.Warnf("%s", warning)
	}
	if members.HasAlarm(etcd.Corrupt) && d.state.Phase == cluster.NoQuorum {
		return nil // The phase's own error names the alarm, which is why no member is healthy.
	}
	problems.Add(members.CheckAlarms())
	for _, member := range members {
		problems.Add(etcd.Members{member}.CheckHealth("does not count for the quorum"))
	}
	return problems
}
