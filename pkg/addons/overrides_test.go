package addons_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

const (
	flannelSet = "apps/v1 DaemonSet kube-system/kube-flannel-ds"
	calicoSet  = "apps/v1 DaemonSet kube-system/calico-node"
	upgrader   = "apps/v1 Deployment kube-system/system-upgrade-controller"
	// proxyURL is only ever text: nothing in these tests runs a pod.
	proxyURL = "http://ops:hunter2@127.0.0.1:3128"
)

// container returns a workload's first container.
func (c *cluster) container(workload string) corev1.Container {
	c.T.Helper()
	return testenv.As[appsv1.Deployment](c.T, c.Get(named(workload))).Spec.Template.Spec.Containers[0]
}

func (c *cluster) commandLine(workload string) []string {
	container := c.container(workload)
	return slices.Concat(container.Command, container.Args)
}

// variables returns NAME=VALUE, NAME<secret/NAME/KEY or NAME<configmap/NAME/KEY, in the container's order.
func (c *cluster) variables(workload string) (texts []string) {
	for _, variable := range c.container(workload).Env {
		switch from := variable.ValueFrom; {
		case from != nil && from.SecretKeyRef != nil:
			texts = append(texts, variable.Name+"<secret/"+from.SecretKeyRef.Name+"/"+from.SecretKeyRef.Key)
		case from != nil && from.ConfigMapKeyRef != nil:
			texts = append(texts, variable.Name+"<configmap/"+from.ConfigMapKeyRef.Name+"/"+from.ConfigMapKeyRef.Key)
		default:
			texts = append(texts, variable.Name+"="+variable.Value)
		}
	}
	return texts
}

// hasVariables fails the test unless the workload has each of these once.
func (c *cluster) hasVariables(workload string, wanted ...string) {
	c.T.Helper()
	for _, text := range wanted {
		start := text[:strings.IndexAny(text, "=<")]
		same := slices.DeleteFunc(c.variables(workload), func(other string) bool {
			return other[:strings.IndexAny(other, "=<")] != start
		})
		testenv.Equal(c.T, "the variable "+start, same, []string{text})
	}
}

func inventoryOf(addon string) string {
	return "v1 ConfigMap kube-system/kubectl-machines-addon-" + addon
}

func flannelWith(container, netConf string) string {
	return workload("DaemonSet", "kube-system", "kube-flannel-ds", "kube-flannel", container) +
		fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: kube-system, name: kube-flannel-cfg}, data: {net-conf.json: %q}}\n---\n", netConf)
}

func calicoWith(container string) string {
	return workload("DaemonSet", "kube-system", "calico-node", "calico-node", container)
}

func upgraderWith(container string) string {
	return workload("Deployment", "kube-system", "system-upgrade-controller", "system-upgrade-controller", container)
}

// madeUp is an add-on with a release of our own, whose main container has these fields.
type madeUp struct {
	workload string
	manifest func(container string) string
}

func madeUpAddons() map[string]madeUp {
	return map[string]madeUp{
		"hcloud-ccm": {ccm, ccmManifest},
		"hcloud-csi": {csi, func(container string) string { return strings.Replace(csiManifest(""), usesToken, container, 1) }},
		"flannel":    {flannelSet, func(container string) string { return flannelWith(container, "{}") }},
		"calico":     {calicoSet, calicoWith},
		"cluster-autoscaler": {autoscaler, func(container string) string {
			return workload("Deployment", "kube-system", "cluster-autoscaler", "cluster-autoscaler", container)
		}},
		"system-upgrade-controller": {upgrader, upgraderWith},
	}
}

// anyRelease returns the arguments that install an add-on from one manifest.
func (c *cluster) anyRelease(addon, manifest string) []string {
	switch addon {
	case "cluster-autoscaler":
		return c.pools(small)
	case "system-upgrade-controller":
		return c.release(addon, "v9.0.0", manifest, binding("a", "view"), binding("b", "view"), binding("c", "view"))
	default:
		return c.release(addon, "v9.0.0", manifest)
	}
}

func sets(addon string, settings ...string) (args []string) {
	for _, setting := range settings {
		args = append(args, "--set", addon+"."+setting)
	}
	return args
}

func TestEveryAddonTakesFlagsAndVariables(t *testing.T) {
	for name, addon := range madeUpAddons() {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			release := c.anyRelease(name, addon.manifest(`command: [run, --v, "1"], args: [-log_format=text], env: [{name: A, value: a}, {name: B, value: b}]`))
			c.install("", append(release, sets(name,
				"extraArgs=[--v=4, '--log-format=$(json)']", "env.A=[::]:80", "env.a=1.10", "env.x.y={b}",
				"envValueFrom.B={secretKeyRef: {name: site, key: b}}",
				"envValueFrom.c.d.configMapKeyRef.name=site", "envValueFrom.c.d.configMapKeyRef.key=c")...)...).Exits(0)
			line := strings.Join(c.commandLine(addon.workload), " ")
			testenv.Contains(t, line, "--v=4 --log-format=$$(json)")
			testenv.Lacks(t, line, "--v 1", "log_format")
			c.hasVariables(addon.workload, "A=[::]:80", "a=1.10", "x.y={b}", "B<secret/site/b", "c.d<configmap/site/c")
			c.Settled(c.args("install")...)
		})
	}
}

