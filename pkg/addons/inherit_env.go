package addons

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
)

// This file reads the environment of a container that is taken over, as the kubelet would.

// variables returns the live container's variables by name, with envFrom spelled out. From a source
// that the wanted container reads too, it takes only what the take-over would change there.
func (a *adoption) variables(ctx context.Context, wanted corev1.Container, objects bundle.Objects) (map[string]corev1.EnvVar, error) {
	variables := map[string]corev1.EnvVar{}
	for _, from := range a.live.EnvFrom {
		source := a.sourceOf(from)
		data, err := a.read(ctx, source)
		if err != nil {
			return nil, err
		}
		stays := slices.ContainsFunc(wanted.EnvFrom, func(other corev1.EnvFromSource) bool {
			return a.sourceOf(other) == source && other.Prefix == from.Prefix
		})
		newData, isOurs := configData(objects, source.Name)
		for key, value := range data {
			name := from.Prefix + key
			switch {
			case !stays:
				variables[name] = corev1.EnvVar{Name: name, ValueFrom: keyOf(from, key)}
			case isOurs && newData[key] != value:
				variables[name] = corev1.EnvVar{Name: name, Value: literal(value)}
			default:
				delete(variables, name) // A later source wins.
			}
		}
	}
	for _, variable := range a.live.Env {
		variables[variable.Name] = variable
	}
	return variables, nil
}

// valueOf returns what the live container has in a variable, or "".
func (a *adoption) valueOf(ctx context.Context, name string) (string, error) {
	variables, err := a.variables(ctx, corev1.Container{}, nil)
	if err != nil {
		return "", err
	}
	source, _ := valueSourceOf(variables[name].ValueFrom)
	kind, key := "Secret", source.SecretKeyRef
	if key == nil {
		kind, key = "ConfigMap", source.ConfigMapKeyRef
	}
	if key == nil {
		value, _ := unescaped(variables[name].Value)
		return value, nil
	}
	data, err := a.read(ctx, ref{"v1", kind, a.namespace, key.Name})
	return strings.TrimSpace(data[key.Key]), err
}

// read returns the data of a Secret or a ConfigMap. One that is absent has none.
func (a *adoption) read(ctx context.Context, source ref) (map[string]string, error) {
	if data, known := a.sources[source]; known {
		return data, nil
	}
	data := map[string]string{}
	if source.Kind == "Secret" {
		secret, err := a.client.Secrets().Find(ctx, source.Namespace, source.Name)
		if secret == nil {
			return nil, err
		}
		for key, value := range secret.Data {
			data[key] = string(value)
		}
	} else {
		configMap, err := a.client.ConfigMaps().Find(ctx, source.Namespace, source.Name)
		if configMap == nil {
			return nil, err
		}
		maps.Copy(data, configMap.Data)
	}
	a.sources[source] = data
	return data, nil
}

func (a *adoption) sourceOf(from corev1.EnvFromSource) ref {
	if from.SecretRef != nil {
		return ref{"v1", "Secret", a.namespace, from.SecretRef.Name}
	}
	return ref{"v1", "ConfigMap", a.namespace, from.ConfigMapRef.Name}
}

// keyOf refers to one key of an envFrom. It is optional, as removing a key never stopped the pod.
func keyOf(from corev1.EnvFromSource, key string) *corev1.EnvVarSource {
	reference := &clusterfile.KeyRef{Key: key, Optional: new(true)}
	if from.SecretRef != nil {
		reference.Name = from.SecretRef.Name
		return envSourceOf(clusterfile.ValueSource{SecretKeyRef: reference})
	}
	reference.Name = from.ConfigMapRef.Name
	return envSourceOf(clusterfile.ValueSource{ConfigMapKeyRef: reference})
}

func isOptional(variable corev1.EnvVar) bool {
	source, _ := valueSourceOf(variable.ValueFrom)
	return slices.ContainsFunc([]*clusterfile.KeyRef{source.SecretKeyRef, source.ConfigMapKeyRef}, func(key *clusterfile.KeyRef) bool {
		return key != nil && ptr.Deref(key.Optional, false)
	})
}

// configData returns the data of a ConfigMap, if that is among the objects.
func configData(objects bundle.Objects, name string) (data map[string]string, found bool) {
	object := objects.Find("ConfigMap", name)
	if object == nil {
		return nil, false
	}
	data, _, _ = unstructured.NestedStringMap(object.Object, "data")
	return data, true
}

// unescaped is the reverse of literal. Text with a $(NAME) in it has no such form, and gives "".
func unescaped(text string) (plain string, isText bool) {
	if strings.Contains(strings.ReplaceAll(text, "$$", ""), "$(") {
		return "", false
	}
	return strings.ReplaceAll(text, "$$", "$"), true
}
