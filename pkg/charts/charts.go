// Package charts installs a cluster file's charts with the user's own helm.
package charts

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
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
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// inputLabel is a hash of all that went into a release, so that a run with no change makes no revision.
const inputLabel = "kubectl-machines.dev/input"

// Chart is a chart of the file, with its paths resolved.
type Chart struct {
	wanted clusterfile.Chart
	input  string
}

// Revision is the Secret in which helm keeps one revision of a release.
type Revision = metav1.PartialObjectMetadata

// Read returns the file's charts. It reads their values, and those charts that are local.
func Read(file *clusterfile.Cluster) (charts []Chart, err error) {
	var problems plan.Problems
	if _, err := exec.LookPath("helm"); err != nil && len(file.Charts) > 0 {
		problems.Add(plan.Failf(reason.NoHelm, "the file has charts: %w", err).Thenf("install helm 3.13 or later"))
	}
	for _, wanted := range file.Charts {
		chart, err := read(file, wanted)
		problems.Add(err)
		charts = append(charts, chart)
	}
	return charts, problems.Err()
}

func read(file *clusterfile.Cluster, wanted clusterfile.Chart) (Chart, error) {
	wanted.Values = file.Paths(wanted.Values)
	inputs := slices.Clone(wanted.Values)
	hash := sha256.New()
	_, statErr := os.Stat(file.Path(wanted.Chart))
	if statErr == nil || strings.HasPrefix(wanted.Chart, ".") || filepath.IsAbs(wanted.Chart) {
		wanted.Chart = file.Path(wanted.Chart)
		inputs = append(inputs, wanted.Chart)
	} else {
		_, _ = fmt.Fprintln(hash, wanted.Chart, wanted.Version)
	}
	var problems plan.Problems
	for _, root := range inputs {
		if err := hashTree(hash, root); err != nil {
			problems.Add(plan.Failf(reason.InvalidFile, "the chart %s: %w", wanted.Name, err).
				Thenf("check the path, which is relative to the cluster file"))
		}
	}
	return Chart{wanted, fmt.Sprintf("%.16x", hash.Sum(nil))}, problems.Err()
}

// hashTree writes the name and the hash of a file, or of each file below a directory.
func hashTree(hash io.Writer, root string) error {
	root, err := filepath.EvalSymlinks(root)
	if err != nil {
		return err
	}
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		_, _ = fmt.Fprintf(hash, "%s %x\n", filepath.ToSlash(strings.TrimPrefix(path, root)), sha256.Sum256(content))
		return err
	})
}

// LatestRevision returns nil for a chart that is not installed.
func (c Chart) LatestRevision(ctx context.Context, client *kube.Client) (*Revision, error) {
	selector := labels.Set{"owner": "helm", "name": c.wanted.Name}.String()
	revisions, err := client.Secrets().Metadata().List(ctx, c.wanted.Namespace, selector)
	if err != nil || len(revisions) == 0 {
		return nil, err
	}
	number := func(revision *Revision) int {
		n, _ := strconv.Atoi(revision.Labels["version"]) // helm has written it.
		return n
	}
	return slices.MaxFunc(revisions, func(a, b *Revision) int { return cmp.Compare(number(a), number(b)) }), nil
}

// Step describes what Install would do after that revision, which may be nil, and whether it is needed.
func (c Chart) Step(latest *Revision) (step plan.Step, needed bool) {
	step = plan.Step{
		Target: plan.Target{Kind: "Chart", Namespace: c.wanted.Namespace, Name: c.wanted.Name},
		Action: plan.Install,
		Detail: c.wanted.Chart,
	}
	switch {
	case latest == nil:
	case latest.Labels[inputLabel] == c.input && latest.Labels["status"] == "deployed":
		return step, false
	case interrupted(latest):
		step.Detail += "; first drop the revision that a killed run has left pending"
	default:
		step.Action = plan.Upgrade
	}
	return step, true
}

// interrupted reports whether a revision is one of ours that helm would wait on for ever.
func interrupted(revision *Revision) bool {
	return revision != nil && revision.Labels[inputLabel] != "" && strings.HasPrefix(revision.Labels["status"], "pending")
}

// Install installs or upgrades the chart, and waits for it. The caller has to hold the cluster's Lease.
func (c Chart) Install(ctx context.Context, client *kube.Client) error {
	latest, err := c.LatestRevision(ctx, client)
	if interrupted(latest) {
		err = client.Secrets().Delete(ctx, latest, metav1.DeleteOptions{})
	}
	if err != nil {
		return err
	}
	flags := []string{
		"upgrade", "--install", "--create-namespace", "--reset-values", "--wait",
		"--namespace=" + c.wanted.Namespace,
		"--labels=" + inputLabel + "=" + c.input,
	}
	if c.wanted.Version != "" {
		flags = append(flags, "--version="+c.wanted.Version)
	}
	for _, path := range c.wanted.Values {
		flags = append(flags, `--values="`+strings.ReplaceAll(path, `"`, `""`)+`"`) // helm reads this flag as CSV.
	}
	return helm(ctx, client.Config, flags, c.wanted.Name, c.wanted.Chart)
}
