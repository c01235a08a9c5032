package addons

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machines/kubectl-machines/manifests"
	"github.com/kubectl-machines/kubectl-machines/pkg/addressing"
	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

const (
	poolsSecret = "cluster-autoscaler-pools"
	poolsKey    = "config"
	// firstMinorWithFile is the first autoscaler that reads its pools from a file, and not from a variable.
	firstMinorWithFile = 33
	// maxEnvSize is the kernel's limit for one variable, less room for its name.
	maxEnvSize = 128<<10 - 64
)

func autoscaler() addon {
	return addon{
		name: autoscalerName, images: []string{autoscalerName}, tokenUser: autoscalerName,
		main:   containerRef{"Deployment", autoscalerName, autoscalerName},
		render: renderAutoscaler, check: checkAutoscaler, stranded: strandedByAutoscaler,
	}
}

// poolsConfig is the autoscaler's own format.
type poolsConfig struct {
	Images      map[string]string     `json:"imagesForArch"`
	NodeConfigs map[string]poolConfig `json:"nodeConfigs"`
}

type poolConfig struct {
	CloudInit string            `json:"cloudInit"`
	Labels    map[string]string `json:"labels,omitempty"`
	Taints    []corev1.Taint    `json:"taints,omitempty"`
	Images    map[string]string `json:"imagesForArch,omitempty"`
}

func forBothArchitectures(image string) map[string]string {
	return map[string]string{"amd64": image, "arm64": image}
}

// poolName has a prefix because the autoscaler claims every server of that pool name in the project.
func (j *job) poolName(pool clusterfile.Pool) string { return j.record.Cluster + "-" + pool.Name }

func renderAutoscaler(ctx context.Context, j *job) (bundle.Objects, error) {
	settings := j.settings.Autoscaler
	pin, err := j.pin(clusterfile.Release{Version: settings.Version})
	if err != nil {
		return nil, err
	}
	if len(settings.Pools) == 0 || j.record.Cluster == "" {
		return nil, plan.Failf(reason.InvalidSetting, "it needs the cluster's name and at least one pool").Thenf("give them in a file with -f; `kubectl machines explain addons.cluster-autoscaler` lists the keys")
	}
	if err := j.checkPoolSettings(); err != nil {
		return nil, err
	}
	controller, err := j.controllerSettings(ctx)
	if err != nil {
		return nil, err
	}
	if controller != nil {
		settings.Network = cmp.Or(settings.Network, controller.Network)
	}
	j.record.Version = pin.version
	minor := version.MustParseSemantic(pin.version).Minor()
	config, objects, err := j.poolsConfig(ctx, minor)
	if err != nil {
		return nil, err
	}
	byFile := minor >= firstMinorWithFile
	if !byFile {
		config = base64.StdEncoding.AppendEncode(nil, config)
		if len(config) > maxEnvSize {
			return nil, plan.Failf(reason.TooLarge, "the pools take %d KiB, and autoscaler %s reads them from a variable of at most 128 KiB", len(config)>>10, pin.version).
				Thenf("use fewer pools or less cloud-init, or Kubernetes 1.33 or later")
		}
	}
	text, _ := manifests.Files.ReadFile("autoscaler.yaml") // It is embedded.
	own, err := bundle.Parse(text)
	if err != nil {
		return nil, err
	}
	objects = slices.Concat(objects, own, bundle.Objects{bundle.ObjectOf(&corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: poolsSecret},
		Data:       map[string][]byte{poolsKey: config},
	})})
	return objects, editPod(objects, "Deployment", autoscalerName, autoscalerName, func(pod *corev1.PodSpec, container *corev1.Container) {
		onControlPlane(pod) // So that the workers can go to zero.
		container.Image = cmp.Or(settings.ContainerImage, container.Image+":"+pin.version)
		for _, pool := range settings.Pools {
			container.Args = append(container.Args, fmt.Sprintf("--nodes=%d:%d:%s:%s:%s", pool.Min, pool.Max, pool.ServerType, pool.Location, j.poolName(pool)))
		}
		setEnv(container, map[string]string{
			"HCLOUD_NETWORK": settings.Network, "HCLOUD_FIREWALL": settings.Firewall, "HCLOUD_SSH_KEY": settings.SSHKey, "HCLOUD_PUBLIC_IPV4": boolText(settings.PublicIPv4),
		})
		mountPools(pod, container, byFile)
	})
}

