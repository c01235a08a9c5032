package settings

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
)

// Live is what a cluster's API tells of its settings.
type Live struct {
	Cluster kubeadm.Cluster
	History kubeadm.History
	// Pods are the mirror pods of the control plane, and KubeletConfig is the text that all kubelets share.
	Pods          []*corev1.Pod
	KubeletConfig string
}

const keptByKubeadm = " is not in the file; it stays in kubeadm's own config, which joins and upgrades use"

// Express gives a file those of the settings that an apply would find in place, and returns a note on each of the others.
func (l Live) Express(file *clusterfile.Cluster) (notes []string) {
	for _, component := range kubeadm.Components() {
		flags, left := l.flagsOf(component)
		if len(flags) > 0 {
			file.Components()[component.Key()].Args = flags
		}
		notes = append(notes, left...)
	}
	notes = append(notes, l.expressFiles(file)...)
	notes = append(notes, l.expressNodes(file)...)
	for _, key := range changedKeys(l.Cluster.Config.Text, expressedConfig) {
		if key != "imageRepository" || file.ImageRepository == "" {
			notes = append(notes, key+keptByKubeadm)
		}
	}
	if keys := changedKeys(l.KubeletConfig, kubeadmsKubeletConfig); len(keys) > 0 {
		notes = append(notes, "the kubelets' config, with "+strings.Join(keys, ", ")+","+keptByKubeadm)
	}
	return notes
}

// flagsOf returns the flags that someone has added to a component: in kubeadm's config, or by hand in the manifests.
func (l Live) flagsOf(component kubeadm.Component) (flags clusterfile.Args, notes []string) {
	stored := l.Cluster.Config.ExtraArgs(component)
	var running []map[string]string
	names := slices.Collect(maps.Keys(stored))
	for _, pod := range l.Pods {
		if pod.Labels["component"] == string(component) {
			running = append(running, flagsOf(pod.Spec.Containers[0]))
		}
	}
	for _, ofPod := range running {
		names = append(names, addedFlags(component, ofPod)...)
	}
	flags = clusterfile.Args{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		values := slices.Clone(stored[name])
		for _, ofPod := range running {
			values = append(values, ofPod[name])
		}
		key, value := component.Key()+".args."+name, values[0]
		isStored, isAlike := len(stored[name]) > 0, len(slices.Compact(values)) == 1
		switch {
		case isAlike && l.canState(component, name, value, isStored):
			flags[name] = value
		case isAlike && isStored:
			notes = append(notes, key+keptByKubeadm)
		case isAlike:
			notes = append(notes, key+" was set by hand, and the file cannot have it as it is; an upgrade drops it")
		default:
			notes = append(notes, key+" is repeated, or differs between the control planes and kubeadm's config; an upgrade goes by that config")
		}
	}
	return flags, notes
}

// addedFlags names those of a running component that kubeadm would not have given it.
// Of kubeadm's own flags, it knows the values of the ones that people change.
func addedFlags(component kubeadm.Component, flags map[string]string) (names []string) {
	usual := map[string]string{
		"authorization-mode":       "Node,RBAC",
		"enable-admission-plugins": "NodeRestriction",
		"controllers":              "*,bootstrapsigner,tokencleaner",
		"bind-address":             "127.0.0.1",
		"listen-metrics-urls":      "http://127.0.0.1:2381",
		"snapshot-count":           "10000",
	}
	if component == kubeadm.Etcd {
		usual["feature-gates"] = "InitialCorruptCheck=true"
	}
	for name, value := range flags {
		if usualValue, known := usual[name]; known && value != usualValue || !known && !isKubeadmsFlag(name) {
			names = append(names, name)
		}
	}
	return names
}

// canState reports whether a file with that flag leaves the component as it is, also through an upgrade.
func (l Live) canState(component kubeadm.Component, name, value string, isStored bool) bool {
	if l.History.HasSet(component, name, value) {
		return true
	}
	stated := &clusterfile.Cluster{}
	stated.Components()[component.Key()].Args = clusterfile.Args{name: value}
	wanted := kubeadm.Settings{Args: argsOf(stated)}
	var mounted []string
	for _, volume := range l.Cluster.Config.APIServer.ExtraVolumes {
		mounted = append(mounted, volume.MountPath)
	}
	// An upgrade would keep the flag, and drop the mount that someone has made by hand.
	needsMount := !isStored && path.IsAbs(value)
	addsNothing := wanted.Args[component][name] == value && len(wanted.Volumes(mounted)) == 0
	return clusterfile.ArgFault(component.Key(), name, value) == "" && addsNothing && !needsMount
}

