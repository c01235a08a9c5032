package addons

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// This file has what is particular to each add-on in a take-over.

const routesFlag = "configure-cloud-routes"

// autoscalerKeys maps the autoscaler's variables to the keys that set them.
func autoscalerKeys() map[string]string {
	return map[string]string{
		networkVariable:      "network",
		"HCLOUD_FIREWALL":    "firewall",
		"HCLOUD_SSH_KEY":     "sshKey",
		"HCLOUD_IMAGE":       "image",
		"HCLOUD_PUBLIC_IPV4": "publicIPv4",
	}
}

// keepKeys records the choices that have a key of their own, since checks and other objects follow those.
func (a *adoption) keepKeys(ctx context.Context) error {
	switch a.name {
	case ccmName:
		return a.keepNetwork(ctx)
	case autoscalerName:
		return a.keepServerChoices(ctx)
	case calicoName:
		return a.keepEncapsulation(ctx)
	case flannelName:
		a.keepInterface()
	}
	return nil
}

// keepNetwork keeps the network, without which the Nodes would lose their private addresses, and its routes.
func (a *adoption) keepNetwork(ctx context.Context) error {
	network, err := a.valueOf(ctx, networkVariable)
	if err != nil {
		return err
	}
	isDeclared := slices.ContainsFunc(a.live.Env, func(variable corev1.EnvVar) bool {
		return variable.Name == networkVariable && variable.ValueFrom != nil && !isOptional(variable)
	})
	if isDeclared && network == "" && a.isOpen("network") {
		return plan.Failf(reason.InvalidSetting, "Deployment %s/%s has a network, and the Secret or ConfigMap that it reads lacks the name", a.namespace, a.main.workload).
			Thenf("add --set hcloud-ccm.network=NAME")
	}
	a.keep("network", network)

	enabled, err := a.valueOf(ctx, routesVariable)
	if err != nil {
		return err
	}
	routes := !isFalse(enabled) && !turnsRoutesOff(a.flags)
	if (network != "" || isDeclared || !routes) && a.isOpen("env."+routesVariable) {
		a.keep("routes", strconv.FormatBool(routes))
	}
	return nil
}

func isFalse(text string) bool {
	value, err := strconv.ParseBool(text)
	return err == nil && !value
}

func (a *adoption) keepServerChoices(ctx context.Context) error {
	keys := autoscalerKeys()
	for _, variable := range slices.Sorted(maps.Keys(keys)) {
		value, err := a.valueOf(ctx, variable)
		if err != nil {
			return err
		}
		a.keep(keys[variable], value)
	}
	return nil
}

// keepEncapsulation keeps IPIP, since the pool that exists keeps it whatever the manifest says.
func (a *adoption) keepEncapsulation(ctx context.Context) error {
	ipip, ipipErr := a.valueOf(ctx, "CALICO_IPV4POOL_IPIP")
	vxlan, vxlanErr := a.valueOf(ctx, "CALICO_IPV4POOL_VXLAN")
	// The IPIP manifest is also the one with BGP, which a pool with no encapsulation needs.
	if cmp.Or(ipip, "Never") != "Never" || cmp.Or(vxlan, "Never") == "Never" {
		a.keep("encapsulation", "ipip")
	}
	return cmp.Or(ipipErr, vxlanErr)
}

// keepInterface is for one interface by name. Several, or a pattern, stay flags.
func (a *adoption) keepInterface() {
	flags := slices.DeleteFunc(slices.Clone(a.flags), func(flag bundle.Flag) bool { return !namesInterface(flag) })
	if len(flags) != 1 || flags[0].Name() != "iface" {
		return
	}
	if name, isText := unescaped(flags[0].Value()); isText {
		a.keep("interface", name)
	}
}

// leavesFlag is true of the flags that a key or the cluster decides, and of upstream's old defaults.
func (a *adoption) leavesFlag(flag bundle.Flag) bool {
	switch name := flag.Name(); a.name {
	case ccmName:
		return name == "cluster-cidr" || name == routesFlag
	case autoscalerName:
		return name == "nodes" || name == "cloud-provider" || flag.String() == "--stderrthreshold=info"
	case flannelName:
		return namesInterface(flag) && !a.isOpen("interface")
	default:
		return false
	}
}

// leavesVariable is leavesFlag for variables.
func (a *adoption) leavesVariable(variable corev1.EnvVar) bool {
	name := variable.Name
	if a.tokenUser != "" && (name == "HCLOUD_TOKEN" || name == "HCLOUD_TOKEN_FILE") {
		return true // The token is the shared Secret's, where rotate-token changes it.
	}
	switch a.name {
	case ccmName:
		return name == networkVariable || name == routesVariable || a.keyedVariables()[name] != ""
	case autoscalerName:
		return autoscalerKeys()[name] != "" || name == "HCLOUD_CLOUD_INIT" || strings.HasPrefix(name, "HCLOUD_CLUSTER_CONFIG")
	case calicoName:
		// These count only until the first pool exists. CLUSTER_TYPE goes with the manifest.
		return strings.HasPrefix(name, "CALICO_IPV4POOL_") || name == "CLUSTER_TYPE"
	case upgraderName:
		return strings.HasPrefix(variable.Value, "rancher/kubectl:") // Each release names its own.
	default:
		return false
	}
}
