// Package status is the overview of all that the plugin looks after.
package status

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind"
	"github.com/kubectl-machines/kubectl-machines/pkg/fleet"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/webhook/install"
)

// State is how a part is doing. Only Unhealthy is an error.
type State string

// The states. Scripts read these words in JSON.
const (
	Healthy   State = "Healthy"
	Unhealthy State = "Unhealthy"
	Pending   State = "Pending"
	Absent    State = "Absent"
	Unknown   State = "Unknown"
)

// Status is the whole overview.
type Status struct {
	Parts    []Part      `json:"parts"`
	Problems plan.Faults `json:"problems"`
	// Warnings are about what will fail later, such as a retired server type. They leave a part healthy.
	Warnings plan.Faults `json:"warnings"`
}

// Part is one line of it.
type Part struct {
	Name    string `json:"name"`
	State   State  `json:"state"`
	Summary string `json:"summary"`
	// Count is how many things the part has.
	Count int `json:"count"`

	faults, warnings plan.Faults
}

// judged fills in the state. What could not be read is unknown, not absent.
func (p Part) judged(err error) Part {
	switch {
	case err != nil:
		return Part{Name: p.Name, State: Unknown, Summary: err.Error()}
	case len(p.faults) > 0:
		p.State = Unhealthy
	case p.State != "":
	case p.Count == 0:
		p.State, p.Summary = Absent, "none"
	default:
		p.State = Healthy
	}
	return p
}

// Read looks at all parts side by side.
func Read(ctx context.Context, client *kube.Client, cloud *hetzner.Cloud) Status {
	var parts [6]Part
	// Two parts need the Nodes, which are listed once.
	readNodes := sync.OnceValues(func() (all fleet.Nodes, err error) {
		parts[0], all, err = nodes(ctx, client)
		return all, err
	})
	var reads sync.WaitGroup
	reads.Go(func() { _, _ = readNodes() }) // The part has the error.
	reads.Go(func() {
		parts[1], parts[2] = machines(fleet.Read(ctx, client, fleet.Options{Nodes: readNodes, Cloud: cloud, Now: time.Now()}))
	})
	reads.Go(func() { parts[3] = bindings(ctx, client) })
	reads.Go(func() { parts[4] = installedAddons(ctx, client) })
	reads.Go(func() { parts[5] = webhook(ctx, client) })
	reads.Wait()
	status := Status{Parts: parts[:], Problems: plan.Faults{}, Warnings: plan.Faults{}}
	for _, part := range parts {
		status.Problems = append(status.Problems, part.faults...)
		status.Warnings = append(status.Warnings, part.warnings...)
	}
	return status
}

func nodes(ctx context.Context, client *kube.Client) (Part, fleet.Nodes, error) {
	part, ready := Part{Name: "nodes"}, 0
	var versions []string
	all, err := fleet.ReadNodes(ctx, client, func(n *corev1.Node) {
		target := client.Nodes().Target("", n.Name)
		part.Count, versions = part.Count+1, append(versions, n.Status.NodeInfo.KubeletVersion)
		if cause := node.TakesNoPods(n); cause == "" {
			ready++
		} else {
			part.faults.Add(target, plan.Failf(reason.NotReady, "%s", cause).Thenf("see `kubectl describe node %[1]s`; if its host is gone, run `kubectl machines node remove %[1]s --unreachable`", n.Name))
		}
		part.faults.Add(target, node.CheckCordon(n))
	})
	versions = slices.DeleteFunc(versions, func(version string) bool { return version == "" })
	slices.Sort(versions)
	part.Summary = strings.TrimSuffix(fmt.Sprintf("%d of %d ready; %s", ready, part.Count, strings.Join(slices.Compact(versions), ", ")), "; ")
	return part.judged(err), all, err
}

func bindings(ctx context.Context, client *kube.Client) Part {
	summaries, err := bind.List(ctx, client, "")
	part := Part{Name: "bindings", Count: len(summaries)}
	for _, s := range summaries {
		if s.Reason != "" {
			part.faults.Add(s.Target(), plan.Failf(s.Reason, "%s", s.Message).Thenf("run `kubectl machines bind sync %s`, which fixes it or says what stands in the way", s.Name))
		}
	}
	part.Summary = fmt.Sprintf("%d of %d up to date", part.Count-len(part.faults), part.Count)
	return part.judged(err)
}

func installedAddons(ctx context.Context, client *kube.Client) Part {
	summaries, err := addons.List(ctx, client, false)
	part := Part{Name: "addons"}
	var each []string
	for _, s := range summaries {
		if s.Installed == "" {
			continue
		}
		text := s.Name + " " + s.Installed
		if !s.TokenExpires.IsZero() {
			text += " (join token until " + s.TokenExpires.Format(time.DateOnly) + ")"
		}
		each = append(each, text)
		part.faults.Add(plan.Target{Kind: "Addon", Name: s.Name}, s.Faults.Err())
	}
	part.Count, part.Summary = len(each), strings.Join(each, ", ")
	return part.judged(err)
}

func webhook(ctx context.Context, client *kube.Client) Part {
	health, err := install.Inspect(ctx, client)
	part := Part{Name: "webhook", Summary: "installed"}
	if health.Installed {
		part.Count = 1
	}
	if !health.Expires.IsZero() {
		part.Summary += "; certificate until " + health.Expires.Format(time.DateOnly)
	}
	part.faults.Add(plan.Target{Kind: "Webhook", Name: "kubectl-machines"}, health.Faults.Err())
	return part.judged(err)
}