// expressFiles names the API server's files that we have put on the control planes. The API does not have their text.
func (l Live) expressFiles(file *clusterfile.Cluster) (notes []string) {
	ours := l.Cluster.Settings
	for _, name := range slices.Sorted(maps.Keys(ours.Digests)) {
		switch name {
		case auditPolicyName:
			file.APIServer.AuditPolicy = name
		case authenticationName:
			file.APIServer.Authentication = name
		default:
			file.APIServer.Files = append(file.APIServer.Files, name)
		}
		notes = append(notes, fmt.Sprintf("copy %s from a control plane to beside this file", path.Join(ours.Dir(), name)))
	}
	implied := impliedArgs(file.APIServer)
	maps.DeleteFunc(file.APIServer.Args, func(name, value string) bool { return value != "" && implied[name] == value })
	return notes
}

// expressNodes adds what we have set on every Node.
func (l Live) expressNodes(file *clusterfile.Cluster) (notes []string) {
	egress := l.Cluster.Nodes.Egress
	file.Kubelet.Config = l.Cluster.Nodes.Kubelet
	file.ImageRepository = egress.ImageRepository
	if egress.Proxy != nil {
		file.Proxy = new(*egress.Proxy)
		file.Proxy.NoProxy = egress.Proxy.NoProxy[min(len(ownNoProxy(file)), len(egress.Proxy.NoProxy)):]
	}
	file.Registries = maps.Clone(egress.Registries)
	for _, name := range slices.Sorted(maps.Keys(file.Registries)) {
		if registry := file.Registries[name]; registry.CA != "" {
			registry.CA = strings.ReplaceAll(name, ":", "-") + "-ca.pem"
			file.Registries[name] = registry
			notes = append(notes, fmt.Sprintf("copy /etc/containerd/certs.d/%s/kubectl-machines-ca.pem from a host to %s beside this file", name, registry.CA))
		}
	}
	return notes
}

// The keys that need no note: those that a file has, and those that kubeadm writes by itself. One that ends in =VALUE needs none with that value.
const (
	expressedConfig = `apiVersion kind clusterName kubernetesVersion controlPlaneEndpoint networking.podSubnet networking.serviceSubnet apiServer.certSANs
		apiServer.extraArgs controllerManager.extraArgs scheduler.extraArgs etcd.local.extraArgs networking.dnsDomain="cluster.local"
		etcd.local.dataDir="/var/lib/etcd" certificatesDir="/etc/kubernetes/pki" encryptionAlgorithm="RSA-2048"
		caCertificateValidityPeriod="87600h0m0s" certificateValidityPeriod="8760h0m0s" apiServer.timeoutForControlPlane imageRepository="registry.k8s.io"`
	kubeadmsKubeletConfig = `apiVersion kind authentication authorization cgroupDriver="systemd" clusterDNS clusterDomain="cluster.local" containerRuntimeEndpoint
		healthzBindAddress healthzPort logging resolvConf rotateCertificates staticPodPath`
)

// changedKeys returns the paths in a document that have a value, but for the usual ones.
func changedKeys(document, usual string) (keys []string) {
	values := valuesByPath(document)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		isUsual := func(word string) bool { return word == key+"="+values[key] || strings.HasPrefix(key+".", word+".") }
		isEmpty := slices.Contains([]string{`""`, `"0s"`, "{}", "[]", "null"}, values[key])
		if !isEmpty && !slices.ContainsFunc(strings.Fields(usual), isUsual) {
			keys = append(keys, key)
		}
	}
	return keys
}

// isKubeadmsFlag reports whether kubeadm gives any component that flag by itself.
func isKubeadmsFlag(name string) bool {
	const flags = `advertise-address allow-privileged authorization-mode client-ca-file enable-admission-plugins enable-bootstrap-token-auth
		etcd-cafile etcd-certfile etcd-keyfile etcd-servers kubelet-client-certificate kubelet-client-key kubelet-preferred-address-types
		proxy-client-cert-file proxy-client-key-file requestheader-allowed-names requestheader-client-ca-file requestheader-extra-headers-prefix
		requestheader-group-headers requestheader-username-headers secure-port service-account-issuer service-account-key-file
		service-account-signing-key-file service-cluster-ip-range tls-cert-file tls-private-key-file
		allocate-node-cidrs authentication-kubeconfig authorization-kubeconfig bind-address cluster-cidr cluster-name cluster-signing-cert-file
		cluster-signing-key-file controllers kubeconfig leader-elect root-ca-file service-account-private-key-file use-service-account-credentials
		advertise-client-urls cert-file client-cert-auth data-dir experimental-initial-corrupt-check experimental-watch-progress-notify-interval
		initial-advertise-peer-urls initial-cluster initial-cluster-state key-file listen-client-urls listen-metrics-urls listen-peer-urls name
		peer-cert-file peer-client-cert-auth peer-key-file peer-trusted-ca-file snapshot-count trusted-ca-file watch-progress-notify-interval`
	return slices.Contains(strings.Fields(flags), name)
}
