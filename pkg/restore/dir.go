package restore

import (
	"cmp"
	"context"
	"encoding/base64"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/backup"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/pki"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

const savedDirs = "/var/lib/kubectl-machines/backups"

// AsideDir is where a restore keeps what it has replaced. That directory can be restored in its turn.
func AsideDir(id string) string { return path.Join(savedDirs, "before-restore-"+id) }

// SurvivorDir is where a recovery saves the survivor's data.
func SurvivorDir(id string) string { return path.Join(savedDirs, "survivor-"+id) }

// CutDir splits HOST:DIR, and reports whether the text has that form.
func CutDir(text string) (hostName, dir string, isDir bool) {
	hostName, rest, found := strings.Cut(text, ":/")
	isDrive := len(hostName) == 1
	isURL := strings.HasPrefix(rest, "/")
	return hostName, path.Clean("/" + rest), found && !isDrive && !isURL && !strings.Contains(hostName, "/")
}

// ReadDir describes a directory that an upgrade, a recovery or a restore has left on a control plane.
func ReadDir(ctx context.Context, controlPlane host.Handle, name, dir string) (Source, error) {
	source, err := read(ctx, controlPlane, "describe_dir", script.Vars{"dir": dir})
	source.Name = name
	source.Dir = dir
	if err == nil && (source.DatabaseSize == 0 || source.CAHash == "") {
		return Source{}, plan.Failf(reason.NoSnapshot, "%s holds no snapshot of etcd with its keys", name).Thenf("see `ls %s` on the host", savedDirs)
	}
	return source, err
}

// ReadLive describes the cluster that a control plane holds now. The source still needs a directory, and its data saved there.
func ReadLive(ctx context.Context, controlPlane host.Handle) (Source, error) {
	return read(ctx, controlPlane, "describe_live", nil)
}

func read(ctx context.Context, controlPlane host.Handle, call string, vars script.Vars) (source Source, err error) {
	text, err := controlPlane.Run(ctx, script.New("read the cluster's keys", call, vars, inspectLibrary))
	if err != nil {
		return Source{}, err
	}
	output := script.Parse(text)
	source.Files = parseFiles(output["file"])
	source.DatabaseSize, _ = strconv.ParseInt(output.Text("size"), 10, 64) // With no database there is none.
	if hashes, err := pki.CAHashes(source.Files[pkiDir+"ca.crt"].Data); err == nil {
		source.CAHash = hashes[0]
	}
	source.KubernetesVersion = cmp.Or(output.Text("version"), host.ControlPlane{APIServer: source.pod("kube-apiserver").Containers[0]}.Version())
	return source, nil
}

// parseFiles reads lines of MODE:CONTENT:PATH, where the path is below kubeadm's directory.
func parseFiles(lines []string) map[string]backup.File {
	files := map[string]backup.File{}
	for _, line := range lines {
		fields := strings.SplitN(line, ":", 3)
		if len(fields) < 3 {
			continue
		}
		mode, _ := strconv.ParseUint(fields[0], 8, 32)        // stat has printed it.
		data, _ := base64.StdEncoding.DecodeString(fields[1]) // And base64 this.
		files[path.Join("/etc/kubernetes", fields[2])] = backup.File{Mode: fs.FileMode(mode).Perm(), Data: data}
	}
	return files
}
