package addons

import (
	"context"
	"slices"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Summary is the state of one add-on. Scripts read it as JSON.
type Summary struct {
	Name string `json:"name"`
	// Installed is the version that we installed, and Pinned the one for the cluster's minor.
	Installed string `json:"installed,omitempty"`
	Pinned    string `json:"pinned,omitempty"`
	// State is NotInstalled, Foreign, Ready, or the reason of the first fault.
	State string `json:"state"`
	// TokenExpires is when new servers of the autoscaler can no longer join.
	TokenExpires time.Time `json:"tokenExpires,omitzero"`

	Faults plan.Problems `json:"-"`
}

// List returns every add-on's state. It looks for others' installs only if asked, since that lists all workloads.
func List(ctx context.Context, client *kube.Client, findForeign bool) ([]Summary, error) {
	r, err := newRun(ctx, client, Request{})
	if err != nil {
		return nil, err
	}
	var summaries []Summary
	for _, a := range catalog() {
		j, summary := r.job(a, nil, nil), Summary{Name: a.name, State: "NotInstalled"}
		if pin, err := pinFor(a.name, r.kubernetes, clusterfile.Release{}); err == nil {
			summary.Pinned = pin.version
		}
		var foreign []*workload
		if j.old != nil {
			err = j.inspect(ctx, &summary)
		} else if findForeign && client != nil {
			foreign, err = r.running(ctx, a.images...)
		}
		if err != nil {
			return nil, err
		}
		if len(foreign) > 0 {
			summary.State = "Foreign"
		}
		summaries = append(summaries, summary)
	}
	return summaries, nil
}

func (j *job) inspect(ctx context.Context, summary *Summary) error {
	summary.Installed, summary.State = j.old.Version, "Ready"
	repair := "run `kubectl machines addons install " + j.name + "`"
	fault := func(code, format string, args ...any) {
		summary.Faults.Add(plan.Failf(code, format, args...).Thenf("%s", repair))
	}
	if j.old.Unfinished {
		fault(reason.Unfinished, "its last install stopped halfway")
	}
	for _, listed := range j.old.Objects {
		if listed.Kind != "Deployment" && listed.Kind != "DaemonSet" {
			continue
		}
		switch live, err := listed.find(ctx, j.client); {
		case err != nil:
			return err
		case live == nil:
			fault(reason.Missing, "%s %s/%s is missing", listed.Kind, listed.Namespace, listed.Name)
		default:
			found := bundle.Fault(ctx, j.client, live, repair)
			if found != nil && plan.ReasonOf(found) != reason.NotReady {
				return found
			}
			summary.Faults.Add(found)
		}
	}
	if slices.ContainsFunc(j.old.Objects, isToken) {
		switch token, err := j.poolToken(ctx); {
		case err != nil:
			return err
		case token == nil || time.Now().After(token.Expires):
			fault(reason.TokenExpired, "the pools' join token has expired or was deleted, so new servers cannot join")
		default:
			summary.TokenExpires = token.Expires
			if time.Until(token.Expires) < 30*24*time.Hour {
				fault(reason.TokenExpiring, "the pools' join token expires on %s", token.Expires.Format(time.DateOnly))
			}
		}
	}
	if len(summary.Faults) > 0 {
		summary.State = plan.ReasonOf(summary.Faults)
	}
	return nil
}
