package addons

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

func flannel() addon {
	return addon{
		name: flannelName, first: true, images: []string{"flannel", "mirrored-flannelcni-flannel"},
		main:   containerRef{"DaemonSet", "kube-flannel-ds", "kube-flannel"},
		render: renderFlannel, check: refuseOtherCNI, stranded: strandedByCNI,
	}
}

func calico() addon {
	return addon{
		name: calicoName, first: true, images: []string{"calico/node", "calico-node"},
		main:   containerRef{"DaemonSet", "calico-node", "calico-node"},
		render: renderCalico, check: refuseOtherCNI, stranded: strandedByCNI,
	}
}

func isCNI(name string) bool { return name == flannelName || name == calicoName }

func renderFlannel(ctx context.Context, j *job) (bundle.Objects, error) {
	settings := j.settings.Flannel
	pods, err := j.podRanges(ctx, settings.PodCIDR)
	if err != nil {
		return nil, err
	}
	if err := j.checkCNIRanges(ctx, pods); err != nil {
		return nil, err
	}
	chosen, err := j.choosePodInterface(ctx)
	if err != nil {
		return nil, err
	}
	objects, err := j.manifests(ctx, settings.Release, 0)
	if err != nil {
		return nil, err
	}
	backend, err := j.flannelBackend(ctx, objects.Find("ConfigMap", "kube-flannel-cfg"))
	if err != nil {
		return nil, err
	}
	return objects, j.unexpected(cmp.Or(
		bundle.Edit(objects, "ConfigMap", "kube-flannel-cfg", func(config *corev1.ConfigMap) error {
			conf := map[string]any{}
			if err := json.Unmarshal([]byte(config.Data["net-conf.json"]), &conf); err != nil {
				return err
			}
			if backend != nil {
				conf["Backend"] = backend
			}
			v4, v6 := byFamily(pods)
			conf["Network"] = v4
			if v6 != "" {
				conf["EnableIPv4"], conf["EnableIPv6"], conf["IPv6Network"] = v4 != "", true, v6
			}
			encoded, err := json.MarshalIndent(conf, "", "  ")
			config.Data["net-conf.json"] = string(encoded) + "\n"
			return err
		}),
		editPod(objects, "DaemonSet", "kube-flannel-ds", "kube-flannel", func(_ *corev1.PodSpec, container *corev1.Container) {
			setFlannelInterface(container, settings.Interface, chosen)
		}),
	))
}

// setFlannelInterface tells flannel where to send pod traffic. Left alone it takes the default route, which on Hetzner is public.
func setFlannelInterface(container *corev1.Container, own string, chosen podInterface) {
	if chosen == (podInterface{}) {
		hostIP := &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.hostIP"}}
		container.Env = append(container.Env, corev1.EnvVar{Name: "NODE_IP", ValueFrom: hostIP})
	}
	switch {
	case own != "":
		container.Args = append(container.Args, "--iface="+literal(own))
	case chosen.towards.IsValid():
		container.Args = append(container.Args, "--iface-can-reach="+chosen.towards.String())
	case !chosen.defaultRoute:
		container.Args = append(container.Args, "--iface=$(NODE_IP)")
	}
}

// flannelBackend returns the one in use, if any. Another would cut the pods off, or end their encryption.
func (j *job) flannelBackend(ctx context.Context, config *kube.Object) (json.RawMessage, error) {
	if j.client == nil || config == nil {
		return nil, nil
	}
	live, err := j.client.ConfigMaps().Find(ctx, config.GetNamespace(), config.GetName())
	var conf struct{ Backend json.RawMessage }
	if live != nil {
		_ = json.Unmarshal([]byte(live.Data["net-conf.json"]), &conf) // A broken one is repaired.
	}
	return conf.Backend, err
}

func renderCalico(ctx context.Context, j *job) (bundle.Objects, error) {
	settings, variant := j.settings.Calico, 0
	if settings.Encapsulation == "ipip" {
		variant = 1
	}
	pods, err := j.podRanges(ctx, settings.PodCIDR)
	if err != nil {
		return nil, err
	}
	v4, v6 := byFamily(pods)
	if v6 != "" {
		return nil, plan.Failf(reason.InvalidSetting, "the pod range %s is IPv6, and this add-on sets Calico up for IPv4 only", v6).Thenf("choose flannel, or install Calico yourself")
	}
	detection, err := j.calicoDetection(ctx)
	if err != nil {
		return nil, err
	}
	objects, err := j.manifests(ctx, settings.Release, variant)
	if err != nil {
		return nil, err
	}
	return objects, j.unexpected(editPod(objects, "DaemonSet", "calico-node", "calico-node", func(_ *corev1.PodSpec, container *corev1.Container) {
		setEnv(container, map[string]string{"CALICO_IPV4POOL_CIDR": v4, detectionVariable: detection})
		if variant == 0 {
			// Upstream's CrossSubnet sends bare pod packets within a subnet, which Hetzner's networks drop.
			setEnv(container, map[string]string{"CALICO_IPV4POOL_VXLAN": "Always"})
		}
	}))
}

const (
	detectionVariable = "IP_AUTODETECTION_METHOD"
	// publicGateway is what the public interface of every Hetzner server leads to.
	publicGateway = "172.31.1.1"
)

// calicoDetection returns how Calico finds each Node's address. A cloud controller with no network gives Nodes no InternalIP.
func (j *job) calicoDetection(ctx context.Context) (string, error) {
	controller, err := j.controllerSettings(ctx)
	if err != nil {
		return "", err
	}
	chosen, err := j.choosePodInterface(ctx)
	switch {
	case chosen.towards.IsValid():
		return "can-reach=" + chosen.towards.String(), err
	case chosen.defaultRoute, controller != nil && controller.Network == "":
		return "can-reach=" + publicGateway, err
	default:
		return "kubernetes-internal-ip", err
	}
}

func refuseOtherCNI(ctx context.Context, j *job) error {
	all := slices.Concat(flannel().images, calico().images, []string{"cilium", "weave-kube", "kube-router"})
	others, err := j.running(ctx, slices.DeleteFunc(all, func(image string) bool { return slices.Contains(j.images, image) })...)
	if err != nil {
		return err
	}
	const next = "a cluster can have only one CNI: remove that one first, and restart every pod afterwards"
	if len(others) > 0 {
		return plan.Failf(reason.OtherCNI, "%s is another CNI", others[0].target()).Thenf(next)
	}
	nodes, err := j.listNodes(ctx)
	own, _ := j.running(ctx, j.images...)
	for _, node := range nodes {
		if isK3s(node) && node.Annotations["flannel.alpha.coreos.com/backend-type"] != "" && len(own) == 0 {
			return plan.Failf(reason.OtherCNI, "Node %s runs the flannel that is built into k3s, which --flannel-backend=none turns off", node.Name).Thenf(next)
		}
		if isK3s(node) && j.name == flannelName && len(own) == 0 {
			return plan.Failf(reason.UnsupportedCluster, "Node %s runs k3s, which without its own flannel lacks the plugins bridge and portmap that this one needs", node.Name).
				Thenf("use the flannel that is built into k3s, or calico")
		}
	}
	return err
}

func strandedByCNI(ctx context.Context, j *job) ([]string, error) {
	nodes, err := j.listNodes(ctx)
	return []string{"pods on " + plan.Count(len(nodes), "Node") + " lose their network, and the CNI's files stay on the hosts"}, err
}
