package settings

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
)

// PodWith returns an API server with those flags.
func PodWith(flags ...string) corev1.Pod {
	container := corev1.Container{Image: "registry.k8s.io/kube-apiserver:v1.34.3", Command: append([]string{"kube-apiserver"}, flags...)}
	return corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{container}}}
}

func TestAnySettingsCanBeTakenBackAndWhatWasSetByHandStays(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		const kubeadms, byHand = "--a=default", "--hand=kept"
		flags := rapid.MapOf(rapid.SampledFrom([]string{"a", "ab", "b"}), rapid.SampledFrom([]string{"", "1", "x=y", "default"}))
		pod, history := PodWith(kubeadms, byHand), kubeadm.History{}
		change := func(wanted kubeadm.Settings) []Difference {
			history = history.With(wanted)
			edit := manifestEdit{component: kubeadm.APIServer, wanted: wanted, history: history, pod: pod, plain: PodWith(kubeadms).Spec.Containers[0]}
			changed := edit.apply()
			pod = edit.pod
			return changed
		}
		for _, drawn := range rapid.SliceOfN(flags, 1, 4).Draw(r, "versions") {
			wanted := kubeadm.Settings{
				Args:            map[kubeadm.Component]clusterfile.Args{kubeadm.APIServer: drawn},
				Digests:         flags.Draw(r, "files"),
				ImageRepository: rapid.SampledFrom([]string{"", "mirror:5000/k8s"}).Draw(r, "repository"),
			}
			change(wanted)
			if again := change(wanted); len(again) > 0 {
				r.Fatalf("a second apply changes %v", again)
			}
		}
		change(kubeadm.Settings{})
		if got, want := fmt.Sprint(pod.Spec), fmt.Sprint(PodWith(kubeadms, byHand).Spec); got != want {
			r.Fatalf("the pod is\n%s\nand was\n%s", got, want)
		}
	})
}
