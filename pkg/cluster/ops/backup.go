package ops

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/backup"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/homedir"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// BackupOptions are the flags of a backup. Each takes the place of the file's setting.
type BackupOptions struct {
	To         string
	Recipients []string
}

// Backup plans to make one archive. It needs neither the API nor a lock, so it works while etcd is full.
func Backup(ctx context.Context, session *cluster.Session, spec cluster.Spec, state cluster.State, options BackupOptions) (*plan.Plan, error) {
	task, err := observeBackup(ctx, session, spec, state, options)
	if err != nil {
		return nil, err
	}
	p := &plan.Plan{}
	p.Add("Back up", task)
	return p, nil
}

// observeBackup checks all that it can, and returns the task that makes the archive.
func observeBackup(ctx context.Context, session *cluster.Session, spec cluster.Spec, state cluster.State, options BackupOptions) (*plan.Task, error) {
	ctx, cancel := context.WithTimeout(ctx, session.Timeout)
	defer cancel()
	settings := cmp.Or(spec.File.Backups, &clusterfile.Backups{})
	if options.To == "" && settings.To == "" {
		return nil, plan.Failf(reason.Usage, "nothing says where the archive goes").Thenf("give --to, or add a backups section to the file")
	}
	if len(options.Recipients) == 0 {
		options.Recipients = settings.Recipients
	}
	recipients, err := backup.ParseRecipients(options.Recipients)
	if err != nil {
		return nil, err
	}
	source, size, err := findBackupSource(ctx, session, state)
	if err != nil {
		return nil, err
	}
	order := backup.Order{Cluster: spec.File.Name, Name: backup.Name(spec.File.Name, time.Now()), From: session.On(source), Recipients: recipients}
	switch {
	case options.To != "":
		order.To, err = backup.NewStore(homedir.Expand(options.To), settings.S3)
	case isOnControlPlanes(settings):
		order.To = mountOn(session, source, settings)
	default:
		order.To, err = storeOf(spec.File)
	}
	if err == nil {
		err = order.To.Check(ctx, size)
	}
	if err != nil {
		return nil, err
	}
	return &plan.Task{Step: backupStep(order.To.Location(order.Name), source, size), Do: order.Create}, nil
}

func backupStep(location string, source *cluster.Host, size int64) plan.Step {
	detail := fmt.Sprintf("etcd's %s and the keys, from %s", etcd.Bytes(size), source)
	return plan.Step{Target: plan.Target{Kind: "Archive", Name: location}, Action: plan.Create, Detail: detail}
}

// findBackupSource returns the first control plane that can give an archive, and the size of its database.
func findBackupSource(ctx context.Context, session *cluster.Session, state cluster.State) (*cluster.Host, int64, error) {
	controlPlanes := state.Hosts.JoinedControlPlanes()
	if len(controlPlanes) == 0 {
		return nil, 0, cmp.Or(state.Err, plan.Failf(reason.NoControlPlane, "no control plane of the file holds the cluster").Thenf("see `kubectl machines cluster status`"))
	}
	members := controlPlanes.Where(func(h *cluster.Host) bool { return slices.Contains(h.Facts.Files, host.EtcdManifest) })
	if len(members) == 0 {
		return nil, 0, plan.Failf(reason.EtcdNotStacked, "etcd does not run on the control planes").Thenf("back it up where it runs, with `etcdctl snapshot save`")
	}
	var problems plan.Problems
	for _, h := range members {
		size, err := backup.Survey(ctx, session.On(h))
		if err == nil {
			return h, size, nil
		}
		problems.Add(fmt.Errorf("%s: %w", h, err))
	}
	return nil, 0, combined(problems)
}

// isOnControlPlanes reports whether the file's directory is a mount of the control planes, and not one of this computer.
func isOnControlPlanes(settings *clusterfile.Backups) bool {
	return settings.IsScheduled() && !clusterfile.IsS3(settings.To)
}

func mountOn(session *cluster.Session, h *cluster.Host, settings *clusterfile.Backups) backup.Mount {
	return backup.Mount{Host: session.On(h), HostName: h.String(), Dir: settings.To}
}

// storeOf returns the file's bucket, or its directory on this computer.
func storeOf(file *clusterfile.Cluster) (backup.Store, error) {
	if clusterfile.IsS3(file.Backups.To) {
		return backup.NewStore(file.Backups.To, file.Backups.S3)
	}
	return backup.NewStore(file.Path(file.Backups.To), file.Backups.S3)
}

// ListBackups returns the cluster's archives in a bucket or a directory of this computer, or else where the file says.
// It looks at hosts only if the archives are on a mount of theirs.
func ListBackups(ctx context.Context, session *cluster.Session, spec cluster.Spec, place string) ([]backup.Stored, error) {
	ctx, cancel := context.WithTimeout(ctx, session.Timeout)
	defer cancel()
	file := spec.File
	if place != "" {
		store, err := backup.NewStore(homedir.Expand(place), file.Backups.S3Settings())
		if err != nil {
			return nil, err
		}
		return backup.List(ctx, store, file.Name)
	}
	if file.Backups == nil {
		return nil, plan.Failf(reason.InvalidFile, "the file has no backups section, which says where the archives are").
			Thenf("give --to, or add one; `kubectl machines backup create --help` has an example")
	}
	if isOnControlPlanes(file.Backups) {
		archives, err := listMounted(ctx, session, spec)
		if err == nil {
			return archives, nil
		}
		if _, absent := os.Stat(file.Backups.To); absent != nil {
			return nil, plan.Failf(plan.ReasonOf(err), "no control plane can list %s: %w", file.Backups.To, err).
				Thenf("mount it on this computer at the same path, then %s", plan.RunAgain)
		}
		session.Note(fmt.Sprintf("No control plane can list %s, so this is the directory of this computer.", file.Backups.To))
	}
	store, err := storeOf(file)
	if err != nil {
		return nil, err
	}
	return backup.List(ctx, store, file.Name)
}

// listMounted asks every control plane that answers, since each may have a mount of its own.
func listMounted(ctx context.Context, session *cluster.Session, spec cluster.Spec) ([]backup.Stored, error) {
	if spec.OwnsServers() {
		cloud, err := cluster.ObserveCloud(ctx, session, spec)
		if err != nil {
			return nil, err
		}
		spec = spec.OnServers(cloud, cloud.Servers, session.Login)
	}
	wanted := slices.DeleteFunc(slices.Clone(spec.Hosts), func(h cluster.HostSpec) bool { return !h.IsControlPlane() })
	if len(wanted) == 0 {
		return nil, plan.Failf(reason.NoControlPlane, "there is none")
	}
	var lists [][]backup.Stored
	var problems plan.Problems
	for _, h := range session.GatherFacts(ctx, spec, wanted...) {
		var archives []backup.Stored
		err := h.Err
		if err == nil {
			archives, err = backup.List(ctx, mountOn(session, h, spec.File.Backups), spec.File.Name)
		}
		if err != nil {
			problems.Add(fmt.Errorf("%s: %w", h, err))
			continue
		}
		lists = append(lists, archives)
	}
	if len(lists) == 0 {
		return nil, problems
	}
	for _, problem := range problems {
		session.Note(fmt.Sprintf("Not listed: %v", problem))
	}
	return backup.Merge(lists...), nil
}
