package addons

import (
	"cmp"
	"context"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
)

// adoption turns what the main container of someone else's install has chosen into settings.
// What it does not keep, the plan names: see bundle.Change.Undone.
type adoption struct {
	*job
	namespace string
	live      corev1.Container
	flags     bundle.Flags
	// sources has the data of the Secrets and ConfigMaps that were read.
	sources map[ref]map[string]string

	// kept words each setting for the plan.
	kept []string
	// secrets are the plain values that move into a Secret, by variable.
	secrets map[string]string
}

// inherit records the choices of an install that has no inventory, if there is one.
func (j *job) inherit(ctx context.Context) error {
	workloads, err := j.listWorkloads(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(workloads, func(w *workload) bool { return w.ref.Kind == j.main.kind && w.Name == j.main.workload })
	if i < 0 {
		return nil
	}
	a := j.adoptionOf(workloads[i])
	// The keys come first, since they choose the manifest with which the rest is compared.
	if err := a.keepKeys(ctx); err != nil {
		return err
	}
	objects, err := j.rendered(ctx)
	if err != nil {
		return err
	}
	var wanted corev1.Container
	err = editPod(objects, j.main.kind, j.main.workload, j.main.name, func(_ *corev1.PodSpec, container *corev1.Container) { wanted = *container })
	if err != nil {
		return j.unexpected(err)
	}
	a.keepFlags(wanted)
	j.adopted = a
	return a.keepVariables(ctx, wanted, objects)
}

// adoptionOf reads the main container of someone else's workload. It keeps nothing yet.
func (j *job) adoptionOf(w *workload) *adoption {
	live := j.mainOf(w.Spec.Template.Spec.Containers)
	return &adoption{
		job: j, namespace: w.Namespace, live: live, flags: flagsOf(live),
		sources: map[ref]map[string]string{}, secrets: map[string]string{},
	}
}

// mainOf finds the main container by its name, else by its image, else takes the first.
func (j *job) mainOf(containers []corev1.Container) corev1.Container {
	i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == j.main.name })
	if i < 0 {
		i = slices.IndexFunc(containers, func(c corev1.Container) bool {
			_, runs := tagOf(c.Image, j.images)
			return runs
		})
	}
	return containers[max(i, 0)]
}

func flagsOf(container corev1.Container) bundle.Flags {
	return bundle.ParseFlags(slices.Concat(container.Command, container.Args))
}

// isOpen reports whether the user has said nothing about a key, not even an empty --set.
func (a *adoption) isOpen(key string) bool {
	isGiven := slices.ContainsFunc(slices.Collect(maps.Keys(a.freshSet)), func(given string) bool { return supersedes(given, key) })
	return !isGiven && !a.record.states(key)
}

// keep records a setting, unless the user has given that key.
func (a *adoption) keep(key, value string) {
	if value == "" || !a.isOpen(key) {
		return
	}
	a.record.Set[key] = value
	if _, isVariable := variableIn(key); !isVariable {
		key += "=" + value
	}
	a.kept = append(a.kept, key)
}

func (a *adoption) keepFlags(wanted corev1.Container) {
	if len(a.flags) > 0 && strings.HasSuffix(path.Base(a.flags[0][0]), "sh") {
		return // These are a shell's flags, not the controller's.
	}
	if clearsFlags(a.freshSet) {
		return
	}
	ours, own := flagsOf(wanted), bundle.ParseFlags(a.overrides().ExtraArgs)
	for _, flag := range bundle.ParseFlags(withoutReplaced(a.flags.Words(), own)) {
		// A flag that stands several times is kept as a whole, since any one of them replaces ours.
		differs := slices.ContainsFunc(a.flags.Named(flag.Name()), func(same bundle.Flag) bool { return !ours.Has(same) })
		_, isText := unescaped(flag.Value())
		if flag.Name() == "" || !differs || !isText || flag.HoldsSecret() || a.leavesFlag(flag) || a.needsDroppedMount(flag.Value(), wanted) {
			continue
		}
		for _, word := range flag {
			text, _ := unescaped(word)
			a.record.KeptFlags = append(a.record.KeptFlags, text)
		}
		a.kept = append(a.kept, flag.String())
	}
}

func (a *adoption) keepVariables(ctx context.Context, wanted corev1.Container, objects bundle.Objects) error {
	variables, err := a.variables(ctx, wanted, objects)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		variable := variables[name]
		isOurs := slices.ContainsFunc(wanted.Env, func(other corev1.EnvVar) bool { return reflect.DeepEqual(other, variable) })
		if isOurs || !a.isOpen("env."+name) || a.leavesVariable(variable) {
			continue
		}
		value, isText := unescaped(variable.Value)
		source, isReference := valueSourceOf(variable.ValueFrom)
		switch {
		case isReference && !readsDroppedKey(source, objects):
			a.keepSource(name, source)
		case !isText || value == "" || a.needsDroppedMount(value, wanted):
		case clusterfile.IsSecretVariable(name) || clusterfile.HoldsSecret(name, value):
			a.secrets[name] = value
			a.keepSource(name, clusterfile.ValueSource{SecretKeyRef: &clusterfile.KeyRef{Name: a.secretName(), Key: name}})
		default:
			a.keep("env."+name, value)
		}
	}
	return nil
}

func (a *adoption) keepSource(name string, source clusterfile.ValueSource) {
	a.keep("envValueFrom."+name, string(manifest.MustJSON(source)))
}

// secretName is that of the Secret for the values which the workload had in clear text.
func (a *adoption) secretName() string { return inventoryName(a.name) + "-env" }

// needsDroppedMount reports whether a value is a path in a volume that the take-over drops.
func (a *adoption) needsDroppedMount(value string, wanted corev1.Container) bool {
	value = strings.TrimPrefix(value, "unix://")
	holds := func(mount corev1.VolumeMount) bool {
		return strings.HasPrefix(value+"/", strings.TrimSuffix(mount.MountPath, "/")+"/")
	}
	return slices.ContainsFunc(a.live.VolumeMounts, holds) && !slices.ContainsFunc(wanted.VolumeMounts, holds)
}

// readsDroppedKey reports whether a source is a ConfigMap of the add-on, which will lack that key.
func readsDroppedKey(source clusterfile.ValueSource, objects bundle.Objects) bool {
	if source.ConfigMapKeyRef == nil {
		return false
	}
	data, isOurs := configData(objects, source.ConfigMapKeyRef.Name)
	_, stays := data[source.ConfigMapKeyRef.Key]
	return isOurs && !stays
}

// valueSourceOf is the reverse of envSourceOf. Other sources, such as a pod's fields, have no setting.
func valueSourceOf(from *corev1.EnvVarSource) (source clusterfile.ValueSource, found bool) {
	from = cmp.Or(from, &corev1.EnvVarSource{})
	if ref := from.SecretKeyRef; ref != nil {
		source.SecretKeyRef = &clusterfile.KeyRef{Name: ref.Name, Key: ref.Key, Optional: ref.Optional}
	}
	if ref := from.ConfigMapKeyRef; ref != nil {
		source.ConfigMapKeyRef = &clusterfile.KeyRef{Name: ref.Name, Key: ref.Key, Optional: ref.Optional}
	}
	return source, source != clusterfile.ValueSource{}
}
