package kubeadm

import (
	"context"
	"path"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
)

// workload is what we need of kubeadm's DaemonSet and its Deployment.
type workload struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Template corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
}

// editWorkload patches one of kube-system, unless the cluster does without it.
func editWorkload(ctx context.Context, client *kube.Client, kind, name string, build func(*workload) *kube.Patch) error {
	api := kube.As[workload](client.Objects(appsv1.SchemeGroupVersion.WithKind(kind)))
	live, err := api.Find(ctx, metav1.NamespaceSystem, name)
	if live == nil {
		return err
	}
	_, err = api.Edit(ctx, live, func(live *workload) (*kube.Patch, error) { return build(live), nil })
	return err
}

// restartKubeProxy has its pods made anew, once for each endpoint. They read their kubeconfig only when they start.
func restartKubeProxy(ctx context.Context, client *kube.Client, endpoint string) error {
	const annotation = "kubectl-machines.dev/endpoint"
	return editWorkload(ctx, client, "DaemonSet", "kube-proxy", func(live *workload) *kube.Patch {
		annotations := live.Spec.Template.Annotations
		switch {
		case annotations[annotation] == endpoint:
			return nil
		case annotations == nil:
			return kube.NewPatch(live).Pin().Set(map[string]string{annotation: endpoint}, "spec", "template", "metadata", "annotations")
		default:
			return kube.NewPatch(live).Pin().Set(endpoint, "spec", "template", "metadata", "annotations", annotation)
		}
	})
}

// RepositoryOf returns the repository of one of kubeadm's images.
func RepositoryOf(image string) string {
	name, _, _ := strings.Cut(image, "@")
	return strings.Replace(path.Dir(name), DefaultImageRepository+"/coredns", DefaultImageRepository, 1)
}

// InRepository returns the name that kubeadm gives an image in another repository. Only in its own has CoreDNS a folder.
func InRepository(image, repository string) string {
	name := path.Base(image)
	if repository == DefaultImageRepository && strings.HasPrefix(name, "coredns:") {
		repository += "/coredns"
	}
	return repository + "/" + name
}

// MoveImages has kube-proxy and CoreDNS take their images from another repository. One that is from neither stays.
func MoveImages(ctx context.Context, client *kube.Client, from, to string) error {
	move := func(live *workload) *kube.Patch {
		image := live.Spec.Template.Spec.Containers[0].Image
		if RepositoryOf(image) != from {
			return nil
		}
		return kube.NewPatch(live).Pin().Set(InRepository(image, to), "spec", "template", "spec", "containers", "0", "image")
	}
	if err := editWorkload(ctx, client, "DaemonSet", "kube-proxy", move); err != nil {
		return err
	}
	return editWorkload(ctx, client, "Deployment", "coredns", move)
}