// checkPoolSettings finds what the autoscaler would take without a word, and then never grow for.
// The file's own validation lets these pass, so that they do not stop commands that install nothing.
func (j *job) checkPoolSettings() error {
	var problems plan.Problems
	needName := func(key, value, example string) {
		if _, err := strconv.Atoi(value); err == nil {
			problems.Add(plan.Failf(reason.InvalidSetting, "%s: %s is a numeric ID, and the autoscaler needs a name", key, value).
				Thenf("write its name, such as %s", example))
		}
	}
	for i, pool := range j.settings.Autoscaler.Pools {
		key := fmt.Sprintf("addons.%s.pools[%d]", autoscalerName, i)
		needName(key+".serverType", pool.ServerType, "cx23")
		needName(key+".location", pool.Location, "nbg1")
		if pool.Max == 0 {
			j.warn("pool %s never gets a server, because %s.max is missing or 0", pool.Name, key)
		}
	}
	return problems.Err()
}

func mountPools(pod *corev1.PodSpec, container *corev1.Container, byFile bool) {
	if !byFile {
		container.Env = append(container.Env, corev1.EnvVar{Name: "HCLOUD_CLUSTER_CONFIG", ValueFrom: &corev1.EnvVarSource{
			SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: poolsSecret}, Key: poolsKey},
		}})
		return
	}
	pod.Volumes = []corev1.Volume{{Name: "pools", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: poolsSecret}}}}
	container.VolumeMounts = []corev1.VolumeMount{{Name: "pools", MountPath: "/etc/pools", ReadOnly: true}}
	setEnv(container, map[string]string{"HCLOUD_CLUSTER_CONFIG_FILE": "/etc/pools/" + poolsKey})
}

// poolsConfig also returns the objects that the pools' cloud-init relies on.
func (j *job) poolsConfig(ctx context.Context, minor uint) ([]byte, bundle.Objects, error) {
	settings := j.settings.Autoscaler
	config := poolsConfig{Images: forBothArchitectures(cmp.Or(settings.Image, clusterfile.DefaultImage)), NodeConfigs: map[string]poolConfig{}}
	userData := &userData{job: j}
	var problems plan.Problems
	for _, pool := range settings.Pools {
		// The autoscaler's idea of an empty pool's Node lacks this label, which many pods select.
		entry := poolConfig{Labels: labels.Merge(labels.Set{corev1.LabelOSStable: "linux"}, pool.Labels), Taints: clusterfile.Taints(pool.Taints)}
		var err error
		entry.CloudInit, err = userData.of(ctx, pool)
		problems.Add(err)
		if pool.Image != "" {
			entry.Images = forBothArchitectures(pool.Image)
			if minor < 34 {
				problems.Add(plan.Failf(reason.InvalidSetting, "pool %s has an image of its own, which autoscaler %s ignores", pool.Name, j.record.Version).Thenf("set one image for all pools"))
			}
		}
		if minor < firstMinorWithFile && pool.CloudInitFile == "" {
			entry.CloudInit = kubeadm.Compressed(entry.CloudInit)
		}
		config.NodeConfigs[j.poolName(pool)] = entry
	}
	return manifest.MustJSON(config), userData.objects(), problems.Err()
}

// checkAutoscaler looks up every name, since the autoscaler ignores some that do not exist.
func checkAutoscaler(ctx context.Context, j *job) error {
	project, err := j.project(ctx)
	if err != nil {
		return err
	}
	settings := j.settings.Autoscaler
	var problems plan.Problems
	problems.Add(j.checkPoolAddresses(ctx, project))
	if settings.Firewall != "" {
		_, err := project.Firewall(ctx, settings.Firewall)
		problems.Add(err)
	}
	if settings.SSHKey != "" {
		problems.Add(project.CheckSSHKey(ctx, settings.SSHKey))
	}
	for _, pool := range settings.Pools {
		if err := j.checkPoolServers(ctx, project, pool); err != nil {
			problems.Add(fmt.Errorf("pool %s: %w", pool.Name, err))
		}
	}
	stranded, err := j.serversOfOldPools(ctx, settings.Pools)
	for _, text := range stranded {
		j.warn("%s", text)
	}
	problems.Add(err)
	return problems.Err()
}

