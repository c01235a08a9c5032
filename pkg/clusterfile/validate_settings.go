package clusterfile

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

var flagName = regexp.MustCompile(`^[a-z][a-z0-9_-]*$`)

// Components returns the settings of each part of the control plane, by its key in the file.
func (c *Cluster) Components() map[string]*Component {
	return map[string]*Component{"apiServer": &c.APIServer.Component, "controllerManager": &c.ControllerManager, "scheduler": &c.Scheduler, "etcd": &c.Etcd}
}

// ownedFlags are those of a component that differ by host, or that kubeadm and the plugin rely on.
func ownedFlags(component string) []string {
	kubeconfigs := "kubeconfig authentication-kubeconfig authorization-kubeconfig secure-port "
	return strings.Fields(map[string]string{
		"apiServer": `advertise-address bind-address secure-port service-cluster-ip-range encryption-provider-config client-ca-file
			etcd-servers etcd-cafile etcd-certfile etcd-keyfile etcd-prefix tls-cert-file tls-private-key-file kubelet-client-certificate kubelet-client-key
			service-account-key-file service-account-signing-key-file enable-bootstrap-token-auth`,
		"controllerManager": kubeconfigs + "cluster-cidr service-cluster-ip-range service-account-private-key-file",
		"scheduler":         kubeconfigs,
		"etcd": `name data-dir force-new-cluster initial-cluster initial-cluster-state initial-cluster-token initial-advertise-peer-urls
			advertise-client-urls listen-client-urls listen-peer-urls cert-file key-file trusted-ca-file peer-cert-file peer-key-file peer-trusted-ca-file`,
	}[component])
}

// ArgFault says why a component cannot be given a flag through the file. It is empty if it can.
func ArgFault(component, name, value string) string {
	items := strings.Split(value, ",")
	isOn, notBoolean := strconv.ParseBool(value)
	switch {
	case !flagName.MatchString(name):
		return "expected a flag's name as the key, and its value after the colon"
	case slices.Contains(ownedFlags(component), name):
		return "kubeadm sets this flag for each host, or the plugin relies on its value"
	case strings.ContainsFunc(value, unicode.IsControl):
		return "its value has a line break or another control character"
	case strings.Contains(value, "$(") || strings.Contains(value, "$$"):
		return "the kubelet would read its $ as the start of a variable"
	case name == "anonymous-auth" && notBoolean == nil && !isOn:
		return "health checks and joins need anonymous requests; limit them with the anonymous block of an authentication file"
	case name == "authorization-mode" && (!slices.Contains(items, "Node") || !slices.Contains(items, "RBAC")):
		return "it takes the place of kubeadm's value, so it has to include Node and RBAC"
	case name == "bind-address" && !slices.Contains([]string{"127.0.0.1", "0.0.0.0", "::"}, value):
		return "all control planes share it, so it has to be 127.0.0.1, 0.0.0.0 or ::"
	case name == "listen-metrics-urls" && !slices.Contains(items, "http://127.0.0.1:2381") && !slices.Contains(items, "http://0.0.0.0:2381"):
		return "health checks need http://127.0.0.1:2381 or http://0.0.0.0:2381 in it"
	default:
		return ""
	}
}

func (c *checker) settings(cluster *Cluster) {
	components := cluster.Components()
	for _, key := range slices.Sorted(maps.Keys(components)) {
		c.args(key, components[key])
	}
	c.apiServerFiles(cluster.APIServer)
	c.kubelet("kubelet", cluster.Kubelet)
	c.balancer(cluster)
	c.egress(cluster)
}

func (c *checker) args(key string, component *Component) {
	written := component.Args
	component.Args = nil
	for _, spelled := range slices.Sorted(maps.Keys(written)) {
		name, path := strings.ToLower(strings.TrimLeft(spelled, "-")), key+".args."+spelled
		if _, twice := component.Args[name]; twice {
			c.refuse(path, "the flag %s is given twice", name)
		}
		if fault := ArgFault(key, name, written[spelled]); fault != "" {
			c.refuse(path, "%s", fault)
		}
		if component.Args == nil {
			component.Args = Args{}
		}
		component.Args[name] = written[spelled]
	}
}

func (c *checker) apiServerFiles(settings APIServer) {
	for _, name := range slices.Sorted(maps.Keys(settings.Args)) {
		switch {
		case settings.AuditPolicy != "" && name == "audit-policy-file":
			c.refuse("apiServer.args."+name, "apiServer.auditPolicy sets it")
		case settings.Authentication != "" && (name == "authentication-config" || strings.HasPrefix(name, "oidc-")):
			c.refuse("apiServer.args."+name, "the API server does not take it together with apiServer.authentication")
		}
	}
}

// OwnedKubeletKeys are those that kubeadm and the plugin rely on.
func OwnedKubeletKeys() []string {
	return []string{"cgroupDriver", "containerRuntimeEndpoint", "healthzBindAddress", "healthzPort", "staticPodPath", "rotateCertificates", "registerNode"}
}

func (c *checker) kubelet(path string, settings Kubelet) {
	values := settings.Config.Values
	// A pasted KubeletConfiguration has these two, and an empty key says nothing.
	maps.DeleteFunc(values, func(key string, value any) bool { return key == "apiVersion" || key == "kind" || value == nil })
	for _, key := range OwnedKubeletKeys() {
		if _, stated := values[key]; stated {
			c.refuse(path+".config."+key, "kubeadm and the plugin rely on its value")
		}
	}
}

func (c *checker) balancer(cluster *Cluster) {
	if cluster.Balancer != NodeLocal {
		return
	}
	if cmp.Or(cluster.Endpoint, NodeLocalEndpoint) != NodeLocalEndpoint {
		c.refuse("endpoint", "with balancer: node-local each Node is its own endpoint; list a name for kubectl under certSANs")
	}
	if slices.ContainsFunc(cluster.Hosts, func(h Host) bool { return h.Is(LoadBalancer) }) {
		c.refuse("balancer", "a cluster has either this, or a host with the role load-balancer")
	}
}
