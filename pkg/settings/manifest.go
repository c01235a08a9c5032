package settings

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Manifests are a control plane's static pods as text, by component.
type Manifests = map[string]string

// manifestEdit brings one static pod to the wanted settings. It edits the pod as it is, so that whatever was made by hand stays.
type manifestEdit struct {
	component kubeadm.Component
	wanted    kubeadm.Settings
	history   kubeadm.History
	pod       corev1.Pod
	// plain is the container as kubeadm renders it with no settings of ours. Only a flag that is removed needs it.
	plain corev1.Container
}

func parsePod(component kubeadm.Component, text string) (pod corev1.Pod, err error) {
	if err := yaml.Unmarshal([]byte(text), &pod); err != nil || len(pod.Spec.Containers) == 0 {
		return pod, plan.Failf(reason.Invalid, "/etc/kubernetes/manifests/%s.yaml is no pod", component).Thenf("fix that file on the host")
	}
	return pod, nil
}

// flagsOf returns the value of each of a container's flags. One that is repeated has its last.
func flagsOf(container corev1.Container) map[string]string {
	flags := map[string]string{}
	for _, word := range container.Command {
		if name, value, found := strings.Cut(word, "="); found && strings.HasPrefix(name, "--") {
			flags[name[2:]] = value
		}
	}
	return flags
}

func (e *manifestEdit) container() *corev1.Container { return &e.pod.Spec.Containers[0] }

// removedFlags names those that have a value of ours, and are not wanted any more.
func (e *manifestEdit) removedFlags() (names []string) {
	flags := flagsOf(*e.container())
	for _, name := range slices.Sorted(maps.Keys(flags)) {
		if _, isWanted := e.wanted.Args[e.component][name]; !isWanted && e.history.HasSet(e.component, name, flags[name]) {
			names = append(names, name)
		}
	}
	return names
}

// apply edits the pod, and returns what it has changed.
func (e *manifestEdit) apply() []Difference {
	return slices.Concat(e.editFlags(), e.editImage(), e.editVolumes())
}

func (e *manifestEdit) editFlags() []Difference {
	before := shown(flagsOf(*e.container()))
	for _, name := range e.removedFlags() {
		value, hasDefault := flagsOf(e.plain)[name]
		e.setFlag(name, value, hasDefault)
		if name == "bind-address" || name == "listen-metrics-urls" {
			e.usePlainProbes()
		}
	}
	wanted := e.wanted.Args[e.component]
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if value, present := flagsOf(*e.container())[name]; !present || value != wanted[name] {
			e.setFlag(name, wanted[name], true)
		}
	}
	if wanted["bind-address"] == "127.0.0.1" && before["bind-address"] != "127.0.0.1" {
		e.probeAt("127.0.0.1")
	}
	return differences(e.component.Key()+".args.", before, shown(flagsOf(*e.container())))
}

// shown tells a flag with an empty value from one that is not set.
func shown(flags map[string]string) map[string]string {
	for name, value := range flags {
		flags[name] = cmp.Or(value, `""`)
	}
	return flags
}

// setFlag gives a flag its value in the place that it has, or takes it out.
func (e *manifestEdit) setFlag(name, value string, present bool) {
	container := e.container()
	isIt := func(word string) bool { return strings.HasPrefix(word+"=", "--"+name+"=") }
	place := slices.IndexFunc(container.Command, isIt)
	container.Command = slices.DeleteFunc(container.Command, isIt)
	if place < 0 {
		place = len(container.Command)
	}
	if present {
		container.Command = slices.Insert(container.Command, place, "--"+name+"="+value)
	}
}

// usePlainProbes is for the flags from which kubeadm takes the probes' address.
func (e *manifestEdit) usePlainProbes() {
	if probe := e.plain.LivenessProbe; probe != nil && probe.HTTPGet != nil {
		e.probeAt(probe.HTTPGet.Host)
	}
}

func (e *manifestEdit) probeAt(address string) {
	container := e.container()
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		if probe != nil && probe.HTTPGet != nil {
			probe.HTTPGet.Host = address
		}
	}
}

func (e *manifestEdit) editImage() []Difference {
	old := e.container().Image
	present := kubeadm.RepositoryOf(old)
	repository := e.history.RepositoryFor(present, e.wanted)
	if repository == present {
		return nil
	}
	e.container().Image = kubeadm.InRepository(old, repository)
	return []Difference{{e.component.Key() + ".image", old, e.container().Image}}
}

func (e *manifestEdit) editVolumes() []Difference {
	if e.component != kubeadm.APIServer {
		return nil
	}
	spec, container := &e.pod.Spec, e.container()
	before := e.ownVolumes()
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(volume corev1.Volume) bool { return kubeadm.IsOwnVolume(volume.Name) })
	container.VolumeMounts = slices.DeleteFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return kubeadm.IsOwnVolume(mount.Name) })
	var taken []string
	for _, mount := range container.VolumeMounts {
		taken = append(taken, mount.MountPath)
	}
	for _, volume := range e.wanted.Volumes(taken) {
		source := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: volume.HostPath, Type: &volume.PathType}}
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: volume.Name, VolumeSource: source})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volume.Name, MountPath: volume.MountPath, ReadOnly: volume.ReadOnly})
	}
	after := e.ownVolumes()
	if reflect.DeepEqual(before, after) {
		return nil
	}
	// The history knows which files a directory has. Without it, the mounts themselves are shown.
	if changed := differences("apiServer.files.", e.digestsAt(before), e.digestsAt(after)); len(changed) > 0 {
		return changed
	}
	return differences("apiServer.volumes.", before, after)
}

// ownVolumes returns the host's path of each, by its name.
func (e *manifestEdit) ownVolumes() map[string]string {
	paths := map[string]string{}
	for _, volume := range e.pod.Spec.Volumes {
		if kubeadm.IsOwnVolume(volume.Name) && volume.HostPath != nil {
			paths[volume.Name] = volume.HostPath.Path
		}
	}
	return paths
}

func (e *manifestEdit) digestsAt(volumes map[string]string) map[string]string {
	digests := map[string]string{}
	for _, version := range e.history.With(e.wanted) {
		if !slices.Contains(slices.Collect(maps.Values(volumes)), version.Dir()) {
			continue
		}
		for name, digest := range version.Digests {
			digests[name] = "sha256:" + digest
		}
	}
	return digests
}

func (e *manifestEdit) text() (string, error) {
	text, err := yaml.Marshal(e.pod)
	if err != nil {
		return "", fmt.Errorf("write the manifest of %s: %w", e.component, err)
	}
	return string(text), nil
}
