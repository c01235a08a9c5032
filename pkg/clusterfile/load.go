package clusterfile

import (
	"cmp"
	"io"
	"path/filepath"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/homedir"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Load reads a file, and reports all its faults at once.
func Load(path string, stdin io.Reader) (*Cluster, error) {
	items, problems := manifest.Items([]string{path}, stdin)
	if len(problems) > 0 {
		return nil, problems
	}
	if len(items) != 1 {
		return nil, plan.Failf(reason.InvalidFile, "%s holds %s, and a cluster file has one", path, plan.Count(len(items), "object")).Thenf("`kubectl machines cluster example hosts` prints one")
	}
	item := items[0]
	if _, masters := item.Object["masters_pool"]; masters || item.Text("cluster_name")+item.Text("k3s_version") != "" {
		return nil, plan.Failf(reason.InvalidFile, "%s is a config of hetzner-k3s, not a cluster file", path).
			Thenf("start from `kubectl machines cluster example hetzner`; for add-ons alone, `name` and `addons` are enough. The token goes into HCLOUD_TOKEN")
	}
	kind, version := cmp.Or(item.Text("kind"), Kind), cmp.Or(item.Text("apiVersion"), APIVersion)
	if !strings.EqualFold(kind, Kind) || !strings.EqualFold(version, APIVersion) {
		return nil, plan.Failf(reason.InvalidFile, "%s is a %q of %q, not a %s of %s", item.Where, kind, version, Kind, APIVersion).Thenf("check the path, and the file's kind and apiVersion; for a later apiVersion, update the plugin")
	}
	// An add-on's bare name asks for it.
	for key, value := range item.Object {
		if addons, _ := value.(map[string]any); strings.EqualFold(key, "addons") {
			for name, settings := range addons {
				if settings == nil {
					addons[name] = map[string]any{}
				}
			}
		}
	}

	cluster := &Cluster{}
	cluster.Dir, _ = filepath.Abs(filepath.Dir(path)) // The file has just been read.
	positions, err := item.Decode(cluster)
	problems.Add(err)
	problems.Add(cluster.Complete(positions.Of))
	return cluster, problems.Err()
}

// Path resolves a path that the file holds.
func (c *Cluster) Path(path string) string {
	path = homedir.Expand(path)
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(c.Dir, path)
}

// Paths is Path for several.
func (c *Cluster) Paths(inFile []string) (paths []string) {
	for _, path := range inFile {
		paths = append(paths, c.Path(path))
	}
	return paths
}
