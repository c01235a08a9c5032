package addons_test

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

const siteObjects = `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: kube-system, name: site}, data: {ZONE: a, network: net$prod, routes: "false"}}
---
{apiVersion: v1, kind: Secret, metadata: {namespace: kube-system, name: site}, stringData: {LOGIN: hunter2}}
---
`

// forgetMovedSecrets deletes the Secret that a take-over makes, which outlives the add-on.
func (c *cluster) forgetMovedSecrets(addon string) {
	c.Delete(named("v1 Secret kube-system/kubectl-machines-addon-" + addon + "-env"))
}

func TestEveryAddonKeepsFlagsAndVariables(t *testing.T) {
	for name, addon := range madeUpAddons() {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.forgetMovedSecrets(name)
			c.theirs(siteObjects + addon.manifest(`command: [run, --secure-port=10299, --v, "4"], args: [--note=$$5, --same],
  envFrom: [{configMapRef: {name: site}, prefix: X_}, {secretRef: {name: site}}],
  env: [{name: HTTPS_PROXY, value: "`+proxyURL+`"}, {name: no_proxy, value: "[::1]"}, {name: NO_PROXY, value: b}, {name: SAME, value: a},
    {name: FROM, valueFrom: {configMapKeyRef: {name: site, key: ZONE}}}]`))
			args := c.anyRelease(name, addon.manifest(`command: [run], args: [--same, --v=1], env: [{name: SAME, value: a}]`))
			diff := c.Run(c.args("diff --adopt", args...)...).Exits(1)
			output := c.install("--adopt --as="+c.DocumentedUser("addons"), args...).Exits(0).Says("keeps these as settings: ", "--secure-port=10299", "moves HTTPS_PROXY")
			testenv.Lacks(t, diff.Stdout+diff.Stderr+output.Stdout+output.Stderr+c.text(addon.workload)+c.text(inventoryOf(name)), "hunter2")
			moved := "kubectl-machines-addon-" + name + "-env"
			testenv.Equal(t, "the moved value", c.secret(moved, "HTTPS_PROXY"), proxyURL)
			c.Settled(c.args("install")...)

			c.install("", sets(name, "extraArgs=--other")...).Exits(0)
			line := strings.Join(c.commandLine(addon.workload), " ")
			testenv.Contains(t, line, "--secure-port=10299 --v 4 --note=$$5", "--other")
			testenv.Lacks(t, line, "--v=1")
			c.hasVariables(addon.workload, "HTTPS_PROXY<secret/"+moved+"/HTTPS_PROXY", "no_proxy=[::1]", "NO_PROXY=b",
				"FROM<configmap/site/ZONE", "X_ZONE<configmap/site/ZONE", "LOGIN<secret/site/LOGIN")

			c.install("", sets(name, "extraArgs=", "env.NO_PROXY=", "envValueFrom.FROM=")...).Exits(0)
			testenv.Lacks(t, c.text(addon.workload), "10299", "NO_PROXY", `"FROM"`)
			c.hasVariables(addon.workload, "no_proxy=[::1]")
		})
	}
}

func TestWhatIsNotKeptIsNamed(t *testing.T) {
	c := newCluster(t)
	const role = `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: net}, rules: [%s]}`
	theirs := flannelWith(`args: [--kubeconfig-file=/own/config, "--node=$(NODE)", --etcd-password=hunter2],
  env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}], volumeMounts: [{name: own, mountPath: /own}], resources: {limits: {memory: 1Gi}}},
  {name: sidecar, image: localhost/sidecar, args: [--password, hunter2]`, `{"EnableNFTables": true, "Backend": {"Type": "wireguard", "PSK": "hunter2"}}`)
	theirs = strings.Replace(theirs, "spec: {containers", "spec: {nodeSelector: {rack: a}, tolerations: [{key: gpu, operator: Exists}], volumes: [{name: own, emptyDir: {}}], containers", 1)
	theirs = strings.Replace(theirs, "localhost/kube-flannel", "localhost/mirror/kube-flannel", 1)
	theirs = strings.Replace(theirs, " data: {", " data: {own: text, ", 1)
	c.theirs(theirs + fmt.Sprintf(role, `{apiGroups: [""], resources: [pods], verbs: [list]}`))

	args := c.anyRelease("flannel", flannelWith("args: [--ip-masq]", `{"EnableNFTables": false}`)+fmt.Sprintf(role, ""))
	diff := c.Run(c.args("diff --adopt", args...)...).Exits(1)
	output := c.install("--adopt", args...).Exits(0).Says(
		"args --kubeconfig-file=/own/config", "args --node=$(NODE)", "args --etcd-password=***", "adds containers[kube-flannel].args --ip-masq",
		"drops containers[kube-flannel].env[NODE]", "limits.memory 1Gi", "drops containers[sidecar]", "drops nodeSelector.rack a",
		`drops tolerations {"key":"gpu"`, "drops volumes[own]", "image from localhost/mirror/kube-flannel:v9",
		"drops data.own", "EnableNFTables from true to false", `drops rules {"apiGroups":[""],"resources":["pods"]`)
	testenv.Lacks(t, diff.Stdout+diff.Stderr+output.Stdout+output.Stderr+c.text(inventoryOf("flannel")), "hunter2")
	testenv.Lacks(t, c.text(flannelSet), "/own", "$(NODE)", "sidecar")
	testenv.Lacks(t, c.install("").Exits(0).Stderr, "drops")
}

