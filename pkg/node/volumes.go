package node

import (
	"context"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
)

// Volume is a PersistentVolume.
type Volume struct{ *corev1.PersistentVolume }

// ReadVolumes lists the cluster's PersistentVolumes.
func ReadVolumes(ctx context.Context, client *kube.Client) (volumes []Volume, err error) {
	api := kube.As[corev1.PersistentVolume](client.Objects(corev1.SchemeGroupVersion.WithKind("PersistentVolume")))
	err = api.Each(ctx, "", "", func(volume *corev1.PersistentVolume, _ []byte) { volumes = append(volumes, Volume{volume}) })
	return volumes, err
}

// String names its claim, or else the volume itself.
func (v Volume) String() string {
	if claim := v.Spec.ClaimRef; claim != nil {
		return "the claim " + claim.Namespace + "/" + claim.Name
	}
	return "the PersistentVolume " + v.Name
}

// HetznerID returns the ID of the Hetzner volume behind it, and whether there is one.
func (v Volume) HetznerID() (int64, bool) {
	if v.Spec.CSI == nil || v.Spec.CSI.Driver != "csi.hetzner.cloud" {
		return 0, false
	}
	id, err := strconv.ParseInt(v.Spec.CSI.VolumeHandle, 10, 64)
	return id, err == nil
}

// IsTiedTo reports whether the volume is limited to some Nodes, and this is one of them.
func (v Volume) IsTiedTo(node *corev1.Node) bool {
	if v.Spec.NodeAffinity == nil || v.Spec.NodeAffinity.Required == nil {
		return false
	}
	matches, _ := nodeaffinity.NewLazyErrorNodeSelector(v.Spec.NodeAffinity.Required).Match(node) // The API server has checked it.
	return matches
}

// MayBeOnDiskOf reports whether the volume's data may be on that Node's own disk.
// A hostPath volume that names no Node is wherever its pod has run.
func (v Volume) MayBeOnDiskOf(node *corev1.Node, all List) bool {
	if _, inCloud := v.HetznerID(); inCloud || v.Spec.ClaimRef == nil {
		return false
	}
	if v.Spec.HostPath != nil && v.Spec.NodeAffinity == nil {
		return true
	}
	alsoElsewhere := slices.ContainsFunc(all, func(other *corev1.Node) bool { return other.Name != node.Name && v.IsTiedTo(other) })
	return v.IsTiedTo(node) && (v.Spec.Local != nil || v.Spec.HostPath != nil || !alsoElsewhere)
}

// AwaitDetached gives the volumes of a drained Node time to be unmounted cleanly.
// It gives up after a while, since a DaemonSet's pod may hold one for good.
func AwaitDetached(ctx context.Context, client *kube.Client, name string) error {
	bounded, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	_ = Await(bounded, client, name, func(node *corev1.Node) string {
		if node != nil && len(node.Status.VolumesAttached) > 0 {
			return "its volumes are still attached"
		}
		return ""
	})
	return ctx.Err()
}
