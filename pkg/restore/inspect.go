package restore

import (
	"context"
	_ "embed" // For the shell library.
	"encoding/json"
	"net/url"
	"strconv"

	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

//go:embed inspect.sh
var inspectLibrary string

// Disks is the room on a control plane, in bytes.
type Disks struct {
	// Free is where we keep our files, and EtcdFree where etcd keeps its own.
	Free, EtcdFree int64
	// Separate is set if those are two file systems.
	Separate bool
	// OldData is the size of etcd's present data.
	OldData int64
}

// ReadDisks measures them. What a stopped restore has left counts as free.
func ReadDisks(ctx context.Context, controlPlane host.Handle) (Disks, error) {
	text, err := controlPlane.Run(ctx, script.New("measure the disks", "describe_disks", nil, inspectLibrary))
	output := script.Parse(text)
	bytesOf := func(key string) int64 { return int64(output.Number(key)) << 10 }
	return Disks{
		Free:     bytesOf("ownFree") + bytesOf("leftOver"),
		EtcdFree: bytesOf("etcdFree"),
		Separate: output.Text("separate") != "",
		OldData:  bytesOf("oldData"),
	}, err
}

// Check returns an error unless etcd's database fits beside the old data, with so many further copies on the way to it.
func (d Disks) Check(database int64, copies int) error {
	const roomForLog = 256 << 20
	inEtcd := database + roomForLog
	ours := int64(copies) * database
	if !d.Separate {
		return checkRoom("/var/lib", d.Free, ours+inEtcd)
	}
	if err := checkRoom("/var/lib/etcd", d.EtcdFree+d.OldData, inEtcd); err != nil {
		return err
	}
	if copies > 0 {
		ours += inEtcd // It is made here, and then moved.
	}
	return checkRoom("/var/lib/kubectl-machines", d.Free, ours+d.OldData)
}

func checkRoom(dir string, free, needed int64) error {
	if free >= needed {
		return nil
	}
	return plan.Failf(reason.NoRoomForRestore, "%s has %d MB free, and the restore needs %d MB", dir, free>>20, needed>>20).
		Thenf("make room, as by deleting old snapshots in %s", savedDirs)
}

// Survivor is what a member of etcd can say of itself without a quorum.
type Survivor struct {
	// Revision is 0, and Members is empty, if it does not run.
	Revision int64
	Learner  bool
	Members  etcd.Members
}

// ReadSurvivor asks a control plane's member.
func ReadSurvivor(ctx context.Context, controlPlane host.Handle) (Survivor, error) {
	text, err := controlPlane.Run(ctx, script.New("ask etcd", "describe_survivor", nil, inspectLibrary))
	return parseSurvivor(script.Parse(text)), err
}

func parseSurvivor(output script.Output) Survivor {
	survivor := Survivor{Learner: output.Text("learner") == "1"}
	survivor.Revision, _ = strconv.ParseInt(output.Text("revision"), 10, 64)
	var listed []struct {
		Name      string
		PeerURLs  []string
		IsLearner bool
	}
	if json.Unmarshal([]byte(output.Text("members")), &listed) != nil {
		return survivor
	}
	for _, member := range listed {
		for _, text := range member.PeerURLs[:min(1, len(member.PeerURLs))] {
			if peer, err := url.Parse(text); err == nil {
				survivor.Members = append(survivor.Members, etcd.Member{Name: member.Name, Address: peer.Hostname(), Learner: member.IsLearner})
			}
		}
	}
	return survivor
}
