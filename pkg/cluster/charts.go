package cluster

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// inputLabel is a hash of all that went into a release, so that a run with no change makes no revision.
const inputLabel = "kubectl-machines.dev/input"

// chart has its paths resolved.
type chart struct {
	clusterfile.Chart
	input string
}

func (c *Cluster) readCharts() ([]chart, error) {
	var charts []chart
	var problems plan.Problems
	if _, err := exec.LookPath("helm"); err != nil && len(c.File.Charts) > 0 {
		problems.Add(plan.Failf("NoHelm", "the file has charts: %w", err).Thenf("install helm 3.13 or later"))
	}
	for _, wanted := range c.File.Charts {
		wanted.Values = c.paths(wanted.Values)
		hash, files, local := sha256.New(), slices.Clone(wanted.Values), c.File.Path(wanted.Chart)
		if _, err := os.Stat(local); err == nil || strings.HasPrefix(wanted.Chart, ".") || filepath.IsAbs(wanted.Chart) {
			wanted.Chart, files = local, append(files, local)
		} else {
			_, _ = fmt.Fprintln(hash, wanted.Chart, wanted.Version)
		}
		for _, root := range files {
			root, err := filepath.EvalSymlinks(root)
			if err == nil {
				err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
					if err != nil || entry.IsDir() {
						return err
					}
					content, err := os.ReadFile(path)
					_, _ = fmt.Fprintf(hash, "%s %x\n", filepath.ToSlash(strings.TrimPrefix(path, root)), sha256.Sum256(content))
					return err
				})
			}
			if err != nil {
				problems.Add(plan.Failf("InvalidFile", "the chart %s: %w", wanted.Name, err).Thenf("check the path, which is relative to the cluster file"))
			}
		}
		charts = append(charts, chart{wanted, fmt.Sprintf("%.16x", hash.Sum(nil))})
	}
	return charts, problems.Err()
}

func (c *Cluster) planCharts(ctx context.Context, charts []chart, needs ...*plan.Task) error {
	var tasks []*plan.Task
	for _, wanted := range charts {
		task := &plan.Task{
			Step:  plan.Step{Target: plan.Target{Kind: "Chart", Namespace: wanted.Namespace, Name: wanted.Name}, Action: plan.Install, Detail: wanted.Chart.Chart},
			Needs: node.Present(needs...),
			Do: func(ctx context.Context) error {
				return c.locked(ctx, func(ctx context.Context) error { return c.install(ctx, wanted) })
			},
		}
		if tasks = append(tasks, task); c.IsNew() {
			continue
		}
		switch latest, err := c.latestRevision(ctx, wanted); {
		case err != nil:
			return err
		case latest == nil:
		case latest.Labels[inputLabel] == wanted.input && latest.Labels["status"] == "deployed":
			task.Do = nil
		case interrupted(latest):
			task.Detail += "; first drop the revision that a killed run has left pending"
		default:
			task.Action = plan.Upgrade
		}
	}
	// A later chart may need an earlier one's CRDs.
	c.Plan.AddSerial("Install charts", tasks...)
	return nil
}

func (c *Cluster) latestRevision(ctx context.Context, wanted chart) (*metav1.PartialObjectMetadata, error) {
	revisions, err := c.Client.Secrets().Metadata().List(ctx, wanted.Namespace, labels.Set{"owner": "helm", "name": wanted.Name}.String())
	if len(revisions) == 0 {
		return nil, err
	}
	number := func(revision *metav1.PartialObjectMetadata) int {
		n, _ := strconv.Atoi(revision.Labels["version"])
		return n
	}
	return slices.MaxFunc(revisions, func(a, b *metav1.PartialObjectMetadata) int { return cmp.Compare(number(a), number(b)) }), err
}

// interrupted is true of our own revision that helm would wait on for ever.
func interrupted(revision *metav1.PartialObjectMetadata) bool {
	return revision != nil && revision.Labels[inputLabel] != "" && strings.HasPrefix(revision.Labels["status"], "pending")
}

func (c *Cluster) install(ctx context.Context, wanted chart) error {
	latest, err := c.latestRevision(ctx, wanted)
	if interrupted(latest) {
		err = c.Client.Secrets().Delete(ctx, latest, metav1.DeleteOptions{})
	}
	if err != nil {
		return err
	}
	args := []string{"upgrade", "--install", "--create-namespace", "--reset-values", "--wait", "--namespace=" + wanted.Namespace, "--labels=" + inputLabel + "=" + wanted.input}
	if wanted.Version != "" {
		args = append(args, "--version="+wanted.Version)
	}
	for _, path := range wanted.Values {
		args = append(args, `--values="`+strings.ReplaceAll(path, `"`, `""`)+`"`) // helm reads this flag as CSV.
	}
	return c.helm(ctx, args, wanted.Name, wanted.Chart.Chart)
}
