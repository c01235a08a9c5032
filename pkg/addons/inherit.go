package addons

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

var controllerSetting = regexp.MustCompile(`^(HCLOUD|ROBOT)_`)

// inherit returns what an adopted install has chosen, as settings by key.
func (j *job) inherit(ctx context.Context) (map[string]string, error) {
	switch j.name {
	case ccmName:
		return inheritCCM(ctx, j)
	case flannelName:
		return inheritFlannel(ctx, j)
	case calicoName:
		return inheritCalico(ctx, j)
	default:
		return nil, nil
	}
}

// inheritCCM keeps the network, without which the Nodes would lose their private addresses and routes, and the other settings.
func inheritCCM(ctx context.Context, j *job) (map[string]string, error) {
	running, err := j.running(ctx, j.images...)
	if len(running) == 0 {
		return nil, err
	}
	inherited := map[string]string{}
	for _, variable := range running[0].Spec.Template.Spec.Containers[0].Env {
		switch name, from := variable.Name, variable.ValueFrom; {
		case name == "HCLOUD_NETWORK" && j.settings.CCM.Network == "":
			if inherited["network"] = variable.Value; from != nil && from.SecretKeyRef != nil && from.SecretKeyRef.Name == sharedName {
				inherited["network"], err = j.sharedValue(ctx, from.SecretKeyRef.Key)
			}
			if err == nil && inherited["network"] == "" {
				err = plan.Failf("InvalidSetting", "%s has a network, and its name is not in Secret kube-system/hcloud", running[0].target()).Thenf("add --set hcloud-ccm.network=NAME")
			}
		case name == "HCLOUD_NETWORK_ROUTES_ENABLED" && j.settings.CCM.Routes == nil:
			inherited["routes"] = variable.Value
		case name != "HCLOUD_NETWORK" && controllerSetting.MatchString(name) && !clusterfile.IsSecretVariable(name) && j.settings.CCM.Env[name] == "":
			inherited["env."+name] = variable.Value
		}
	}
	return inherited, err
}

func inheritFlannel(ctx context.Context, j *job) (map[string]string, error) {
	running, err := j.running(ctx, j.images...)
	for _, w := range running {
		for _, arg := range w.Spec.Template.Spec.Containers[0].Args {
			if name, found := strings.CutPrefix(arg, "--iface="); found && !strings.Contains(name, "$") && j.settings.Flannel.Interface == "" {
				return map[string]string{"interface": name}, nil
			}
		}
	}
	return nil, err
}

// inheritCalico keeps IPIP, since the pool that exists keeps it whatever the manifest says.
func inheritCalico(ctx context.Context, j *job) (map[string]string, error) {
	running, err := j.running(ctx, j.images...)
	for _, w := range running {
		// The IPIP manifest is also the one with BGP, which a pool with no encapsulation needs.
		ipip, hasIPIP := w.env("CALICO_IPV4POOL_IPIP")
		if vxlan, _ := w.env("CALICO_IPV4POOL_VXLAN"); (hasIPIP && ipip.Value != "Never" || cmp.Or(vxlan.Value, "Never") == "Never") && j.settings.Calico.Encapsulation == "" {
			return map[string]string{"encapsulation": "ipip"}, nil
		}
	}
	return nil, err
}
