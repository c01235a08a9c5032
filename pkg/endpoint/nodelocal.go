package endpoint

import (
	"context"
	_ "embed" // For the shell library.
	"fmt"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

//go:embed nodelocal.sh
var nodeLocalLibrary string

// The ConfigMap in kube-system that lists the control planes, and that every kubelet may read.
const (
	listName = "kubectl-machines-api-servers"
	listKey  = "servers"
)

// NodeLocal is a HAProxy on every Node. Each fetches the list of control planes by itself, since some Nodes have no SSH.
// A control plane that stops is not paused: HAProxy takes a refused connection to the next one.
type NodeLocal struct {
	Unmanaged
	// API is called only by tasks, since a new cluster has none before.
	API func() *kube.Client
	// Listed is the stored list, with the health that one Node's HAProxy sees.
	Listed Backends
}

// Backends returns the stored list, which is unknown while the API is down.
func (n NodeLocal) Backends() (Backends, bool) { return n.Listed, len(n.Listed) > 0 }

// PlanAdd returns the task that adds the backends to the list, unless it has them all.
func (n NodeLocal) PlanAdd(backends Backends, needs ...*plan.Task) *plan.Task {
	if n.Listed.With(backends).SameAs(n.Listed) {
		return nil
	}
	target := plan.Target{Kind: "ConfigMap", Namespace: metav1.NamespaceSystem, Name: listName}
	return &plan.Task{
		Step:  plan.Step{Target: target, Action: plan.Update, Detail: "have each Node's HAProxy serve " + strings.Join(backends.Names(), ", ")},
		Needs: plan.NonNil(needs...),
		Do: func(ctx context.Context) error {
			return EditList(ctx, n.API(), func(listed Backends) Backends { return listed.With(backends) })
		},
	}
}

// Remove drops a control plane from the list.
func (n NodeLocal) Remove(ctx context.Context, name string) error {
	return EditList(ctx, n.API(), func(listed Backends) Backends {
		return slices.DeleteFunc(listed, func(backend Backend) bool { return backend.Name == name })
	})
}

// ReadList returns the control planes that the Nodes' HAProxies are told to serve.
func ReadList(ctx context.Context, client *kube.Client) (Backends, error) {
	stored, err := client.ConfigMaps().Find(ctx, metav1.NamespaceSystem, listName)
	if stored == nil {
		return nil, err
	}
	return parseList(stored), nil
}

func parseList(stored *corev1.ConfigMap) (backends Backends) {
	for line := range strings.Lines(stored.Data[listKey]) {
		name, address, _ := strings.Cut(strings.TrimSpace(line), " ")
		if ip, _, err := net.SplitHostPort(address); err == nil {
			backends = append(backends, Backend{Name: name, IP: ip})
		}
	}
	return backends
}

// EditList changes the list as it is now. It makes it if need be, and first the rule that lets kubelets read it.
func EditList(ctx context.Context, client *kube.Client, edit func(Backends) Backends) error {
	return kube.RetryTransient(ctx, func(ctx context.Context) error {
		stored, err := client.ConfigMaps().Find(ctx, metav1.NamespaceSystem, listName)
		if stored == nil && err == nil {
			stored, err = createList(ctx, client)
		}
		if err != nil {
			return err
		}
		_, err = client.ConfigMaps().Edit(ctx, stored, func(stored *corev1.ConfigMap) (*kube.Patch, error) {
			text := edit(parseList(stored)).lines()
			if text == stored.Data[listKey] {
				return nil, nil
			}
			return kube.NewPatch(stored).Pin().Set(map[string]string{listKey: text}, "data"), nil
		})
		return err
	})
}

func createList(ctx context.Context, client *kube.Client) (*corev1.ConfigMap, error) {
	meta := metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: listName}
	role := &rbacv1.Role{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "Role"},
		ObjectMeta: meta,
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, ResourceNames: []string{listName}, Verbs: []string{"get"}}},
	}
	binding := &rbacv1.RoleBinding{
		TypeMeta:   metav1.TypeMeta{APIVersion: role.APIVersion, Kind: "RoleBinding"},
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: role.Kind, Name: listName},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: "system:nodes"}},
	}
	if _, err := client.Objects(role.GroupVersionKind()).Apply(ctx, role); err != nil {
		return nil, err
	}
	if _, err := client.Objects(binding.GroupVersionKind()).Apply(ctx, binding); err != nil {
		return nil, err
	}
	return client.ConfigMaps().Create(ctx, &corev1.ConfigMap{ObjectMeta: meta})
}

// After a reload the old process checks no health, so its clients are soon moved to the new one.
const localGlobals = `global
    user nobody
    maxconn 2000
    hard-stop-after 30s

`

// InstallLocal returns the script that starts a host's own HAProxy with that list, and the timer that keeps the list fresh.
func InstallLocal(c kubeadm.Cluster, backends Backends) remote.Script {
	vars := script.Vars{
		"block_head": localGlobals + fmt.Sprintf(blockHead, c.Name, clusterfile.NodeLocalEndpoint),
		"block_tail": fmt.Sprintf(blockTail, host.LocalHAProxySocket),
		"list_url":   "https://" + clusterfile.NodeLocalEndpoint + "/api/v1/namespaces/kube-system/configmaps/" + listName,
	}
	return script.New("set up its own HAProxy", "install_local", script.Vars{
		"updater":     "#!/bin/sh\nset -eu\n" + script.New("", `update_servers "$@"`, vars, nodeLocalLibrary).Text,
		"servers":     backends.lines(),
		"may_install": script.Flag(!c.Packages.Preinstalled),
	}, host.PackagesLibrary, nodeLocalLibrary)
}

// UpdateLocal returns the script that has a host fetch the list now, as its timer would. It needs no lock of ours.
func UpdateLocal() remote.Script {
	return script.New("fetch the list of control planes", `sh $updater_file`, nil, nodeLocalLibrary)
}

// RemoveLocal returns the script that takes a host's own HAProxy away. The package stays.
func RemoveLocal() remote.Script {
	return script.New("remove its own HAProxy", "remove_local", nil, nodeLocalLibrary)
}

// BootSteps returns what a server that joins by itself has to do to reach the endpoint.
func BootSteps(ctx context.Context, client *kube.Client, c kubeadm.Cluster) ([]remote.Script, error) {
	if !c.IsNodeLocal() {
		return nil, nil
	}
	listed, err := ReadList(ctx, client)
	if err == nil && len(listed) == 0 {
		err = plan.Failf(reason.NotBalanced, "ConfigMap kube-system/%s lists no control plane", listName).Thenf("run `kubectl machines cluster apply`")
	}
	return []remote.Script{InstallLocal(c, listed)}, err
}
