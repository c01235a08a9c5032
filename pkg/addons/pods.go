package addons

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
)

// A pod reads its configuration once. These hashes on its template restart it when that changes.
const (
	configAnnotation = "kubectl-machines.dev/config-hash"
	tokenAnnotation  = "kubectl-machines.dev/token-hash"
)

const controlPlaneLabel = "node-role.kubernetes.io/control-plane"

func templateAnnotation(key string) []string {
	return []string{"spec", "template", "metadata", "annotations", key}
}

func restartOnChange(objects bundle.Objects, shared map[string]string) error {
	var config []any
	if len(shared) > 0 {
		config = append(config, shared)
	}
	for _, object := range objects {
		if kind := object.GetKind(); kind == "ConfigMap" || (kind == "Secret" && object.Object["type"] == nil) {
			config = append(config, object.Object["data"])
		}
	}
	encoded := manifest.MustJSON(config)
	for _, object := range objects {
		if bundle.IsWorkload(object) && len(config) > 0 {
			if err := unstructured.SetNestedField(object.Object, hashOf(encoded)[:16], templateAnnotation(configAnnotation)...); err != nil {
				return err
			}
		}
	}
	return nil
}

// editPod changes a workload's pods, and one container by its name.
func editPod(objects bundle.Objects, kind, name, container string, edit func(*corev1.PodSpec, *corev1.Container)) error {
	object := objects.Find(kind, name)
	if object == nil {
		return fmt.Errorf("there is no %s %s", kind, name)
	}
	var pod corev1.PodSpec
	fields, _, _ := unstructured.NestedMap(object.Object, "spec", "template", "spec")
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(fields, &pod, true); err != nil {
		return fmt.Errorf("%s %s: %w", kind, name, err)
	}
	i := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == container })
	if i < 0 {
		return fmt.Errorf("%s %s has no container %s", kind, name, container)
	}
	edit(&pod, &pod.Containers[i])
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&pod)
	if err != nil {
		return err
	}
	return unstructured.SetNestedMap(object.Object, fields, "spec", "template", "spec")
}

// literal keeps the kubelet from expanding $(NAME) in a user's text.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

// setEnv sets the variables that have a value.
func setEnv(container *corev1.Container, values map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if values[name] != "" {
			container.Env = append(slices.DeleteFunc(container.Env, func(e corev1.EnvVar) bool { return e.Name == name }), corev1.EnvVar{Name: name, Value: literal(values[name])})
		}
	}
}

func boolText(value *bool) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}

// onControlPlane asks only that the label exists: its value is empty with kubeadm, and "true" with k3s.
func onControlPlane(pod *corev1.PodSpec) {
	if pod.Affinity == nil {
		pod.Affinity = &corev1.Affinity{}
	}
	if pod.Affinity.NodeAffinity == nil {
		pod.Affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{
		{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: controlPlaneLabel, Operator: corev1.NodeSelectorOpExists}}},
	}}
	pod.Tolerations = append(pod.Tolerations,
		corev1.Toleration{Key: controlPlaneLabel, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
		corev1.Toleration{Key: "CriticalAddonsOnly", Operator: corev1.TolerationOpExists})
}
