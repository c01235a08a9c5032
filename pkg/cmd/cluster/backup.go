package cluster

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubectl-machines/kubectl-machines/pkg/backup"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster/ops"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/report"
)

// NewBackup returns the group of the backup commands, which find their cluster as the cluster commands do.
func NewBackup(env *cli.Env) *cobra.Command {
	return cli.Group("backup", "Make, list and check a cluster's encrypted archives", newBackupCreate(env), newBackupList(env), newBackupVerify(env))
}

// addNoBackupFlag adds the flag of the commands that take a backup first.
func addNoBackupFlag(command *cobra.Command, value *bool) {
	command.Flags().BoolVar(value, "no-backup", false, "Do without the backup that the file's backups section would have taken first")
}

func newBackupCreate(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "create -f FILE",
		Short: "Save etcd's data and the cluster's keys in one encrypted archive",
		Long: `Save etcd's data and the cluster's keys in one encrypted archive.

The archive streams from a control plane to a directory or to S3, and is then read back. No plain copy
touches this computer's disk. The data of volumes is not in it. The file says where it goes, and who can read it:

  backups:
    recipients: [age1...]
    to: s3://bucket/prod
    s3: {endpoint: https://s3.example.com, region: fsn1}

A bucket's keys come from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.`,
		Example: `  kubectl machines backup create -f cluster.yaml

  # With no backups section
  kubectl machines backup create -f cluster.yaml --to ~/backups --recipient "$(cat ~/.ssh/id_ed25519.pub)"`,
	}
	var options ops.BackupOptions
	command.Flags().StringVar(&options.To, "to", "", "A directory of this computer or a bucket, as `DIR|s3://BUCKET/PREFIX`, in place of the file's")
	command.Flags().StringArrayVar(&options.Recipients, "recipient", nil, "Encrypt to this age or SSH public `KEY`, in place of the file's; may be repeated")
	create := func(ctx context.Context, session *cluster.Session, spec cluster.Spec, state cluster.State) (*plan.Plan, error) {
		return ops.Backup(ctx, session, spec, state, options)
	}
	return newSource(env, command, cli.NewSSHChange(env, command)).withPlan(create)
}

func newBackupList(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "list -f FILE",
		Short: "List the cluster's archives, the newest last",
		Long: `List the cluster's archives, the newest last.

It reads the bucket or directory of the file's backups section, so it works when every host is gone.`,
		Example: `  kubectl machines backup list -f cluster.yaml

  # With no backups section
  kubectl machines backup list -f cluster.yaml --to ~/backups`,
	}
	to := command.Flags().String("to", "", "The `DIR|s3://BUCKET/PREFIX` that the archives went to, in place of the file's")
	listing := cli.NewListing(env, command)
	return newSource(env, command, cli.NewSSHFlags(env, command)).withSpec(func(ctx context.Context, session *cluster.Session, spec cluster.Spec) error {
		archives, err := ops.ListBackups(ctx, session, spec, *to)
		if err != nil {
			return err
		}
		var rows [][]string
		for _, archive := range archives {
			madeBy := "command"
			if archive.Scheduled {
				madeBy = "schedule"
			}
			rows = append(rows, []string{archive.Location, ageOf(archive.Created), etcd.Bytes(archive.Size).String(), madeBy})
		}
		return cli.PrintList(listing, "ArchiveList", archives, []string{"ARCHIVE", "AGE", "SIZE", "MADE BY"}, rows)
	})
}

func ageOf(created time.Time) string { return duration.HumanDuration(max(0, time.Since(created))) }

// backupTable is empty for a cluster without backups.
func backupTable(status *ops.BackupStatus) [][]string {
	rows := [][]string{{"NEWEST BACKUP", "AGE", "SCHEDULE"}}
	switch {
	case status == nil:
		return rows
	case status.Newest == "":
		return append(rows, []string{"(none known)", "", status.Schedule})
	default:
		return append(rows, []string{status.Newest, ageOf(status.Created), status.Schedule})
	}
}

// verified is what a whole archive holds, with no secrets. Scripts read it as JSON.
type verified struct {
	Location string `json:"location"`
	backup.Index
	DatabaseSize int64    `json:"databaseSize"`
	Files        []string `json:"files"`
}

func newBackupVerify(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "verify ARCHIVE --identity FILE",
		Short: "Check that an archive is whole, and that you can decrypt it",
		Long: `Check that an archive is whole, and that you can decrypt it.

It reads all of the archive and checks every checksum. It needs no cluster, and writes nothing.
ARCHIVE is a path or an s3:// URL. The bucket's endpoint and region come from the file that -f names,
or else from AWS_ENDPOINT_URL and AWS_REGION.`,
		Example: `  kubectl machines backup verify prod-20260102T030405Z.tar.gz.age --identity key.txt
  kubectl machines backup verify s3://bucket/prod/prod-20260102T030405Z.tar.gz.age --identity key.txt -f cluster.yaml`,
		Args: cobra.ExactArgs(1),
	}
	var identity string
	var format report.Format
	cli.AddIdentityFlag(command, &identity)
	cli.AddOutputFlag(command, &format)
	filename := command.Flags().StringP("filename", "f", "", "The cluster `FILE` that has the bucket's endpoint, or - for stdin")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		file := &clusterfile.Cluster{}
		if *filename != "" {
			file, err = clusterfile.Load(*filename, env.In)
		}
		if err != nil {
			return err
		}
		archive, err := env.OpenArchive(command.Context(), args[0], file.Backups.S3Settings(), identity)
		if err != nil {
			return err
		}
		contents, err := archive.Verify(command.Context())
		if err != nil {
			return err
		}
		if file.Name != "" && file.Name != contents.Cluster {
			env.Report.Warn(fmt.Sprintf("the archive is of the cluster %q, and the file of %q", contents.Cluster, file.Name))
		}
		env.Report.Note(args[0] + " is whole.")
		whole := verified{Location: args[0], Index: contents.Index, DatabaseSize: contents.DatabaseSize, Files: contents.Paths()}
		return cli.PrintStatus(env, format, "Archive", whole, nil, whole.table())
	}
	return command
}

func (v verified) table() [][]string {
	return [][]string{
		{"CLUSTER", "CREATED", "HOST", "VERSION", "NODES", "DATABASE", "FILES"},
		{v.Cluster, v.Created.Format(time.RFC3339), v.Host, v.KubernetesVersion, strconv.Itoa(len(v.Nodes)), etcd.Bytes(v.DatabaseSize).String(), strconv.Itoa(len(v.Files))},
	}
}
