// Package fleet reads machine-controller's deployments and Machines, and works out what is wrong with them.
// It serves the commands list and status, and changes nothing.
package fleet

import (
	"context"
	"iter"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// State is how a Machine is doing.
type State string

// The states. Scripts read these words in JSON.
const (
	Ready        State = "Ready"
	NotReady     State = "NotReady"
	Provisioning State = "Provisioning"
	Failing      State = "Failing"
	Deleting     State = "Deleting"
	// Unknown is a Machine whose state depends on Nodes or Events that could not be read.
	Unknown State = "Unknown"
)

// Item is a deployment with its Machines, a set that has no deployment, or a Machine. Scripts read it as JSON.
type Item struct {
	Target  plan.Target `json:"target"`
	Created time.Time   `json:"created"`

	// Provider, Type, Location and Version are those of a Machine, or of a template's future Machines.
	Provider string `json:"provider"`
	Type     string `json:"type"`
	Location string `json:"location"`
	Version  string `json:"version"`

	// Replicas is nil for a Machine.
	Replicas *Replicas `json:"replicas,omitempty"`
	Paused   bool      `json:"paused,omitempty"`
	Machines []*Item   `json:"machines,omitempty"`

	// These are set only for a Machine.
	State     State    `json:"state,omitempty"`
	Node      string   `json:"node,omitempty"`
	Set       string   `json:"set,omitempty"`
	Addresses []string `json:"addresses,omitempty"`

	// Problems are wrong now. Warnings are about Machines that are yet to be made.
	Problems plan.Faults `json:"problems"`
	Warnings plan.Faults `json:"warnings"`
}

// Replicas counts the Machines of a deployment or set, without those that are being deleted.
type Replicas struct {
	Wanted  int `json:"wanted"`
	Current int `json:"current"`
	Ready   int `json:"ready"`
}

// Fleet is what was read.
type Fleet struct {
	// Served is set if the cluster has machine-controller's API, old or new.
	Served bool
	// Items are sorted by namespace and name. A Machine is listed under its owner, if it has one.
	Items []*Item
	// Pending counts the objects that a migration would change.
	Pending int
	// Unread has the failed reads of Nodes, Events and Hetzner. Each may hide problems.
	Unread plan.Problems
	// Unchecked says why server types were not looked up, where no read failed.
	Unchecked string
}

// All yields each item, followed by its Machines.
func (f *Fleet) All() iter.Seq[*Item] {
	return func(yield func(*Item) bool) {
		for _, item := range f.Items {
			if !yield(item) {
				return
			}
			for _, member := range item.Machines {
				if !yield(member) {
					return
				}
			}
		}
	}
}

// Options say what to read.
type Options struct {
	// Namespace is empty for all.
	Namespace string
	// Selector keeps the deployments that match with all their Machines, and the Machines that match. It may be nil.
	Selector labels.Selector
	// Nodes returns the cluster's Nodes, which a caller may already be reading. It is called at most once.
	Nodes func() (Nodes, error)
	Cloud *hetzner.Cloud
	Now   time.Time
}

// Read lists each kind once. It fails only if machine-controller's own objects cannot be read.
func Read(ctx context.Context, client *kube.Client, options Options) (*Fleet, error) {
	fleet := &Fleet{}
	objects, err := fleet.readObjects(ctx, client, options.Namespace)
	if err != nil || len(objects) == 0 {
		return fleet, err
	}
	roots := selected(arrange(objects), options.Selector)

	judge := judge{now: options.Now}
	judge.events, err = readEvents(ctx, client, options.Namespace)
	fleet.Unread.Add(err)
	judge.nodes, err = options.Nodes()
	fleet.Unread.Add(err)

	shop := newShop(client, options.Cloud)
	for _, root := range roots {
		judge.family(ctx, root, shop)
		fleet.Items = append(fleet.Items, root.item(options.Selector))
	}
	fleet.Unread.Add(shop.failures.Err())
	fleet.Unchecked = shop.unchecked
	return fleet, nil
}
