package etcd

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

// Disk is a file system of a control plane.
type Disk struct {
	Device string
	Free   Bytes
}

// Disks hold a member's data, and the snapshots that are taken on its host. They are often the same.
type Disks struct{ Data, Snapshots Disk }

// ReadDisks asks a control plane for its free space.
func ReadDisks(ctx context.Context, controlPlane host.Handle) (disks Disks, err error) {
	text, err := controlPlane.Run(ctx, script.New("read the free disk space", "read_disks", nil, Library))
	if err != nil {
		return Disks{}, err
	}
	output := script.Parse(text)
	for key, disk := range map[string]*Disk{"data": &disks.Data, "snapshots": &disks.Snapshots} {
		if _, err := fmt.Sscan(output.Text(key), &disk.Device, &disk.Free); err != nil {
			return Disks{}, fmt.Errorf("read the free disk space: %w", err)
		}
		disk.Free <<= 10
	}
	return disks, nil
}

// CheckRoom returns an error unless the disks take the second copy that a defragmentation writes, and a snapshot if that is wanted.
func (d Disks) CheckRoom(database Database, snapshot bool) error {
	needs := map[string]Bytes{d.Data.Device: database.InUse}
	if snapshot {
		needs[d.Snapshots.Device] += database.Size
	}
	// etcd's log grows by files of 64 MB, and etcd stops if it cannot make one.
	const reserve = 128 << 20
	for _, disk := range []Disk{d.Data, d.Snapshots} {
		if need := needs[disk.Device]; need > 0 && disk.Free < need+reserve {
			return plan.Failf(reason.DiskFull, "%s has %s free, and this needs %s", disk.Device, disk.Free, need+reserve).
				Thenf("free some space there; old snapshots are in /var/lib/kubectl-machines/backups")
		}
	}
	return nil
}

// Defragment returns the script, for the member's own host, that compacts the history and gives the free space back.
func Defragment(member Member) remote.Script {
	return script.New("defragment etcd", "defragment", script.Vars{"revision": strconv.FormatInt(member.Revision, 10)}, Library)
}

// AwaitHealth returns the members once all of them are healthy. Older releases of etcd can corrupt a member
// that is defragmented while it catches up.
func AwaitHealth(ctx context.Context, controlPlane host.Handle) (members Members, err error) {
	var unhealthy error
	err = kube.Await(ctx, func(ctx context.Context) (_ bool, err error) {
		if members, err = List(ctx, controlPlane); err != nil {
			return false, err
		}
		unhealthy = members.CheckHealth("has not come back")
		return unhealthy == nil, nil
	})
	if ctx.Err() != nil {
		return nil, cmp.Or(unhealthy, err)
	}
	return members, err
}

// CheckSpace returns an error if a database is so full that the next writes would raise the alarm again.
func (m Members) CheckSpace() error {
	for _, member := range m {
		if member.Database.exceeds(95) {
			return plan.Failf(reason.EtcdFull, "the live data on %s still takes %s, so the alarm stays", member, member.Database).
				Thenf("%s, then %s", shrinkAdvice, plan.RunAgain)
		}
	}
	return nil
}

// ClearNoSpace clears the alarm NOSPACE, and no other, if every member has room again.
func ClearNoSpace(ctx context.Context, controlPlane host.Handle) error {
	members, err := AwaitHealth(ctx, controlPlane)
	if err == nil {
		err = members.CheckSpace()
	}
	if err != nil {
		return err
	}
	return clearAlarms(ctx, controlPlane, NoSpace)
}