func TestAnUnchangedInstallIsTakenOverWithoutAWord(t *testing.T) {
	c := newCluster(t)
	c.theirs(csiManifest("volumeBindingMode: WaitForFirstConsumer"))
	testenv.Lacks(t, c.install("--adopt", c.csi()...).Exits(0).Stderr, "keeps", "drops", "adds", "changes")
}

func TestAnAdoptedCloudControllerKeepsItsRoutes(t *testing.T) {
	const network = "{name: HCLOUD_NETWORK, value: net$prod}"
	for container, routes := range map[string]string{
		"env: [" + network + "]": "true",
		"env: [" + network + "], command: [run, --configure-cloud-routes=false]": "false",
		`env: [{name: HCLOUD_NETWORK, valueFrom: {configMapKeyRef: {name: site, key: network}}},
  {name: HCLOUD_NETWORK_ROUTES_ENABLED, valueFrom: {configMapKeyRef: {name: site, key: routes}}}]`: "false",
	} {
		t.Run(routes, func(t *testing.T) {
			c := newCluster(t)
			c.theirs(siteObjects + ccmManifest(container))
			c.install("--adopt", c.ccm()...).Exits(0).Says("network=net$prod", "routes="+routes)
			c.hasVariables(ccm, "HCLOUD_NETWORK_ROUTES_ENABLED="+routes)
			c.Settled(c.args("install")...)
		})
	}
}

func TestTheUsersSettingsOutrankWhatIsFound(t *testing.T) {
	c := newCluster(t)
	c.theirs(ccmManifest(`args: [--v=4], env: [{name: A, value: old}, {name: B, value: old}, {name: HCLOUD_LOAD_BALANCERS_TYPE, value: lb21}]`))
	c.install("--adopt", c.ccm(sets("hcloud-ccm", "extraArgs=--v=2", "env.A=new", "env.B=", "loadBalancers.type=lb11")...)...).Exits(0).
		Says("args --v=4", "env[A].value from old to new", "env[B]")
	testenv.Equal(t, "the flags", c.commandLine(ccm), []string{"--v=2"})
	testenv.Equal(t, "the variables", c.variables(ccm), []string{"HCLOUD_TOKEN<secret/hcloud/token", "A=new", "HCLOUD_LOAD_BALANCERS_TYPE=lb11"})
}

func TestAnAdoptedAutoscalerKeepsItsChoicesAndLeavesItsPools(t *testing.T) {
	c := newCluster(t)
	c.theirs(madeUpAddons()["cluster-autoscaler"].manifest(`command: [run, --stderrthreshold=info, "--nodes=1:10:CPX11:FSN1:pool1", --expander=price],
  env: [{name: HCLOUD_CLOUD_INIT, value: hunter2}, {name: HCLOUD_PUBLIC_IPV4, value: "true"}, {name: HCLOUD_IMAGE, value: ubuntu-24.04}]`))
	c.Merge(named(autoscaler), "spec: {replicas: 2}")
	output := c.install("--adopt", c.pools(small)...).Exits(0).
		Says("image=ubuntu-24.04", "publicIPv4=true", "FSN1:pool1", "env[HCLOUD_CLOUD_INIT]", "spec.replicas from 2 to 1")
	testenv.Contains(t, c.text(autoscaler), "--expander=price")
	testenv.Lacks(t, c.text(autoscaler), "pool1", "stderrthreshold", "HCLOUD_CLOUD_INIT")
	testenv.Lacks(t, output.Stdout+output.Stderr, "hunter2")
}

func TestFlannelKeepsItsInterfaces(t *testing.T) {
	for _, flags := range []string{"--iface=eth1", "--iface=eth1, --iface=eth2", "--iface-regex=^en"} {
		t.Run(flags, func(t *testing.T) {
			c := newCluster(t)
			c.theirs(flannelWith("args: ["+flags+"]", "{}"))
			c.install("--adopt", c.anyRelease("flannel", flannelWith("", "{}"))...).Exits(0)
			testenv.Equal(t, "the flags", strings.Join(c.commandLine(flannelSet), ", "), flags)
			c.install("--set flannel.interface=eth3").Exits(0)
			testenv.Equal(t, "the flags", c.commandLine(flannelSet), []string{"--iface=eth3"})
		})
	}
}

