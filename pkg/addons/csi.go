package addons

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
)

const (
	csiController = "hcloud-csi-controller"
	storageClass  = "hcloud-volumes"
	defaultClass  = "storageclass.kubernetes.io/is-default-class"
	// betaDefaultClass is the older annotation, which Kubernetes still follows.
	betaDefaultClass = "storageclass.beta.kubernetes.io/is-default-class"
)

func csi() addon {
	const rbac = "rbac.authorization.k8s.io/v1"
	return addon{
		name: csiName, images: []string{"hcloud-csi-driver"}, tokenUser: csiController,
		main:   containerRef{"Deployment", csiController, "hcloud-csi-driver"},
		legacy: []ref{{rbac, "ClusterRoleBinding", "", "hcloud-csi"}, {rbac, "ClusterRole", "", "hcloud-csi"}, {"v1", "ServiceAccount", "kube-system", "hcloud-csi"}},
		render: renderCSI, stranded: strandedByCSI,
	}
}

func renderCSI(ctx context.Context, j *job) (bundle.Objects, error) {
	settings := j.settings.CSI
	objects, err := j.manifests(ctx, settings.Release, 0)
	if err != nil {
		return nil, err
	}
	var classes []*storagev1.StorageClass
	if j.client != nil {
		if classes, err = kube.As[storagev1.StorageClass](j.client.Objects(storagev1.SchemeGroupVersion.WithKind("StorageClass"))).List(ctx, "", ""); err != nil {
			return nil, err
		}
	}
	isDefault := j.isDefaultClass(classes)
	return objects, j.unexpected(cmp.Or(
		bundle.Edit(objects, "StorageClass", storageClass, func(class *storagev1.StorageClass) error {
			metav1.SetMetaDataAnnotation(&class.ObjectMeta, defaultClass, strconv.FormatBool(isDefault))
			if !isDefault && slices.ContainsFunc(classes, hasBetaAnnotation) {
				class.Annotations[betaDefaultClass] = "false"
			}
			j.keepChoices(class, classes)
			return nil
		}),
		editPod(objects, "Deployment", csiController, "hcloud-csi-driver", func(pod *corev1.PodSpec, _ *corev1.Container) {
			if ptr.Deref(settings.OnControlPlane, false) {
				onControlPlane(pod)
			}
		}),
	))
}

// isDefaultClass never moves the default unasked, since new volumes would then land elsewhere.
func (j *job) isDefaultClass(classes []*storagev1.StorageClass) bool {
	wish, other := j.settings.CSI.DefaultStorageClass, ""
	for _, class := range classes {
		switch isDefault := marksDefault(class.Annotations); {
		case class.GetName() == storageClass:
			wish = cmp.Or(wish, &isDefault)
		case isDefault:
			other = class.GetName()
		}
	}
	if deleted, found := j.predecessor(ref{"storage.k8s.io/v1", "StorageClass", "", storageClass}); found {
		wish = cmp.Or(wish, new(marksDefault(deleted.Annotations)))
	}
	if other != "" && ptr.Deref(wish, false) {
		j.warn("StorageClass %s is a default too, and the newer of the two wins", other)
	}
	return ptr.Deref(wish, other == "")
}

// hasBetaAnnotation is true of our class if it has the older annotation.
func hasBetaAnnotation(class *storagev1.StorageClass) bool {
	return class.Name == storageClass && metav1.HasAnnotation(class.ObjectMeta, betaDefaultClass)
}

func marksDefault(annotations map[string]string) bool {
	return annotations[defaultClass] == "true" || annotations[betaDefaultClass] == "true"
}

// classChoices decide whether new volumes are encrypted, and outlive their claims.
type classChoices struct {
	Retain     bool              `json:"retain,omitempty"`
	Parameters map[string]string `json:"parameters,omitempty"`
}

// keepChoices never takes a protection away that the user has given the class.
func (j *job) keepChoices(wanted *storagev1.StorageClass, classes []*storagev1.StorageClass) {
	for _, live := range classes {
		if live.Name == storageClass {
			j.record.Class = &classChoices{Retain: ptr.Deref(live.ReclaimPolicy, "") == corev1.PersistentVolumeReclaimRetain, Parameters: live.Parameters}
		}
	}
	switch kept := j.record.Class; {
	case kept == nil || !kept.Retain && len(kept.Parameters) == 0:
		j.record.Class = nil
	case kept.Retain:
		wanted.Parameters, wanted.ReclaimPolicy = kept.Parameters, new(corev1.PersistentVolumeReclaimRetain)
	default:
		wanted.Parameters = kept.Parameters
	}
}

func strandedByCSI(ctx context.Context, j *job) ([]string, error) {
	var names []string
	api := kube.As[corev1.PersistentVolume](j.client.Objects(corev1.SchemeGroupVersion.WithKind("PersistentVolume")))
	err := api.Each(ctx, "", "", func(volume *corev1.PersistentVolume, _ []byte) {
		if volume.Spec.CSI != nil && volume.Spec.CSI.Driver == "csi.hetzner.cloud" {
			names = append(names, volume.Name)
		}
	})
	return strands(names, "these volumes, which keep their data and can no longer be attached"), err
}