// checkPoolServers refuses a pool whose servers can never be ordered. A shortage or a coming retirement is a warning.
func (j *job) checkPoolServers(ctx context.Context, project *hetzner.Project, pool clusterfile.Pool) error {
	offer, err := project.Offer(ctx, pool.ServerType, pool.Location)
	switch {
	case (err != nil || offer.OffSale()) && j.isInstalled(pool):
		// That must not hold up the renewal of the pool's join token.
		if err != nil {
			j.warn("pool %s was not checked: %v", pool.Name, err)
		} else {
			j.warn("pool %s cannot grow: %s", pool.Name, offer.Warning())
		}
		return nil
	case err != nil:
		return err
	case offer.OffSale():
		return offer.Err()
	case offer.Availability != hetzner.OnSale:
		j.warn("pool %s: %s", pool.Name, offer.Warning())
	}
	_, err = project.ImageID(ctx, cmp.Or(pool.Image, j.settings.Autoscaler.Image, clusterfile.DefaultImage), pool.ServerType)
	return err
}

// isInstalled reports whether the installed autoscaler has a pool of that server type and location.
func (j *job) isInstalled(pool clusterfile.Pool) bool {
	if j.old == nil {
		return false
	}
	old, err := j.old.settings(j.name)
	return err == nil && slices.ContainsFunc(old.Autoscaler.Pools, func(known clusterfile.Pool) bool {
		return known.ServerType == pool.ServerType && known.Location == pool.Location
	})
}

// checkPoolAddresses refuses pools whose servers would be paid for, and take no pods.
func (j *job) checkPoolAddresses(ctx context.Context, project *hetzner.Project) error {
	settings, rules := j.settings.Autoscaler, j.rules(ctx)
	network, err := project.Network(ctx, settings.Network)
	if err := cmp.Or(err, rules.Unknown); err != nil {
		return err
	}
	var problems plan.Problems
	if rules.Controller == nil {
		problems.Add(j.checkWithoutController(ctx))
	}
	zones := map[string]string{}
	for _, pool := range settings.Pools {
		var err error
		if network != nil && zones[pool.Location] == "" {
			zones[pool.Location], err = project.ZoneOf(ctx, pool.Location)
		}
		if err == nil {
			err = rules.CheckPool(addressing.Pool{
				Location: pool.Location, Zone: zones[pool.Location], Network: network,
				PublicIPv4: ptr.Deref(settings.PublicIPv4, true), OwnCloudInit: pool.CloudInitFile != "",
			})
		}
		if err != nil {
			problems.Add(fmt.Errorf("pool %s: %w", pool.Name, err))
		}
	}
	return problems.Err()
}

// checkWithoutController only warns where Nodes show that a controller is at work, as one outside the cluster may be.
func (j *job) checkWithoutController(ctx context.Context) error {
	const cause = "the pools' servers take pods only once hcloud-ccm has initialized their Nodes, and it is not installed"
	nodes, err := j.listNodes(ctx)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(nodes, addressing.IsHetzner) {
		return plan.Failf(reason.NoCloudController, cause).Thenf("add hcloud-ccm to the add-ons")
	}
	j.warn(cause)
	return nil
}

// serversOfOldPools names the servers of the running autoscaler's pools, but for those that stay.
func (j *job) serversOfOldPools(ctx context.Context, staying []clusterfile.Pool) ([]string, error) {
	if j.client == nil {
		return nil, nil
	}
	live, err := j.client.Deployments().Find(ctx, metav1.NamespaceSystem, autoscalerName)
	if live == nil {
		return nil, err
	}
	var names []string
	for _, name := range poolsOf(live) {
		if slices.ContainsFunc(staying, func(pool clusterfile.Pool) bool { return j.poolName(pool) == name }) {
			continue
		}
		project, err := j.project(ctx)
		if err != nil {
			return nil, err
		}
		servers, err := project.Servers(ctx)
		if err != nil {
			return nil, err
		}
		for _, server := range servers.Labelled(PoolLabel, name) {
			names = append(names, server.Name)
		}
	}
	return strands(names, "these servers, which go on running and are no longer scaled"), nil
}

func strandedByAutoscaler(ctx context.Context, j *job) ([]string, error) {
	return j.serversOfOldPools(ctx, nil)
}
