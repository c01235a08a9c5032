// Package addons installs, upgrades and removes add-ons.
//
// An add-on renders its objects from settings and from facts about the cluster. All else, from
// adoption to pruning, is the same for each.
package addons

import (
	"context"
	"slices"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// The add-ons' names.
const (
	ccmName        = "hcloud-ccm"
	csiName        = "hcloud-csi"
	autoscalerName = "cluster-autoscaler"
	upgraderName   = "system-upgrade-controller"
	flannelName    = "flannel"
	calicoName     = "calico"
)

// addon is what is particular to one add-on. check is optional.
type addon struct {
	name string
	// first is set for those without which no other pod runs.
	first bool
	// images tell its workloads, whatever they are called.
	images []string
	// main is the container that gets the user's flags and variables, after render.
	main containerRef
	// tokenUser is the Deployment that reads the shared Secret.
	tokenUser string
	// legacy are objects that older releases had, and that an adoption deletes.
	legacy []ref

	render func(context.Context, *job) (bundle.Objects, error)
	// check runs before any write. With a tokenUser it also runs before there is a cluster.
	check func(context.Context, *job) error
	// stranded says what an uninstall would leave with nobody to look after it.
	stranded func(context.Context, *job) ([]string, error)
}

// containerRef names one container of a workload.
type containerRef struct{ kind, workload, name string }

// catalog is in the order of installation.
func catalog() []addon { return []addon{ccm(), flannel(), calico(), csi(), autoscaler(), upgrader()} }

// Names returns the add-ons' names.
func Names() []string {
	var names []string
	for _, a := range catalog() {
		names = append(names, a.name)
	}
	return names
}

// NamesIn returns the add-ons that a file asks for.
func NamesIn(file *clusterfile.Cluster) []string {
	inFile := settingsIn(file)
	return slices.DeleteFunc(Names(), func(name string) bool { return inFile[name] == nil })
}

// IsEssential reports whether no other pod runs without that add-on.
func IsEssential(name string) bool {
	return slices.ContainsFunc(catalog(), func(a addon) bool { return a.name == name && a.first })
}

func canonical(name string) (string, error) {
	if lower := strings.ToLower(name); slices.Contains(Names(), lower) {
		return lower, nil
	}
	return "", plan.Failf(reason.Usage, "there is no add-on %q; the nearest is %s", name, manifest.Nearest(name, Names())).Thenf("see `kubectl machines addons list`")
}
