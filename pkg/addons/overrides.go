package addons

import (
	"maps"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// calicoProgram is the CMD of calico-node's image, whose place a container's args would take.
const calicoProgram = "start_runit"

// overrides returns the user's flags and variables for this add-on.
func (j *job) overrides() clusterfile.Overrides { return j.settings.Overrides()[j.name] }

// override gives the add-on's main container the user's flags and variables.
func (j *job) override(objects bundle.Objects) error {
	own := j.overrides()
	if err := j.refuseSecrets(own); err != nil {
		return err
	}
	flags := bundle.ParseFlags(own.ExtraArgs)
	variables := variablesOf(own)
	if len(flags)+len(variables) == 0 {
		return nil
	}
	return j.unexpected(editPod(objects, j.main.kind, j.main.workload, j.main.name, func(_ *corev1.PodSpec, container *corev1.Container) {
		j.setFlags(container, flags)
		j.setVariables(container, variables)
	}))
}

func (j *job) setFlags(container *corev1.Container, flags bundle.Flags) {
	if j.name == calicoName && len(flags) > 0 && len(container.Command) == 0 {
		j.warn("extraArgs go to %s, and Calico reads its own settings from env", calicoProgram)
		container.Command = []string{calicoProgram}
	}
	container.Command = withoutReplaced(container.Command, flags)
	container.Args = withoutReplaced(container.Args, flags)
	for _, word := range flags.Words() {
		container.Args = append(container.Args, literal(word))
	}
}

// withoutReplaced returns a command line without the flags whose place the user's take.
func withoutReplaced(words []string, own bundle.Flags) []string {
	return slices.DeleteFunc(bundle.ParseFlags(words), func(flag bundle.Flag) bool {
		return slices.ContainsFunc(own, func(other bundle.Flag) bool { return replaces(other, flag) })
	}).Words()
}

func replaces(own, other bundle.Flag) bool {
	switch name := own.Name(); {
	case name == "", name == "nodes": // Each --nodes is one more pool of the autoscaler.
		return false
	case namesInterface(own): // Flannel would try our --iface before the user's --iface-regex.
		return namesInterface(other)
	default:
		return name == other.Name()
	}
}

func namesInterface(flag bundle.Flag) bool {
	return flag.Name() == "iface" || strings.HasPrefix(flag.Name(), "iface-")
}

// variablesOf returns env and envValueFrom as a container has them. An empty value sets nothing.
func variablesOf(own clusterfile.Overrides) []corev1.EnvVar {
	var variables []corev1.EnvVar
	for _, name := range slices.Sorted(maps.Keys(own.Env)) {
		if own.Env[name] != "" {
			variables = append(variables, corev1.EnvVar{Name: name, Value: literal(own.Env[name])})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(own.EnvValueFrom)) {
		variables = append(variables, corev1.EnvVar{Name: name, ValueFrom: envSourceOf(own.EnvValueFrom[name])})
	}
	return variables
}

func envSourceOf(source clusterfile.ValueSource) *corev1.EnvVarSource {
	if ref := source.SecretKeyRef; ref != nil {
		name := corev1.LocalObjectReference{Name: ref.Name}
		return &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: name, Key: ref.Key, Optional: ref.Optional}}
	}
	ref := source.ConfigMapKeyRef
	name := corev1.LocalObjectReference{Name: ref.Name}
	return &corev1.EnvVarSource{ConfigMapKeyRef: &corev1.ConfigMapKeySelector{LocalObjectReference: name, Key: ref.Key, Optional: ref.Optional}}
}

// setVariables replaces those of the same name. The user's stand before those that come from a key
// of the cloud controller, as they always have: another order would restart it.
func (j *job) setVariables(container *corev1.Container, variables []corev1.EnvVar) {
	keyed := j.keyedVariables()
	isKeyed := func(variable corev1.EnvVar) bool { return keyed[variable.Name] != "" }
	for _, variable := range variables {
		// routes is also recorded unasked, so it cannot outrank the user's variable.
		if isKeyed(variable) && variable.Name != routesVariable {
			j.warn("the variable %s is not used, because %s.%s is set", variable.Name, j.name, keyed[variable.Name])
			continue
		}
		container.Env = slices.DeleteFunc(container.Env, func(other corev1.EnvVar) bool { return other.Name == variable.Name })
		place := slices.IndexFunc(container.Env, isKeyed)
		if place < 0 {
			place = len(container.Env)
		}
		container.Env = slices.Insert(container.Env, place, variable)
	}
}

// keyedVariables maps the cloud controller's variables to the keys with which the user has set them.
func (j *job) keyedVariables() map[string]string {
	if j.name != ccmName {
		return nil
	}
	keys := map[string]string{
		routesVariable:                         "routes",
		"HCLOUD_LOAD_BALANCERS_ENABLED":        "loadBalancers.enabled",
		"HCLOUD_LOAD_BALANCERS_LOCATION":       "loadBalancers.location",
		"HCLOUD_LOAD_BALANCERS_NETWORK_ZONE":   "loadBalancers.networkZone",
		"HCLOUD_LOAD_BALANCERS_TYPE":           "loadBalancers.type",
		"HCLOUD_LOAD_BALANCERS_USE_PRIVATE_IP": "loadBalancers.usePrivateIP",
	}
	maps.DeleteFunc(keys, func(_, key string) bool { return !j.record.states(key) })
	return keys
}

// refuseSecrets keeps secrets out of the inventory. One that an earlier release has stored there
// only draws a warning, so that its installs go on working.
func (j *job) refuseSecrets(own clusterfile.Overrides) error {
	var stored clusterfile.Overrides
	if j.old != nil {
		settings, _ := j.old.settings(j.name) // If they are broken, nothing counts as stored.
		stored = settings.Overrides()[j.name]
	}
	var problems plan.Problems
	found := func(what, variable string, isStored bool) {
		setting := j.name + ".envValueFrom." + variable + "={secretKeyRef: {name: SECRET, key: KEY}}"
		next := "put it into a Secret, and give --set " + shellescape.Quote(setting)
		if isStored {
			j.warn("%s holds a secret in clear text; %s", what, next)
			return
		}
		problems.Add(plan.Failf(reason.InvalidSetting, "%s.%s holds a secret, and settings are stored in clear text", j.name, what).Thenf("%s", next))
	}
	for _, name := range slices.Sorted(maps.Keys(own.Env)) {
		if clusterfile.HoldsSecret(name, own.Env[name]) {
			found("env."+name, name, stored.Env[name] == own.Env[name])
		}
	}
	for _, flag := range bundle.ParseFlags(own.ExtraArgs) {
		if flag.HoldsSecret() {
			found("extraArgs "+flag.String(), "VARIABLE", bundle.ParseFlags(stored.ExtraArgs).Has(flag))
		}
	}
	return problems.Err()
}
