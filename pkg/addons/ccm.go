package addons

import (
	"context"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

const (
	ccmDeployment      = "hcloud-cloud-controller-manager"
	uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"
)

var cloudServerID = regexp.MustCompile(`^hcloud://\d+$`)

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
	var pods []netip.Prefix
	if settings.Network != "" {
		var err error
		if pods, err = j.podRanges(ctx, settings.PodCIDR); err != nil {
			return nil, err
		}
		variant, j.shared = 1, map[string]string{networkKey: settings.Network}
	}
	objects, err := j.manifests(ctx, settings.Release, variant)
	if err != nil {
		return nil, err
	}
	if version.MustParseSemantic(j.record.Version).LessThan(version.MustParseSemantic("1.30.1")) {
		j.warn("releases before v1.30.1 crash against today's Hetzner API")
	}
	return objects, j.unexpected(editPod(objects, "Deployment", ccmDeployment, ccmDeployment, func(_ *corev1.PodSpec, container *corev1.Container) {
		isRange := func(arg string) bool { return strings.HasPrefix(arg, "--cluster-cidr=") }
		container.Command, container.Args = slices.DeleteFunc(container.Command, isRange), slices.DeleteFunc(container.Args, isRange)
		if len(pods) > 0 {
			container.Args = append(container.Args, "--cluster-cidr="+joinRanges(pods))
		}
		balancers := settings.LoadBalancers
		setEnv(container, map[string]string{
			"HCLOUD_NETWORK_ROUTES_ENABLED":        boolText(settings.Routes),
			"HCLOUD_LOAD_BALANCERS_ENABLED":        boolText(balancers.Enabled),
			"HCLOUD_LOAD_BALANCERS_LOCATION":       strings.ToLower(balancers.Location),
			"HCLOUD_LOAD_BALANCERS_NETWORK_ZONE":   strings.ToLower(balancers.NetworkZone),
			"HCLOUD_LOAD_BALANCERS_TYPE":           strings.ToLower(balancers.Type),
			"HCLOUD_LOAD_BALANCERS_USE_PRIVATE_IP": boolText(balancers.UsePrivateIP),
		})
	}))
}

func checkCCM(ctx context.Context, j *job) error {
	project, err := j.project(ctx)
	if err != nil {
		return err
	}
	var problems plan.Problems
	if j.settings.CCM.Network != "" {
		problems.Add(j.checkNetwork(ctx, project))
	}
	if location := j.settings.CCM.LoadBalancers.Location; location != "" {
		problems.Add(project.CheckLocation(ctx, strings.ToLower(location)))
	}
	problems.Add(j.checkNodes(ctx, project))
	return problems.Err()
}

func (j *job) checkNetwork(ctx context.Context, project *hetzner.Project) error {
	settings := j.settings.CCM
	network, err := project.Network(ctx, settings.Network)
	if err != nil || !ptr.Deref(settings.Routes, true) {
		return err
	}
	pods, err := j.podRanges(ctx, settings.PodCIDR)
	for _, prefix := range pods {
		if prefix.Addr().Is4() && (!prefix.Addr().IsPrivate() || slices.ContainsFunc(network.Subnets, prefix.Overlaps)) {
			return plan.Failf("InvalidSetting", "the network %s cannot route the pod range %s, which has to be private and clear of its subnets %v", settings.Network, prefix, network.Subnets).
				Thenf("add --set hcloud-ccm.routes=false, if your CNI needs no routes")
		}
	}
	return err
}

func isCloudServer(node *corev1.Node) bool { return cloudServerID.MatchString(node.Spec.ProviderID) }

func uninitialized(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == uninitializedTaint })
}

// checkNodes refuses Nodes that the controller would never initialize, or would delete.
func (j *job) checkNodes(ctx context.Context, project *hetzner.Project) error {
	nodes, err := j.listNodes(ctx)
	if err != nil {
		return err
	}
	servers, err := project.Servers(ctx)
	if err != nil {
		return err
	}
	var unmatched, internal []string
	for _, node := range nodes {
		switch id := node.Spec.ProviderID; {
		case slices.Contains(j.settings.CCM.IgnoreNodes, node.Name), strings.HasPrefix(id, "hrobot://"), strings.HasPrefix(id, "hcloud://bm-"):
		case isCloudServer(node) && j.old != nil: // Its server may just have been deleted.
		case id != "" && !isCloudServer(node):
			internal = append(internal, fmt.Sprintf("%s (providerID %s)", node.Name, id))
		case !servers.Has(node):
			unmatched = append(unmatched, node.Name)
		case id == "" && !uninitialized(node):
			internal = append(internal, node.Name)
		}
	}
	var problems plan.Problems
	if len(unmatched) > 0 {
		problems.Add(plan.Failf("NodeWithoutServer", "no server in %s matches Node %s: either the server's name is not the Node's, or the token is of another project", project, plan.Listed(unmatched, ", ")).
			Thenf("rename the server, or use the right project's token; hcloud-ccm.ignoreNodes passes over a Node"))
	}
	if len(internal) > 0 {
		problems.Add(plan.Failf("NotExternal", "Node %s did not register with the external cloud provider", plan.Listed(internal, ", ")).
			Thenf("give its kubelet --cloud-provider=external, and k3s also --disable-cloud-controller, then register it again; hcloud-ccm.ignoreNodes passes over a Node"))
	}
	return problems.Err()
}

// awaitNodes returns the task that waits until the controller has initialized every Node, if any needs that.
func (j *job) awaitNodes(ctx context.Context, needs []*plan.Task) []*plan.Task {
	pending := func(nodes []*corev1.Node) (names []string) {
		for _, node := range nodes {
			if uninitialized(node) && !slices.Contains(j.settings.CCM.IgnoreNodes, node.Name) {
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
			return plan.Failf("NotReady", "Node %s is not initialized: %w", plan.Listed(left, ", "), err).Thenf("see `kubectl logs -n kube-system deployment/%s`", ccmDeployment)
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
