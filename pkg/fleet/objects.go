package fleet

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/migrate"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// object is what is kept of a deployment, set or Machine. Its Item is filled in as it is judged.
type object struct {
	Item
	uid, owner types.UID
	labels     labels.Set
	// deleted is zero unless the object is being deleted.
	deleted time.Time
	spec    serverSpec
	// held is set for a Machine that machine-controller has been told to ignore.
	held bool
	// errorMessage is that of a Machine's status.
	errorMessage string
	// fingerprint is that of a template.
	fingerprint string

	// sets are a deployment's. machines are a set's, or those of all sets of a deployment.
	sets, machines []*object
}

func (o *object) isMachine() bool { return o.Target.Kind == machine.KindMachine }

// readObjects reads owners before what they own, so that a Machine that is made meanwhile is not missed.
func (f *Fleet) readObjects(ctx context.Context, client *kube.Client, namespace string) ([]*object, error) {
	var objects []*object
	read := func(api kube.API[kube.Object], namespace string) error {
		served, err := api.Served(ctx)
		if !served || err != nil {
			return err
		}
		f.Served = true
		err = api.Each(ctx, namespace, "", func(live *kube.Object, _ []byte) {
			objects = append(objects, newObject(api.Target(live.GetNamespace(), live.GetName()), live))
			if migrate.Pending(live) {
				f.Pending++
			}
		})
		if apierrors.IsNotFound(err) { // The CRD has just been deleted.
			return nil
		}
		return err
	}
	for _, kind := range []string{machine.KindDeployment, machine.KindSet, machine.KindMachine} {
		if err := read(client.Objects(machine.Kind(kind)), namespace); err != nil {
			return nil, err
		}
	}
	// Legacy Machines have no namespace. They are listed with the one that a migration moves them to.
	if namespace != "" && namespace != machine.LegacyNamespace {
		return objects, nil
	}
	err := read(client.Objects(machine.LegacyKind()), "")
	return objects, err
}

func newObject(target plan.Target, live *kube.Object) *object {
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(live.Object, path...)
		return value
	}
	provider := machine.ProviderOf(live.Object)
	o := &object{uid: live.GetUID(), labels: live.GetLabels(), spec: newServerSpec(provider)}
	o.Item = Item{
		Target: target, Created: live.GetCreationTimestamp().UTC(), Provider: provider.Name,
		Problems: plan.Faults{}, Warnings: plan.Faults{},
	}
	if owner := metav1.GetControllerOf(live); owner != nil {
		o.owner = owner.UID
	}
	if deleted := live.GetDeletionTimestamp(); deleted != nil {
		o.deleted = deleted.Time
	}
	o.Problems.Add(target, migrate.HalfDone(live))

	if o.isMachine() {
		o.Version = withV(cmp.Or(text("status", "versions", "kubelet"), text("spec", "versions", "kubelet")))
		o.Node = text("status", "nodeRef", "name")
		o.Addresses = addresses(live)
		o.errorMessage = text("status", "errorMessage")
		o.held = text("metadata", "annotations", machine.HoldAnnotation) != ""
		return o
	}
	o.Version = withV(text("spec", "template", "spec", "versions", "kubelet"))
	o.Paused, _, _ = unstructured.NestedBool(live.Object, "spec", "paused")
	o.fingerprint = machine.Fingerprint(live.Object)
	o.Replicas = &Replicas{Wanted: 1}
	if wanted, found, _ := unstructured.NestedInt64(live.Object, "spec", "replicas"); found {
		o.Replicas.Wanted = int(wanted)
	}
	return o
}

// withV writes a version as Nodes do.
func withV(version string) string {
	if version == "" {
		return ""
	}
	return "v" + strings.TrimPrefix(version, "v")
}

func addresses(live *kube.Object) []string {
	var all []string
	entries, _, _ := unstructured.NestedSlice(live.Object, "status", "addresses")
	for _, entry := range entries {
		fields, _ := entry.(map[string]any)
		if address, _ := fields["address"].(string); address != "" {
			all = append(all, address)
		}
	}
	return all
}

// arrange puts each object under its controller, and returns those that have none among the objects.
func arrange(objects []*object) []*object {
	slices.SortFunc(objects, func(a, b *object) int {
		return cmp.Or(
			cmp.Compare(a.Target.Namespace, b.Target.Namespace),
			cmp.Compare(a.Target.Name, b.Target.Name),
			cmp.Compare(a.Target.Kind, b.Target.Kind))
	})
	deployments, sets := byUID(objects, machine.KindDeployment), byUID(objects, machine.KindSet)
	var roots []*object
	for _, o := range objects {
		deployment, set := deployments[o.owner], sets[o.owner]
		switch {
		case o.Target.Kind == machine.KindSet && deployment != nil:
			deployment.sets = append(deployment.sets, o)
		case o.isMachine() && set != nil:
			o.Set = set.Target.Name
			set.machines = append(set.machines, o)
			if deployment := deployments[set.owner]; deployment != nil {
				deployment.machines = append(deployment.machines, o)
			}
		default:
			roots = append(roots, o)
		}
	}
	return roots
}

func byUID(objects []*object, kind string) map[types.UID]*object {
	found := map[types.UID]*object{}
	for _, o := range objects {
		if o.Target.Kind == kind {
			found[o.uid] = o
		}
	}
	return found
}

func (o *object) matches(selector labels.Selector) bool {
	return selector == nil || selector.Matches(o.labels)
}

// selected keeps the objects that match, or that have a Machine that does.
func selected(roots []*object, selector labels.Selector) []*object {
	return slices.DeleteFunc(roots, func(root *object) bool {
		return !root.matches(selector) && !slices.ContainsFunc(root.machines, func(m *object) bool { return m.matches(selector) })
	})
}

// item returns the object with the Machines that the selector keeps.
func (o *object) item(selector labels.Selector) *Item {
	item := o.Item
	for _, m := range o.machines {
		if o.matches(selector) || m.matches(selector) {
			item.Machines = append(item.Machines, &m.Item)
		}
	}
	return &item
}
