package addons

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machines/kubectl-machines/pkg/addressing"
	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
)

// The variables of hcloud-ccm that decide which addresses it reports.
const (
	networkVariable = "HCLOUD_NETWORK"
	routesVariable  = "HCLOUD_NETWORK_ROUTES_ENABLED"
	familyVariable  = "HCLOUD_INSTANCES_ADDRESS_FAMILY"
	robotVariable   = "ROBOT_ENABLED"
)

// Addressing returns what the add-ons that a cluster has need of its Nodes' addresses.
func Addressing(ctx context.Context, client *kube.Client, cloud *hetzner.Cloud) addressing.Rules {
	r, err := newRun(ctx, client, Request{Cloud: cloud})
	if err != nil {
		return addressing.Rules{Unknown: err}
	}
	return r.rules(ctx)
}

// accept has the later add-ons of the run count on this one.
func (j *job) accept() {
	if j.name == ccmName {
		j.ccm = j.settings.CCM
	}
}

// rules are those of the cluster as it will be after this run.
func (r *run) rules(ctx context.Context) addressing.Rules {
	rules := r.cniRules()
	settings, err := r.controllerSettings(ctx)
	if settings != nil {
		rules.Controller, err = r.lookUpController(ctx, settings)
	}
	rules.InstallsController, rules.Unknown = r.ccm != nil, err
	return rules
}

// cniRules finds the CNI among this run's add-ons, or else among the installed ones.
func (r *run) cniRules() addressing.Rules {
	jobs, _ := r.jobs() // A run whose request is wrong has ended before this.
	for _, a := range catalog() {
		if r.records[a.name] != nil {
			jobs = append(jobs, r.job(a, nil, nil))
		}
	}
	for _, j := range jobs {
		if !isCNI(j.name) {
			continue
		}
		settings, _ := j.record.settings(j.name) // Its own install reports a wrong one.
		return addressing.Rules{CNI: j.name, OwnInterface: choosesInterface(settings)}
	}
	return addressing.Rules{}
}

func choosesInterface(settings clusterfile.Addons) bool {
	if flannel := settings.Flannel; flannel != nil {
		return flannel.Interface != "" || slices.ContainsFunc(flannel.ExtraArgs, func(arg string) bool { return strings.HasPrefix(arg, "--iface") })
	}
	return settings.Calico != nil && settings.Calico.Env[detectionVariable] != ""
}

// controllerSettings returns those of the hcloud-ccm that this run installs, or else of the one that is there. It is nil if there is none.
func (r *run) controllerSettings(ctx context.Context) (*clusterfile.CCM, error) {
	if r.ccm != nil {
		return r.ccm, nil
	}
	if installed := r.records[ccmName]; installed != nil {
		settings, err := installed.settings(ccmName)
		if err != nil {
			return nil, err
		}
		return settings.CCM, r.chooseFamily(ctx, settings.CCM)
	}
	nodes, err := r.listNodes(ctx)
	if !slices.ContainsFunc(nodes, addressing.IsExternal) {
		return nil, err
	}
	running, err := r.running(ctx, ccmDeployment)
	if len(running) == 0 {
		return nil, err
	}
	return r.foreignSettings(ctx, running[0])
}

// foreignSettings reads the settings of a controller that someone else has installed.
func (r *run) foreignSettings(ctx context.Context, w *workload) (*clusterfile.CCM, error) {
	theirs := r.job(ccm(), nil, nil).adoptionOf(w)
	settings := &clusterfile.CCM{}
	settings.Env, settings.ExtraArgs = map[string]string{}, theirs.flags.Words()
	for _, name := range []string{networkVariable, routesVariable, familyVariable, robotVariable} {
		value, err := theirs.valueOf(ctx, name)
		if err != nil {
			return nil, err
		}
		settings.Env[name] = value
	}
	settings.Network = settings.Env[networkVariable]
	return settings, nil
}

