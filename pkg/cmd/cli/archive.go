package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/backup"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
)

// AddIdentityFlag adds the flag of the commands that read an archive.
func AddIdentityFlag(command *cobra.Command, path *string) {
	command.Flags().StringVarP(path, "identity", "i", "", "The `FILE` with the private age or SSH key of one of the archive's recipients")
}

// OpenArchive is backup.Open, and asks for the identity's passphrase if it has one.
func (e *Env) OpenArchive(ctx context.Context, location string, s3 clusterfile.S3, identityFile string) (backup.Archive, error) {
	archive, err := backup.Open(location, s3, identityFile)
	if err != nil {
		return backup.Archive{}, err
	}
	return archive.Unlock(ctx, e.Report)
}
