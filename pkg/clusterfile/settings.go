package clusterfile

import (
	"encoding/json"
	"maps"

	kubeletconfig "k8s.io/kubelet/config/v1beta1"
)

// NodeLocal is the one value of the key balancer: a HAProxy on every Node.
const NodeLocal Balancer = "node-local"

// NodeLocalEndpoint is where that HAProxy listens, and so the endpoint of such a cluster.
const NodeLocalEndpoint = "127.0.0.1:7445"

// Balancer is a kind of load balancer for the API.
type Balancer string

// Choices lists the values.
func (Balancer) Choices() []string { return []string{string(NodeLocal)} }

// Args are a component's flags, by their names without dashes.
type Args map[string]string

// Component has the settings of a part of the control plane.
type Component struct {
	Args Args `json:"args,omitempty" doc:"Further flags, as NAME: VALUE. Each takes the place of kubeadm's own value"`
}

// APIServer has the settings of the API servers.
type APIServer struct {
	Component
	AuditPolicy    string   `json:"auditPolicy,omitempty" doc:"The file of an audit Policy. It turns the audit log on, at /var/log/kubernetes/audit/audit.log"`
	Authentication string   `json:"authentication,omitempty" doc:"The file of an AuthenticationConfiguration, as for OIDC"`
	Files          []string `json:"files,omitempty" doc:"Further text files for args to name. The API server sees each as /etc/kubernetes/settings/NAME"`
}

// Kubelet has the settings of kubelets.
type Kubelet struct {
	Config KubeletConfig `json:"config,omitzero" doc:"Fields of a KubeletConfiguration, such as maxPods"`
}

// KubeletConfig is a part of a KubeletConfiguration.
type KubeletConfig struct {
	// Schema is always nil. It tells the file's decoder the keys and their types, since a kubelet ignores a key that it does not know.
	Schema *kubeletconfig.KubeletConfiguration
	// Values has only what the file states. The typed form could not tell a zero from a missing field.
	Values map[string]any `json:"-"`
}

// IsZero reports whether nothing is set.
func (k KubeletConfig) IsZero() bool { return len(k.Values) == 0 }

// MarshalJSON writes the values.
func (k KubeletConfig) MarshalJSON() ([]byte, error) { return json.Marshal(k.Values) }

// UnmarshalJSON reads the values.
func (k *KubeletConfig) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &k.Values) }

// With returns the config with a host's own values on top. Sections are merged key by key.
func (k KubeletConfig) With(own KubeletConfig) KubeletConfig {
	return KubeletConfig{Values: merged(k.Values, own.Values)}
}

func merged(base, top map[string]any) map[string]any {
	all := map[string]any{}
	maps.Copy(all, base)
	for key, value := range top {
		baseSection, _ := base[key].(map[string]any)
		if section, isSection := value.(map[string]any); isSection {
			value = merged(baseSection, section)
		}
		all[key] = value
	}
	return all
}

// Proxy is the HTTP proxy through which hosts fetch packages and images.
type Proxy struct {
	URL          string   `json:"url" doc:"Such as http://proxy.example.com:3128, with no login in it. Packages, images and scheduled backups go through it"`
	NoProxy      []string `json:"noProxy,omitempty" doc:"Names, domains and CIDRs to reach directly. Loopback and the cluster's own CIDRs and domains always are"`
	LoginFromEnv string   `json:"loginFromEnv,omitempty" doc:"The environment variable that has USER:PASSWORD. If it is unset, the hosts' login stays"`
}

// Registry says how hosts pull the images of one registry.
type Registry struct {
	Mirrors      []string `json:"mirrors,omitempty" doc:"The URLs to try first, in order. One with /v2/ in its path is used as it is"`
	CA           string   `json:"ca,omitempty" doc:"The PEM file of a CA to trust for the mirrors, or for the registry if it has none"`
	LoginFromEnv string   `json:"loginFromEnv,omitempty" doc:"The environment variable that has USER:PASSWORD for the mirrors, or for the registry if it has none"`
	Fallback     *bool    `json:"fallback,omitempty" doc:"Default true. With false, the registry itself is never asked"`
}

// AnyRegistry is the key for all registries that have none of their own.
const AnyRegistry = "_default"
