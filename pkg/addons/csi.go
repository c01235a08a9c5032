package addons

import (
	"cmp"
	"context"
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
)

func csi() addon {
	const rbac = "rbac.authorization.k8s.io/v1"
	return addon{
		name: csiName, images: []string{"hcloud-csi-driver"}, tokenUser: csiController,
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
	isDefault, err := j.isDefaultClass(ctx)
	if err != nil {
		return nil, err
	}
	return objects, j.unexpected(cmp.Or(
		bundle.Edit(objects, "StorageClass", storageClass, func(class *storagev1.StorageClass) error {
			metav1.SetMetaDataAnnotation(&class.ObjectMeta, defaultClass, strconv.FormatBool(isDefault))
			return nil
		}),
		editPod(objects, "Deployment", csiController, "hcloud-csi-driver", func(pod *corev1.PodSpec, container *corev1.Container) {
			if setEnv(container, settings.Env); ptr.Deref(settings.OnControlPlane, false) {
				onControlPlane(pod)
			}
		}),
	))
}

// isDefaultClass never moves the default unasked, since new volumes would then land elsewhere.
func (j *job) isDefaultClass(ctx context.Context) (bool, error) {
	wish := j.settings.CSI.DefaultStorageClass
	if j.client == nil {
		return ptr.Deref(wish, true), nil
	}
	classes, err := j.client.Objects(storagev1.SchemeGroupVersion.WithKind("StorageClass")).List(ctx, "", "")
	other := ""
	for _, class := range classes {
		switch isDefault := class.GetAnnotations()[defaultClass] == "true"; {
		case class.GetName() == storageClass:
			wish = cmp.Or(wish, &isDefault)
		case isDefault:
			other = class.GetName()
		}
	}
	if other != "" && ptr.Deref(wish, false) {
		j.warn("StorageClass %s is a default too, and the newer of the two wins", other)
	}
	return ptr.Deref(wish, other == ""), err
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
