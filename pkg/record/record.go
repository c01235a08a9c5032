// Package record is the ConfigMap in which a cluster remembers its name and the way to its hosts.
package record

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// Name is the ConfigMap in kube-system that holds the Record.
const Name = "kubectl-machines-cluster"

const (
	key    = "cluster.json"
	format = 1
)

// Record is what the cluster remembers, so that node commands need no file. It holds no secrets.
type Record struct {
	Format        int                  `json:"format"`
	Name          string               `json:"name,omitempty"`
	Packages      clusterfile.Packages `json:"packages,omitzero"`
	ExternalCloud bool                 `json:"externalCloud,omitempty"`
	Balancer      *remote.Target       `json:"balancer,omitempty"`
	// Hosts has the way to each Node.
	Hosts map[string]remote.Target `json:"hosts,omitempty"`
	// Servers has the ID of each Node's server, if we have created that.
	Servers map[string]int64 `json:"servers,omitempty"`
	// Restored is the ID of the last restore, and Isolated is set if that was a drill.
	Restored string `json:"restored,omitempty"`
	Isolated bool   `json:"isolated,omitempty"`
	// Settings tells those that we have set on control planes, and Nodes has what each new Node gets.
	Settings kubeadm.History      `json:"settings,omitempty"`
	Nodes    kubeadm.NodeSettings `json:"nodes,omitzero"`
	// FormerEndpoints are those that the cluster has moved away from.
	FormerEndpoints []string `json:"formerEndpoints,omitempty"`
	// Rebooting has the boot ID of each Node that a rolling reboot has yet to finish with.
	Rebooting map[string]string `json:"rebooting,omitempty"`
	// Removed has the latest removals, which tells a repeated one from a mistyped name.
	Removed []string `json:"removed,omitempty"`
}

// NoteRemoval remembers a name for a while.
func (r *Record) NoteRemoval(name string) {
	const most = 100
	if !slices.Contains(r.Removed, name) {
		r.Removed = append(r.Removed[max(0, len(r.Removed)-most+1):], name)
	}
}

// NoteMove remembers an endpoint that the cluster leaves, so that a kubeconfig with it is known to be stale.
func (r *Record) NoteMove(from string) {
	if !slices.Contains(r.FormerEndpoints, from) {
		r.FormerEndpoints = append(r.FormerEndpoints, from)
	}
}

func (r Record) encode() string {
	r.Format = format
	text, _ := json.Marshal(r) // Plain structs always marshal.
	return string(text)
}

func decode(stored *corev1.ConfigMap) (record Record, err error) {
	record.Hosts = map[string]remote.Target{}
	record.Servers = map[string]int64{}
	record.Rebooting = map[string]string{}
	if stored == nil {
		return record, nil
	}
	if err := json.Unmarshal([]byte(stored.Data[key]), &record); err != nil || record.Format != format {
		return record, plan.Failf(reason.UnknownFormat, "ConfigMap kube-system/%s is broken, or from a later release", Name).
			Thenf("update the plugin; or delete the ConfigMap, and `cluster apply` writes it again")
	}
	return record, nil
}

// ReadCluster returns what kubeadm knows of a cluster, completed by its record, and that record.
func ReadCluster(ctx context.Context, client *kube.Client) (kubeadm.Cluster, Record, error) {
	cluster, err := kubeadm.ReadClusterInfo(ctx, client)
	if err != nil {
		return kubeadm.Cluster{}, Record{}, err
	}
	stored, err := client.ConfigMaps().Find(ctx, metav1.NamespaceSystem, Name)
	if err != nil {
		return kubeadm.Cluster{}, Record{}, err
	}
	record, err := decode(stored)
	cluster.Name = cmp.Or(record.Name, cluster.Name)
	cluster.Packages = record.Packages
	cluster.Restored = record.Restored
	cluster.Settings = record.Settings.SettingsIn(cluster.Config)
	cluster.Nodes = record.Nodes
	return cluster, record, err
}

// ChangedBy reports whether the edit would make a difference.
func (r Record) ChangedBy(edit func(*Record)) bool {
	edited, _ := decode(&corev1.ConfigMap{Data: map[string]string{key: r.encode()}})
	edit(&edited)
	return edited.encode() != r.encode()
}

// Edit changes the record as it is now, and makes it if need be.
func Edit(ctx context.Context, client *kube.Client, edit func(*Record)) error {
	api := client.ConfigMaps()
	stored, err := api.Find(ctx, metav1.NamespaceSystem, Name)
	if stored == nil && err == nil {
		stored, err = api.Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: Name}, Data: map[string]string{key: Record{}.encode()},
		})
	}
	if apierrors.IsAlreadyExists(err) {
		stored, err = api.Get(ctx, metav1.NamespaceSystem, Name)
	}
	if err != nil {
		return err
	}
	_, err = api.Edit(ctx, stored, func(stored *corev1.ConfigMap) (*kube.Patch, error) {
		record, err := decode(stored)
		if err != nil || !record.ChangedBy(edit) {
			return nil, err
		}
		edit(&record)
		return kube.NewPatch(stored).Pin().Set(record.encode(), "data", key), nil
	})
	return err
}