func TestTheLatestWayToGiveAVariableWins(t *testing.T) {
	c := newCluster(t)
	file := func(settings string) string {
		return testenv.WriteFile(t, "cluster.yaml", "name: prod\naddons: {hcloud-csi: "+settings+"}")
	}
	c.install("-f "+file("{env: {A: 1.10, B: no}}"), c.csi()...).Exits(0)
	c.hasVariables(csi, "A=1.10", "B=no")
	c.install("", sets("hcloud-csi", "envValueFrom.A={secretKeyRef: {name: site, key: a}}", "env.C=c")...).Exits(0)
	c.hasVariables(csi, "A<secret/site/a", "B=no")
	c.install("-f " + file("{env: {A: again}, envValueFrom: {C: {configMapKeyRef: {name: site, key: c}}}}")).Exits(0)
	c.hasVariables(csi, "A=again", "C<configmap/site/c")
	c.install("", sets("hcloud-csi", "env.D=d")...).Exits(0)
	c.install("", sets("hcloud-csi", "env={D: 0755, E: no}")...).Exits(0)
	c.hasVariables(csi, "D=0755", "E=no")
}

func TestFlagsThatDoNotSimplyReplace(t *testing.T) {
	c := newCluster(t)
	c.install("", c.pools(small+", extraArgs: ['--nodes=0:1:cx23:nbg1:own']")...).Exits(0)
	testenv.Contains(t, c.text(autoscaler), "nbg1:prod-small", "nbg1:own")

	c.install("--set flannel.extraArgs=--iface-regex=^en", c.anyRelease("flannel", flannelWith("", "{}"))...).Exits(0)
	testenv.Equal(t, "flannel's flags", c.commandLine(flannelSet), []string{"--iface-regex=^en"})
	c.Apply("addons", "uninstall", "flannel").Exits(0)

	c.install("--set calico.extraArgs=--a", c.anyRelease("calico", calicoWith(""))...).Exits(0).Says("Calico reads its own settings from env")
	testenv.Equal(t, "calico's command", c.commandLine(calicoSet), []string{"start_runit", "--a"})
}

// The order is the first release's: another would restart the controller.
func TestTheCloudControllersKeysFollowAndOutrankEnv(t *testing.T) {
	c := newCluster(t)
	settings := sets("hcloud-ccm", "loadBalancers.location=nbg1", "env.HCLOUD_LOAD_BALANCERS_LOCATION=hel1", "env.Z=z", "env.A=a")
	c.install("", c.ccm(settings...)...).Exits(0).Says("not used, because hcloud-ccm.loadBalancers.location is set")
	testenv.Equal(t, "the variables", c.variables(ccm), []string{"HCLOUD_TOKEN<secret/hcloud/token", "A=a", "Z=z", "HCLOUD_LOAD_BALANCERS_LOCATION=nbg1"})
}

func TestBadFlagsAndVariablesAreRefused(t *testing.T) {
	c := newCluster(t)
	for setting, cause := range map[string]string{
		"env.HTTPS_PROXY=" + proxyURL:                      "envValueFrom.HTTPS_PROXY",
		"env.AWS_SECRET_ACCESS_KEY=hunter2":                "stored in clear text",
		"extraArgs=--proxy=" + proxyURL:                    "--proxy=*** holds a secret",
		"extraArgs=[--password, hunter2]":                  "--password *** holds a secret",
		"extraArgs=[--controllers=a,b]":                    "in quotes if it has a comma",
		"extraArgs=--v 4":                                  "as --name=value",
		"envValueFrom.A={}":                                "either a secretKeyRef or a configMapKeyRef",
		"envValueFrom.A={fieldRef: {}}":                    `unknown key "fieldRef"`,
		"envValueFrom.A.secretKeyRef.name=a":               "secretKeyRef.key: it is needed",
		"envValueFrom.B={secretKeyRef: {name: a, key: b}}": "give it only once",
	} {
		args := c.csi(sets("hcloud-csi", setting, "env.B=b")...)
		c.refused(args, cause)
		output := c.install("", args...)
		testenv.Lacks(t, output.Stdout+output.Stderr, "hunter2")
	}
}

func TestASecretThatTheFirstReleaseStoredDrawsAWarning(t *testing.T) {
	c := newCluster(t)
	c.install("--set hcloud-csi.env.HTTPS_PROXY=replaced", c.csi()...).Exits(0)
	inventory := testenv.As[corev1.ConfigMap](t, c.Get(named(inventoryOf("hcloud-csi")))).Data["inventory.json"]
	c.Merge(named(inventoryOf("hcloud-csi")), fmt.Sprintf("data: {inventory.json: %q}", strings.Replace(inventory, "replaced", proxyURL, 1)))
	testenv.Lacks(t, c.Run(c.args("diff")...).Exits(1).Stdout, "hunter2")
	c.install("").Exits(0).Says("env.HTTPS_PROXY holds a secret in clear text")
	c.hasVariables(csi, "HTTPS_PROXY="+proxyURL)

	c.install("", sets("hcloud-csi", "envValueFrom.HTTPS_PROXY={secretKeyRef: {name: site, key: proxy}}")...).Exits(0)
	testenv.Lacks(t, c.text(csi)+c.text(inventoryOf("hcloud-csi")), "hunter2")
}

func TestRotationFreesTheHostPortFirst(t *testing.T) {
	c := newCluster(t)
	c.install("", c.ccm()...).Exits(0)
	c.Merge(named(ccm), "spec: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}}, template: {spec: {hostNetwork: true}}}")
	c.Vars["HCLOUD_TOKEN"] = strings.Repeat("n", 64)
	c.Cloud.Project(c.Vars["HCLOUD_TOKEN"])
	c.Apply("addons", "rotate-token").Exits(0)
	testenv.Contains(t, c.text(ccm), `"maxSurge":0,"maxUnavailable":1`)
}
