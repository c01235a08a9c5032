package bundle_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
)

func deploymentOf(pod corev1.PodSpec) *kube.Object {
	deployment := &appsv1.Deployment{}
	deployment.Kind = "Deployment"
	deployment.Spec.Template.Spec = pod
	return bundle.ObjectOf(deployment)
}

func TestACommandLineSurvivesParsing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOf(rapid.StringMatching(`-{0,2}[ab1]{0,2}(=[a=-]{0,2})?`)).Draw(t, "words")
		if got := bundle.ParseFlags(words).Words(); !slices.Equal(got, words) {
			t.Fatalf("got %q", got)
		}
	})
}

func TestEachDifferenceIsNamedAndNoOther(t *testing.T) {
	keys := []string{"ka", "kb", "kc"}
	choices := rapid.MapOf(rapid.SampledFrom(keys), rapid.SampledFrom([]string{"x", "y"}))
	places := []func(pod *corev1.PodSpec, key, value string){
		func(pod *corev1.PodSpec, key, value string) { pod.NodeSelector[key] = value },
		func(pod *corev1.PodSpec, key, value string) {
			pod.Tolerations = append(pod.Tolerations, corev1.Toleration{Key: key, Value: value})
		},
		func(pod *corev1.PodSpec, key, value string) {
			pod.Containers = append(pod.Containers, corev1.Container{Name: key, Image: value})
		},
		func(pod *corev1.PodSpec, key, value string) {
			pod.Containers[0].Args = append(pod.Containers[0].Args, "--"+key, value)
		},
		func(pod *corev1.PodSpec, key, value string) {
			pod.Containers[0].Env = append(pod.Containers[0].Env, corev1.EnvVar{Name: key, Value: value})
		},
	}
	rapid.Check(t, func(t *rapid.T) {
		place := places[rapid.IntRange(0, len(places)-1).Draw(t, "place")]
		build := func(values map[string]string) *kube.Object {
			pod := corev1.PodSpec{NodeSelector: map[string]string{"os": "linux"}, Containers: []corev1.Container{{Name: "main"}}}
			for _, key := range rapid.Permutation(slices.Sorted(maps.Keys(values))).Draw(t, "order") {
				place(&pod, key, values[key])
			}
			return deploymentOf(pod)
		}
		before, after := choices.Draw(t, "before"), choices.Draw(t, "after")
		text := strings.Join((&bundle.Change{Live: build(before), Result: build(after)}).Undone(), "\n")
		for _, key := range keys {
			if strings.Contains(text, key) != (before[key] != after[key]) {
				t.Fatalf("%s goes from %q to %q, and the plan says:\n%s", key, before[key], after[key], text)
			}
		}
	})
}

func TestNoSecretIsShown(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		password := "hunter2" + rapid.StringMatching(`[a-z:/@=%$,]{0,4}`).Draw(t, "password")
		url := rapid.SampledFrom([]string{"http://ops:", "ops:", "https://"}).Draw(t, "start") + "hunter2@127.0.0.1:3128"
		container := rapid.SampledFrom([]corev1.Container{
			{Env: []corev1.EnvVar{{Name: "https_proxy", Value: url}}},
			{Env: []corev1.EnvVar{{Name: "HTTPS_PROXY", Value: "http://ops:" + password + "@127.0.0.1"}}},
			{Env: []corev1.EnvVar{{Name: "API_KEY", Value: password}}},
			{Args: []string{"--proxy=" + url}},
			{Args: []string{"--token", password}},
			{Command: []string{"sh", "-c", "run --password=" + password}},
		}).Draw(t, "container")
		live := deploymentOf(corev1.PodSpec{Containers: []corev1.Container{container}})
		masked, _ := bundle.Masked(live, nil)
		change := &bundle.Change{Live: live, Result: deploymentOf(corev1.PodSpec{Containers: []corev1.Container{{}}})}
		encoded, err := bundle.YAML(masked)
		if err != nil {
			t.Fatal(err)
		}
		text := string(encoded) + strings.Join(change.Undone(), "\n")
		if strings.Contains(text, "hunter2") || !strings.Contains(text, "***") {
			t.Fatalf("not masked:\n%s", text)
		}
	})
}
