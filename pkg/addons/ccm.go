package addons

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machines/kubectl-machines/pkg/addressing"
	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

const ccmDeployment = addressing.ControllerName

func ccm() addon {
	return addon{
		name: ccmName, first: true, images: []string{ccmDeployment}, tokenUser: ccmDeployment,
		main: containerRef{"Deployment", ccmDeployment, ccmDeployment},
		// Before v1.28.0 it granted cluster-admin.
		legacy: []ref{{"rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "", "system:" + ccmDeployment}},
		render: renderCCM, check: checkCCM, stranded: strandedByCCM,
	}
}

func renderCCM(ctx context.Context, j *job) (bundle.Objects, error) {
	settings, variant := j.settings.CCM, 0
	if err := j.chooseFamily(ctx, settings); err != nil {
		return nil, err
	}
	j.chooseRoutes()
	var podCIDR string
	if settings.Network != "" {
		pods, err := j.podRanges(ctx, settings.PodCIDR)
		if err != nil {
			return nil, err
		}
		podCIDR, _ = byFamily(pods) // Hetzner routes only IPv4, and the controller cannot parse a pair.
		variant, j.shared = 1, map[string]string{networkKey: settings.Network}
	}
	objects, err := j.manifests(ctx, settings.Release, variant)
	if err != nil {
		return nil, err
	}
	if version.MustParseSemantic(j.record.Version).LessThan(version.MustParseSemantic("1.30.1")) {
		j.warn("releases before v1.30.1 crash against today's Hetzner API")
	}
	if settings.Network != "" {
		stopOldPodFirst(objects.Find("Deployment", ccmDeployment))
	}
	return objects, j.unexpected(editPod(objects, "Deployment", ccmDeployment, ccmDeployment, func(_ *corev1.PodSpec, container *corev1.Container) {
		isRange := func(arg string) bool { return strings.HasPrefix(arg, "--cluster-cidr=") }
		container.Command, container.Args = slices.DeleteFunc(container.Command, isRange), slices.DeleteFunc(container.Args, isRange)
		if podCIDR != "" {
			container.Args = append(container.Args, "--cluster-cidr="+podCIDR)
		}
		balancers := settings.LoadBalancers
		setEnv(container, map[string]string{
			routesVariable:                         boolText(settings.Routes),
			"HCLOUD_LOAD_BALANCERS_ENABLED":        boolText(balancers.Enabled),
			"HCLOUD_LOAD_BALANCERS_LOCATION":       strings.ToLower(balancers.Location),
			"HCLOUD_LOAD_BALANCERS_NETWORK_ZONE":   strings.ToLower(balancers.NetworkZone),
			"HCLOUD_LOAD_BALANCERS_TYPE":           strings.ToLower(balancers.Type),
			"HCLOUD_LOAD_BALANCERS_USE_PRIVATE_IP": boolText(balancers.UsePrivateIP),
		})
	}))
}

// chooseRoutes turns routes off for a controller that first gets a network, beside a CNI that needs none.
// The choice is remembered. A controller that has a network already stays as it is.
func (j *job) chooseRoutes() {
	settings := j.settings.CCM
	if settings.Network == "" || settings.Routes != nil || j.cniRules().CNI == "" || j.installedNetwork() != "" {
		return
	}
	settings.Routes = new(false)
	j.record.layer(nil, map[string]string{"routes": "false"})
}

// installedNetwork is the network that the controller had before this run, if any.
func (j *job) installedNetwork() string {
	if j.old == nil {
		return ""
	}
	old, err := j.old.settings(j.name)
	if err != nil {
		return ""
	}
	return old.CCM.Network
}

// stopOldPodFirst lets a pod with a host port be replaced where there is only one Node for it.
func stopOldPodFirst(deployment *kube.Object) {
	if deployment != nil {
		strategy := map[string]any{"type": "RollingUpdate", "rollingUpdate": map[string]any{"maxSurge": int64(0), "maxUnavailable": int64(1)}}
		_ = unstructured.SetNestedMap(deployment.Object, strategy, "spec", "strategy") // editPod reports a Deployment with no spec.
	}
}

func checkCCM(ctx context.Context, j *job) error {
	project, err := j.project(ctx)
	if err != nil {
		return err
	}
	settings, rules := j.settings.CCM, j.cniRules()
	var problems plan.Problems
	if location := settings.LoadBalancers.Location; location != "" {
		_, err := project.ZoneOf(ctx, strings.ToLower(location))
		problems.Add(err)
	}
	if ptr.Deref(settings.LoadBalancers.UsePrivateIP, false) && settings.Network == "" {
		problems.Add(plan.Failf(reason.InvalidSetting, "with usePrivateIP and no network, no load balancer could reach a Node").
			Thenf("set hcloud-ccm.network, or leave out hcloud-ccm.loadBalancers.usePrivateIP"))
	}
	rules.Controller, err = j.lookUpController(ctx, settings)
	if err != nil {
		return append(problems, err)
	}
	problems.Add(j.checkPodRanges(ctx, rules))
	problems.Add(j.checkNodes(ctx, project, rules))
	return problems.Err()
}

// checkPodRanges refuses ranges that the controller's network cannot carry.
func (j *job) checkPodRanges(ctx context.Context, rules addressing.Rules) error {
	network := rules.Controller.Network
	if network == nil {
		return nil
	}
	pods, err := j.podRanges(ctx, j.settings.CCM.PodCIDR)
	for _, prefix := range pods {
		if rules.Controller.Routes && prefix.Addr().Is4() && (!prefix.Addr().IsPrivate() || slices.ContainsFunc(network.Subnets, prefix.Overlaps)) {
			return plan.Failf(reason.InvalidSetting, "the network %s cannot route the pod range %s, which has to be private and clear of its subnets %v", network.Name, prefix, network.Subnets).
				Thenf("set hcloud-ccm.routes to false, if your CNI needs no routes")
		}
	}
	return cmp.Or(err, rules.CheckRanges(pods))
}

func isCloudServer(node *corev1.Node) bool {
	_, isCloud := hetzner.ServerID(node.Spec.ProviderID)
	return isCloud
}

// checkNodes refuses Nodes that the controller would never initialize, or would delete.
func (j *job) checkNodes(ctx context.Context, project *hetzner.Project, rules addressing.Rules) error {
	nodes, err := j.listNodes(ctx)
	if err != nil {
		return err
	}
	servers := rules.Controller.Servers
	var unmatched, internal []string
	for _, node := range nodes {
		switch id := node.Spec.ProviderID; {
		case slices.Contains(j.settings.CCM.IgnoreNodes, node.Name), hetzner.IsDedicated(id):
		case isCloudServer(node) && j.old != nil: // Its server may just have been deleted.
		case id != "" && !isCloudServer(node):
			internal = append(internal, fmt.Sprintf("%s (providerID %s)", node.Name, id))
		case !servers.Has(node):
			unmatched = append(unmatched, node.Name)
		case id == "" && !addressing.Uninitialized(node):
			internal = append(internal, node.Name)
		}
	}
	var problems plan.Problems
	problems.Add(j.checkAddresses(nodes, rules))
	if len(unmatched) > 0 {
		problems.Add(plan.Failf(reason.NodeWithoutServer, "no server in %s matches Node %s: either the server's name is not the Node's, or the token is of another project", project, plan.Listed(unmatched, ", ")).
			Thenf("rename the server, or use the right project's token; hcloud-ccm.ignoreNodes passes over a Node"))
	}
	if len(internal) > 0 {
		problems.Add(plan.Failf(reason.NotExternal, "Node %s did not register with the external cloud provider", plan.Listed(internal, ", ")).
			Thenf("give its kubelet --cloud-provider=external, and k3s also --disable-cloud-controller, then register it again; hcloud-ccm.ignoreNodes passes over a Node"))
	}
	return problems.Err()
}

// checkAddresses refuses Nodes whose addresses the controller would not accept.
// Of a Node that works with the installed settings it only warns, so that one Node does not hold up the add-on.
func (j *job) checkAddresses(nodes []*corev1.Node, rules addressing.Rules) error {
	sameNetwork := j.old != nil && j.installedNetwork() == j.settings.CCM.Network
	var causes []string
	var first plan.Result
	for _, node := range nodes {
		server := rules.Controller.Servers.Of(node)
		if server == nil || rules.Ignores(node.Name) {
			continue
		}
		switch err := rules.CheckNode(addressing.Provided(node), server); {
		case err == nil:
		case sameNetwork && !addressing.Uninitialized(node):
			j.warn("Node %s: %v", node.Name, err)
		default:
			if len(causes) == 0 {
				first = plan.Step{}.Stopped(err)
			}
			causes = append(causes, fmt.Sprintf("Node %s: %v", node.Name, err))
		}
	}
	if len(causes) == 0 {
		return nil
	}
	return plan.Failf(first.Reason, "%s", plan.Listed(causes, "; ")).Thenf("%s", first.Next)
}

// awaitNodes returns the task that waits until the controller has initialized every Node, if any needs that.
func (j *job) awaitNodes(ctx context.Context, needs []*plan.Task) []*plan.Task {
	pending := func(nodes []*corev1.Node) (names []string) {
		for _, node := range nodes {
			if addressing.Uninitialized(node) && !slices.Contains(j.settings.CCM.IgnoreNodes, node.Name) {
				names = append(names, node.Name)
			}
		}
		return names
	}
	nodes, _ := j.listNodes(ctx) // The check has read them.
	left := pending(nodes)
	if len(left) == 0 {
		return nil
	}
	return []*plan.Task{{Step: plan.Step{Target: j.target(), Action: plan.Wait, Detail: "it initializes " + plan.Count(len(left), "Node")}, Needs: needs, Do: func(ctx context.Context) error {
		err := kube.Await(ctx, func(ctx context.Context) (bool, error) {
			nodes, err := j.client.Nodes().List(ctx, "", "")
			if err == nil {
				left = pending(nodes)
			}
			return len(left) == 0, kube.UnlessPassing(err)
		})
		if err != nil {
			return plan.Failf(reason.NotReady, "Node %s is not initialized: %w", plan.Listed(left, ", "), err).Thenf("see `kubectl logs -n kube-system deployment/%s`", ccmDeployment)
		}
		return nil
	}}}
}

func strandedByCCM(ctx context.Context, j *job) ([]string, error) {
	var names []string
	err := kube.As[corev1.Service](j.client.Objects(corev1.SchemeGroupVersion.WithKind("Service"))).Each(ctx, "", "", func(service *corev1.Service, _ []byte) {
		if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
			names = append(names, service.Namespace+"/"+service.Name)
		}
	})
	return append(strands(names, "the load balancers of these Services, which go on costing money"), "new Nodes stay uninitialized"), err
}