func TestTheUpgradersConfigMapIsKeptAsVariables(t *testing.T) {
	c := newCluster(t)
	manifest := func(data string) string {
		return upgraderWith("envFrom: [{configMapRef: {name: env}}]") +
			"{apiVersion: v1, kind: ConfigMap, metadata: {namespace: kube-system, name: env}, data: {SAME: a, " + data + "}}"
	}
	c.theirs(manifest(`INTERVAL: 1m, IMAGE: "rancher/kubectl:v1.21.9"`))
	c.install("--adopt", c.anyRelease("system-upgrade-controller", manifest(`INTERVAL: 15m, IMAGE: "rancher/kubectl:v1.30.3"`))...).Exits(0).Says("changes data.IMAGE")
	testenv.Equal(t, "the variables", c.variables(upgrader), []string{"INTERVAL=1m"})
}

func TestASecretThatAnotherToolSetIsMovedToo(t *testing.T) {
	c := newCluster(t)
	theirs, err := apiserver.ParseAll(ccmManifest(`env: [{name: ROBOT_PASSWORD, value: hunter2}]`))
	testenv.Must(t, err)
	testenv.Must(t, c.Client.Create(t.Context(), with(theirs[0], "metadata.labels.theirs", "a"), client.FieldOwner("Terraform")))
	c.install("--adopt", c.ccm()...).Exits(0)
	c.hasVariables(ccm, "ROBOT_PASSWORD<secret/kubectl-machines-addon-hcloud-ccm-env/ROBOT_PASSWORD")
}

func TestAKilledTakeOverLosesNothing(t *testing.T) {
	for n, killed := 1, true; killed; n++ {
		t.Run(fmt.Sprint("after write ", n), func(t *testing.T) {
			killed = false
			c := newCluster(t)
			c.forgetMovedSecrets("hcloud-csi")
			c.theirs(strings.Replace(csiManifest("volumeBindingMode: Immediate"), usesToken, `args: [--v=4], env: [{name: HTTPS_PROXY, value: "`+proxyURL+`"}]`, 1))
			c.Merge(named(class), "metadata: {labels: {tier: ''}, annotations: {owner: ops}}")
			adopt := c.args("install --adopt", c.csi()...)
			killed = c.KillAfter(n, adopt...)
			c.Apply(adopt...).Exits(0)
			c.Settled(adopt...)

			c.install("", c.release("hcloud-csi", "v9.0.1", csiManifest("volumeBindingMode: WaitForFirstConsumer, allowVolumeExpansion: true"))...).Exits(0)
			testenv.Contains(t, c.text(class), `"tier":""`, `"owner":"ops"`, `is-default-class":"false"`, "WaitForFirstConsumer")
			testenv.Contains(t, c.text(csi), "--v=4", "kubectl-machines-addon-hcloud-csi-env")
			testenv.Equal(t, "the moved value", c.secret("kubectl-machines-addon-hcloud-csi-env", "HTTPS_PROXY"), proxyURL)
		})
	}
}

func TestAClassThatIsTheDefaultByTheOldAnnotationStaysSo(t *testing.T) {
	c := newCluster(t)
	c.theirs(csiManifest("volumeBindingMode: Immediate"))
	c.Merge(named(class), `metadata: {annotations: {storageclass.beta.kubernetes.io/is-default-class: "true"}}`)
	c.install("--adopt", c.csi()...).Exits(0).Says("volumeBindingMode from Immediate")
	testenv.Lacks(t, c.text(class), `is-default-class":"false"`)
	c.install("--set hcloud-csi.defaultStorageClass=false").Exits(0)
	testenv.Lacks(t, c.text(class), `is-default-class":"true"`)
	c.Settled(c.args("install")...)
}

func TestChangesToUpstreamsManifestsAreKeptOrNamed(t *testing.T) {
	c := withUpstream(t)
	c.theirs(`{apiVersion: v1, kind: Secret, metadata: {namespace: kube-system, name: hcloud}, stringData: {network: net$prod}}`)
	c.theirs(strings.Replace(c.upstream("ccm/v1.20.0/ccm-networks.yaml"), `- "--leader-elect=false"`, `- "--secure-port=10299"`, 1))
	c.theirs(strings.NewReplacer(`veth_mtu: "0"`, `veth_mtu: "1430"`, `value: "ACCEPT"`, `value: "DROP"`).Replace(c.upstream("calico/v3.32.1/calico.yaml")))
	output := c.install("--adopt hcloud-ccm calico").Exits(0).Says(
		"hcloud-ccm: keeps these as settings: network=net$prod, routes=true, --secure-port=10299\n",
		"calico: keeps these as settings: encapsulation=ipip, env.FELIX_DEFAULTENDPOINTTOHOSTACTION\n",
		"args --leader-elect=false", "changes data.veth_mtu from 1430 to 0")
	testenv.Lacks(t, output.Stderr, "in CustomResourceDefinition", "in ClusterRole")
	c.hasVariables(calicoSet, "FELIX_DEFAULTENDPOINTTOHOSTACTION=DROP")
	c.Settled(c.args("install")...)
}
