package kubeadm

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// RecordName is the ConfigMap in kube-system that holds the Record.
const RecordName = "kubectl-machines-cluster"

const (
	recordKey = "cluster.json"
	// format is that of the Record and of the Mark.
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

func (r *Record) encode() string {
	stored := *r
	stored.Format = format
	text, _ := json.Marshal(stored)
	return string(text)
}

func recordIn(stored *corev1.ConfigMap) (record Record, err error) {
	record.Hosts = map[string]remote.Target{}
	if stored == nil {
		return record, nil
	}
	if err := json.Unmarshal([]byte(stored.Data[recordKey]), &record); err != nil || record.Format != format {
		return record, plan.Failf("UnknownFormat", "ConfigMap kube-system/%s is broken, or from a later release", RecordName).
			Thenf("update the plugin; or delete the ConfigMap, and `cluster apply` writes it again")
	}
	return record, nil
}

func readRecord(ctx context.Context, client *kube.Client) (Record, error) {
	stored, err := client.ConfigMaps().Find(ctx, metav1.NamespaceSystem, RecordName)
	if err != nil {
		return Record{}, err
	}
	return recordIn(stored)
}

// ChangedBy reports whether the edit would make a difference.
func (r *Record) ChangedBy(edit func(*Record)) bool {
	edited, _ := recordIn(&corev1.ConfigMap{Data: map[string]string{recordKey: r.encode()}})
	edit(&edited)
	return edited.encode() != r.encode()
}

// EditRecord changes the record as it is now, and makes it if need be.
func EditRecord(ctx context.Context, client *kube.Client, edit func(*Record)) error {
	api := client.ConfigMaps()
	stored, err := api.Find(ctx, metav1.NamespaceSystem, RecordName)
	if stored == nil && err == nil {
		stored, err = api.Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: RecordName}, Data: map[string]string{recordKey: new(Record).encode()},
		})
	}
	if apierrors.IsAlreadyExists(err) {
		stored, err = api.Get(ctx, metav1.NamespaceSystem, RecordName)
	}
	if err != nil {
		return err
	}
	_, err = api.Edit(ctx, stored, func(stored *corev1.ConfigMap) (*kube.Patch, error) {
		record, err := recordIn(stored)
		if err != nil || !record.ChangedBy(edit) {
			return nil, err
		}
		edit(&record)
		return kube.NewPatch(stored).Pin().Set(record.encode(), "data", recordKey), nil
	})
	return err
}

// Mark is our note on a host. It tells our half-made member from someone's stopped one.
type Mark struct {
	Format  int    `json:"format"`
	Cluster string `json:"cluster"`
	Stage   Stage  `json:"stage"`
	// Etcd is set if /var/lib/etcd belongs to the cluster.
	Etcd bool `json:"etcd,omitempty"`
}

// Stage is the last thing that was begun on a host.
type Stage string

// The stages.
const (
	Initializing Stage = "init"
	Joining      Stage = "join"
	Upgrading    Stage = "upgrade"
	Resetting    Stage = "reset"
	Done         Stage = "done"
)

func (m Mark) at(stage Stage) string {
	m.Format, m.Stage = format, stage
	text, _ := json.Marshal(m)
	return string(text) + "\n"
}