// chooseFamily has the controller report IPv6 addresses too, where a kubelet has one.
func (r *run) chooseFamily(ctx context.Context, settings *clusterfile.CCM) error {
	nodes, err := r.listNodes(ctx)
	ipv6 := r.File != nil && r.File.HasNodes() && strings.Contains(r.File.Network.PodCIDR, ":")
	for _, node := range nodes {
		ipv6 = ipv6 || slices.ContainsFunc(addressing.Provided(node), netip.Addr.Is6)
	}
	if ipv6 && settings.Env[familyVariable] == "" {
		settings.Env = withValue(settings.Env, familyVariable, "dualstack")
	}
	return err
}

func withValue(values map[string]string, key, value string) map[string]string {
	if values == nil {
		values = map[string]string{}
	}
	values[key] = value
	return values
}

// keepsRoutes goes by the variable and the flag too, since they override the setting.
func keepsRoutes(settings *clusterfile.CCM) bool {
	on, err := strconv.ParseBool(settings.Env[routesVariable])
	if err != nil {
		on = ptr.Deref(settings.Routes, true)
	}
	return on && settings.Network != "" && !turnsRoutesOff(bundle.ParseFlags(settings.ExtraArgs))
}

// turnsRoutesOff reports whether a command line does. Of several such flags, the last one counts.
func turnsRoutesOff(flags bundle.Flags) bool {
	given := flags.Named(routesFlag)
	return len(given) > 0 && isFalse(given[len(given)-1].Value())
}

// lookUpController asks Hetzner what a controller with these settings would see.
func (r *run) lookUpController(ctx context.Context, settings *clusterfile.CCM) (*addressing.Controller, error) {
	project, err := r.project(ctx)
	if err != nil {
		return nil, err
	}
	family := strings.ToLower(cmp.Or(settings.Env[familyVariable], "ipv4"))
	controller := &addressing.Controller{IPv4: family != "ipv6", IPv6: family != "ipv4", Routes: keepsRoutes(settings), Ignored: settings.IgnoreNodes}
	controller.Robot, _ = strconv.ParseBool(settings.Env[robotVariable])
	if controller.Network, err = project.Network(ctx, settings.Network); err != nil {
		return nil, err
	}
	if controller.Servers, err = project.Servers(ctx); err != nil {
		return nil, err
	}
	return controller, nil
}

// checkCNIRanges asks Hetzner only about IPv6, so that the usual CNI installs without it.
func (r *run) checkCNIRanges(ctx context.Context, pods []netip.Prefix) error {
	if _, ipv6 := byFamily(pods); ipv6 == "" {
		return nil
	}
	rules := r.rules(ctx)
	return cmp.Or(rules.Unknown, rules.CheckRanges(pods))
}

// podInterface says how a CNI finds the interface for the traffic of pods.
type podInterface struct {
	// defaultRoute is set where the Node's own address will not do, and the public one is right.
	defaultRoute bool
	// towards, if it is valid, is an address to which the right interface leads.
	towards netip.Addr
}

// choosePodInterface returns the zero value where each Node's own address is right from the start, as it is on all hosts that we join.
func (r *run) choosePodInterface(ctx context.Context) (podInterface, error) {
	settings, err := r.controllerSettings(ctx)
	if err != nil {
		return podInterface{}, err
	}
	nodes, err := r.listNodes(ctx)
	if settings == nil || settings.Network == "" {
		// Such a Node has no address until the controller has run, whose pod needs the CNI.
		waits := slices.ContainsFunc(nodes, func(node *corev1.Node) bool {
			return addressing.IsExternal(node) && len(addressing.Provided(node)) == 0 && !hasInternalIP(node)
		})
		return podInterface{defaultRoute: waits}, err
	}
	// The controller gives such a Node its private address only after the CNI has read the public one.
	changes := slices.ContainsFunc(nodes, func(node *corev1.Node) bool {
		provided := addressing.Provided(node)
		return len(provided) > 0 && !provided[0].IsPrivate()
	})
	if !changes {
		return podInterface{}, err
	}
	controller, err := r.lookUpController(ctx, settings)
	if err != nil {
		return podInterface{}, err
	}
	return podInterface{towards: controller.Network.Range.Addr().Next()}, nil
}

func hasInternalIP(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Addresses, func(address corev1.NodeAddress) bool { return address.Type == corev1.NodeInternalIP })
}
