package node

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// Open returns a fleet, with no hosts yet, for any kubeadm cluster.
func Open(ctx context.Context, access Access, client *kube.Client) (f *Fleet, err error) {
	f = &Fleet{Access: access, Client: client}
	if f.Cluster, err = kubeadm.Describe(ctx, client); err != nil {
		return nil, err
	}
	if err := f.Survey(ctx); err != nil {
		return nil, err
	}
	f.Cluster.ExternalCloud, err = f.UsesExternalCloud(ctx)
	return f, err
}

// Add plans to join hosts. Workers need nothing but the API.
func (f *Fleet) Add(ctx context.Context, hosts []clusterfile.Host) (*plan.Plan, error) {
	if err := f.Cluster.Supported(); err != nil {
		return nil, err
	}
	for _, wanted := range hosts {
		f.Hosts = append(f.Hosts, f.NewHost(wanted, remote.Target{Address: wanted.Address}))
	}
	f.Observe(ctx, f.Hosts...)
	// A host that has only now finished an earlier run's join is in this list.
	if err := f.Survey(ctx); err != nil {
		return nil, err
	}
	if len(f.With(clusterfile.ControlPlane)) > 0 {
		var joining []string
		for _, h := range f.Hosts {
			if h.Facts != nil && h.Mark.Stage == kubeadm.Joining {
				joining = append(joining, h.NodeName())
			}
		}
		if err := f.findPeer(ctx, joining...); err != nil {
			return nil, err
		}
		f.findBalancer(ctx)
	}
	f.Classify(f.Hosts...)
	f.FindServers()
	for _, h := range f.Hosts {
		if h.State == Joined {
			h.podTrouble = f.networkPodTrouble(ctx, h.NodeName())
		}
	}
	f.Check()
	f.CheckControlPlaneJoins()
	f.Describe()
	f.PlanRefusals()
	if err := f.PlanTokenSweep(ctx); err != nil {
		return nil, err
	}
	steps := f.PlanPreparation()
	f.Plan.Add("Record", Present(f.Record(func(*kubeadm.Record) {}))...)
	f.Plan.Add("Balance", Present(f.Balance(f.Serving()))...)
	f.PlanJoins(steps, nil)
	if f.Addressing.CNI != "" || slices.ContainsFunc(f.Nodes, func(node *corev1.Node) bool { return NotReady(node) == "" }) {
		f.Plan.Add("Wait", f.Waits(steps)...)
	} else {
		f.Plan.Warn("no Node is ready, as when there is no pod network yet, so the new ones are not waited for")
	}
	return &f.Plan, nil
}

// Serving returns the control planes that have joined.
func (f *Fleet) Serving() []*Host {
	return slices.DeleteFunc(f.With(clusterfile.ControlPlane), func(h *Host) bool { return h.State != Joined || !h.IsControlPlane() })
}

// PlanRefusals adds a result for each host that has problems, or nothing to do.
func (f *Fleet) PlanRefusals() Steps {
	steps := Steps{}
	var tasks []*plan.Task
	for _, h := range f.Hosts {
		if steps[h] = h.Refusal(plan.Join); steps[h] == nil && h.State == Joined {
			steps[h] = h.Task(plan.Join, f.Role(h), nil)
		}
		tasks = append(tasks, steps[h])
	}
	f.Plan.Add("Check", Present(tasks...)...)
	return steps
}

// Record returns the task that stores the way to each host, and whatever else the edit sets. It is nil if all that is stored.
func (f *Fleet) Record(edit func(*kubeadm.Record), needs ...*plan.Task) *plan.Task {
	routes := map[string]remote.Target{}
	for _, h := range f.Hosts {
		if len(h.Problems) == 0 && h.IsNode() {
			routes[h.NodeName()] = f.RouteFromAnywhere(h)
		}
	}
	all := func(record *kubeadm.Record) {
		edit(record)
		for name, route := range routes {
			record.Removed = slices.DeleteFunc(record.Removed, func(removed string) bool { return removed == name })
			// Another admin's login and key are no reason to write.
			if old := record.Hosts[name]; old.Address != route.Address || old.Port != route.Port {
				record.Hosts[name] = route
			}
		}
	}
	if !f.Cluster.Record.ChangedBy(all) {
		return nil
	}
	return &plan.Task{
		Step:  plan.Step{Target: plan.Target{Kind: "ConfigMap", Namespace: metav1.NamespaceSystem, Name: kubeadm.RecordName}, Action: plan.Update, Detail: "how to reach the hosts"},
		Needs: Present(needs...),
		Do:    func(ctx context.Context) error { return kubeadm.EditRecord(ctx, f.Client, all) },
	}
}

// RouteFromAnywhere gives this computer an address, since the next command may run on another.
func (f *Fleet) RouteFromAnywhere(h *Host) remote.Target {
	route := h.Route
	route.Address = cmp.Or(route.Address, kubeadm.FirstIP(f.IP(h)))
	return route
}
