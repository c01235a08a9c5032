package restore

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/record"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// Machine is a host of the file, as its Node has to know it.
type Machine struct {
	ID string
	// Rejoins is set for a control plane that kubeadm has to join again.
	Rejoins bool
}

// Fitting is how restored data has to change to suit the hosts of today. It is applied while no controller or kubelet sees the API.
type Fitting struct {
	Cluster  kubeadm.Cluster
	Isolated bool
	// Machines are those that still have what their Node says, by its name. NewNames are the Nodes that new hosts will be.
	Machines map[string]Machine
	NewNames []string
	// First is the one control plane that serves by now.
	First endpoint.Backend
}

// Apply changes the data. It can be run again.
func (f Fitting) Apply(ctx context.Context, client *kube.Client) error {
	plan.Doing(ctx, "read every Secret")
	if err := f.readSecrets(ctx, client); err != nil {
		return err
	}
	plan.Doing(ctx, "fit the data to the hosts")
	old, _, err := record.ReadCluster(ctx, client)
	if err != nil {
		return err
	}
	nodes, err := node.ReadAll(ctx, client)
	if err != nil {
		return err
	}
	kept := slices.DeleteFunc(slices.Clone(nodes), func(n *corev1.Node) bool { return !f.keeps(n, old.Endpoint) })
	// The endpoint is stored last, since it tells a rerun which Nodes to keep.
	steps := []func() error{
		func() error { return f.deletePods(ctx, client, kept) },
		func() error { return f.fitNodes(ctx, client, nodes, kept) },
		func() error { return deleteLeases(ctx, client) },
		func() error { return f.isolate(ctx, client) },
		func() error {
			return record.Edit(ctx, client, func(r *record.Record) { f.fitRecord(r, kept, old.Endpoint) })
		},
		func() error { return f.fitLocalList(ctx, client) },
		func() error { return moveKubeProxy(ctx, client, old.Version, f.Cluster.Version) },
		func() error { return kubeadm.StoreIdentity(ctx, client, f.identity(old)) },
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// readSecrets proves that the keys fit the data, and deletes the tokens of joins that were under way.
func (f Fitting) readSecrets(ctx context.Context, client *kube.Client) error {
	secrets, err := client.Secrets().Metadata().List(ctx, "", "")
	if err != nil {
		return err
	}
	others := func(secret *metav1.PartialObjectMetadata) bool {
		return secret.Namespace != metav1.NamespaceSystem || secret.Labels[kubeadm.JoinLabel] == ""
	}
	return deleteAll(ctx, client.Secrets(), slices.DeleteFunc(secrets, others))
}

// keeps reports whether a Node's machine can come back as it is.
// A worker that the file does not list, such as the autoscaler's, can if it still finds the cluster where it was.
func (f Fitting) keeps(n *corev1.Node, oldEndpoint string) bool {
	if machine, listed := f.Machines[n.Name]; listed {
		return machine.ID == n.Status.NodeInfo.MachineID
	}
	return !f.Isolated && oldEndpoint == f.Cluster.Endpoint && !node.IsControlPlane(n) && !slices.Contains(f.NewNames, n.Name)
}

// fitNodes deletes those that are not kept. kubeadm joins no host whose Node is ready, so that of a stopped control plane is told the truth.
func (f Fitting) fitNodes(ctx context.Context, client *kube.Client, all, kept node.List) error {
	gone := slices.DeleteFunc(slices.Clone(all), func(n *corev1.Node) bool { return kept.Named(n.Name) != nil })
	if err := deleteAll(ctx, client.Nodes(), gone); err != nil {
		return err
	}
	for _, n := range kept {
		ready := slices.IndexFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
		if ready < 0 || !f.Machines[n.Name].Rejoins {
			continue
		}
		conditions := slices.Clone(n.Status.Conditions)
		conditions[ready].Status = corev1.ConditionUnknown
		conditions[ready].Reason = "Restoring"
		conditions[ready].Message = "its kubelet is stopped until it has joined the restored cluster"
		if _, err := client.Nodes().Status().Patch(ctx, kube.NewPatch(n).Set(conditions, "status", "conditions")); err != nil {
			return err
		}
	}
	return nil
}

// deleteLeases spares new leaders the wait for the old ones. A Node that has a Lease afterwards has reported since the restore.
func deleteLeases(ctx context.Context, client *kube.Client) error {
	for _, namespace := range []string{metav1.NamespaceSystem, corev1.NamespaceNodeLease} {
		leases, err := client.Leases().List(ctx, namespace, "!apiserver.kubernetes.io/identity")
		if err != nil {
			return err
		}
		if err := deleteAll(ctx, client.Leases(), leases); err != nil {
			return err
		}
	}
	return nil
}

func (f Fitting) fitRecord(stored *record.Record, kept node.List, oldEndpoint string) {
	stored.Name = f.Cluster.Name
	stored.Packages = f.Cluster.Packages
	stored.Restored = f.Cluster.Restored
	stored.Isolated = f.Isolated
	maps.DeleteFunc(stored.Hosts, func(name string, _ remote.Target) bool { return kept.Named(name) == nil })
	maps.DeleteFunc(stored.Servers, func(name string, _ int64) bool { return kept.Named(name) == nil })
	if f.Isolated {
		stored.ExternalCloud = false
		stored.Balancer = nil
	} else if oldEndpoint != f.Cluster.Endpoint {
		stored.NoteMove(oldEndpoint)
	}
}

// fitLocalList keeps the Nodes' own HAProxies from control planes that are left behind, or are the real cluster's.
func (f Fitting) fitLocalList(ctx context.Context, client *kube.Client) error {
	if !f.Cluster.IsNodeLocal() {
		return nil
	}
	return endpoint.EditList(ctx, client, func(endpoint.Backends) endpoint.Backends { return endpoint.Backends{f.First} })
}

// identity keeps the names that clients have used. A drill must not pass for the real cluster.
func (f Fitting) identity(old kubeadm.Cluster) kubeadm.Cluster {
	wanted := f.Cluster
	if !f.Isolated {
		wanted.CertSANs = slices.Compact(slices.Sorted(slices.Values(slices.Concat(old.CertSANs, wanted.CertSANs))))
	}
	return wanted
}

// moveKubeProxy gives it the control plane's version, as an upgrade does.
func moveKubeProxy(ctx context.Context, client *kube.Client, from, to string) error {
	proxy, err := daemonSets(client).Find(ctx, metav1.NamespaceSystem, "kube-proxy")
	if proxy == nil || from == to {
		return err
	}
	repository, isKubeadms := strings.CutSuffix(proxy.Spec.Template.Spec.Containers[0].Image, ":"+from)
	if !isKubeadms {
		return nil
	}
	_, err = daemonSets(client).Patch(ctx, kube.NewPatch(proxy).Set(repository+":"+to, "spec", "template", "spec", "containers", "0", "image"))
	return err
}

// deleteAll deletes objects at once, since no kubelet is there to confirm it.
func deleteAll[T any, O metav1.Object](ctx context.Context, api kube.API[T], objects []O) error {
	const concurrency = 16
	atOnce := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{}}
	return plan.InParallel(ctx, len(objects), concurrency, func(ctx context.Context, i int) error {
		return api.Delete(ctx, objects[i], atOnce)
	})
}
