// Package clusterfile is the cluster file: its types, and its loader.
//
// The doc tags are the source of the JSON Schema, of `explain` and of the table in docs/cluster-file.md.
package clusterfile

import (
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strings"
)

// The file's apiVersion and kind.
const (
	APIVersion = "kubectl-machines.dev/v1alpha1"
	Kind       = "Cluster"
)

// What a file gets if it says nothing.
const (
	DefaultVersion     = "v1.34.3"
	DefaultPodCIDR     = "10.244.0.0/16"
	DefaultServiceCIDR = "10.96.0.0/12"
)

// Cluster is a whole file. It holds no secrets.
type Cluster struct {
	APIVersion        string   `json:"apiVersion,omitempty" doc:"kubectl-machines.dev/v1alpha1"`
	Kind              string   `json:"kind,omitempty" doc:"Cluster"`
	Name              string   `json:"name" doc:"The cluster's name, and the prefix of its pools"`
	KubernetesVersion string   `json:"kubernetesVersion,omitempty" doc:"Such as v1.34.3. Needed with hosts or hetzner"`
	Endpoint          string   `json:"endpoint,omitempty" doc:"HOST[:PORT] of the API. Changing it takes --change-endpoint. Default: the load balancer, else the only control plane"`
	Balancer          Balancer `json:"balancer,omitempty" doc:"node-local runs HAProxy on every Node, in place of a load balancer host. It is the default for a new cluster with several control planes and no other endpoint"`
	CertSANs          []string `json:"certSANs,omitempty" doc:"Further names and addresses for the API server's certificate"`
	Network           Network  `json:"network,omitzero"`
	SSH               SSH      `json:"ssh,omitzero"`
	Packages          Packages `json:"packages,omitzero" doc:"install (default), preinstalled, or a mirror as {repository: URL}"`
	Images            []string `json:"images,omitempty" doc:"Image archives to import on every node. Patterns are allowed"`
	Hosts             []Host   `json:"hosts,omitempty"`
	Hetzner           *Hetzner `json:"hetzner,omitempty"`
	Addons            Addons   `json:"addons,omitzero"`
	Charts            []Chart  `json:"charts,omitempty"`
	Backups           *Backups `json:"backups,omitempty"`

	APIServer         APIServer           `json:"apiServer,omitzero"`
	ControllerManager Component           `json:"controllerManager,omitzero"`
	Scheduler         Component           `json:"scheduler,omitzero"`
	Etcd              Component           `json:"etcd,omitzero"`
	Kubelet           Kubelet             `json:"kubelet,omitzero"`
	Proxy             *Proxy              `json:"proxy,omitempty"`
	Registries        map[string]Registry `json:"registries,omitempty" doc:"How images are pulled, by registry, such as docker.io. * stands for all others"`
	ImageRepository   string              `json:"imageRepository,omitempty" doc:"Where Kubernetes' own images come from, in place of registry.k8s.io"`

	// Dir is what paths are relative to.
	Dir string `json:"-"`
}

// Network is the cluster's address ranges and its CNI.
type Network struct {
	PodCIDR     string `json:"podCIDR,omitempty" doc:"Default 10.244.0.0/16. For dual stack, two with a comma"`
	ServiceCIDR string `json:"serviceCIDR,omitempty" doc:"Default 10.96.0.0/12. For dual stack, two with a comma"`
	CNI         CNI    `json:"cni,omitempty" doc:"flannel (default with hosts or hetzner), calico or none"`
}

// CNI names the add-on that gives pods a network.
type CNI string

// NoCNI leaves the pod network to the user.
const NoCNI CNI = "none"

// Choices lists the values.
func (CNI) Choices() []string { return []string{"flannel", "calico", string(NoCNI)} }

// SSH says how to log in. What it leaves out comes from ssh_config.
type SSH struct {
	User         string `json:"user,omitempty" doc:"The login, which needs sudo unless it is root"`
	Port         int    `json:"port,omitempty" doc:"Default 22"`
	IdentityFile string `json:"identityFile,omitempty" doc:"A private key, or the .pub of one in the agent"`
	Jump         string `json:"jump,omitempty" doc:"Jump hosts, as for ssh -J"`
}

// Packages says where containerd and Kubernetes come from.
type Packages struct {
	Preinstalled bool   `json:"-"`
	Repository   string `json:"repository,omitempty" doc:"A mirror of the Kubernetes package repositories, which holds v1.34/deb and so on"`
}

// Set reads the value of a flag.
func (p *Packages) Set(text string) error {
	switch lower := strings.ToLower(text); {
	case lower == "install", lower == "preinstalled":
		*p = Packages{Preinstalled: lower == "preinstalled"}
	case strings.HasPrefix(lower, "http://"), strings.HasPrefix(lower, "https://"):
		// It goes into apt's and dnf's files, and into the cluster's record.
		if mirror, err := url.Parse(text); err != nil || mirror.User != nil || strings.ContainsAny(text, " #?$") {
			return errors.New("expected a plain URL, with no login in it")
		}
		*p = Packages{Repository: text}
	default:
		return errors.New("expected install, preinstalled or a repository's URL")
	}
	return nil
}

func (p Packages) String() string {
	switch {
	case p.Preinstalled:
		return "preinstalled"
	case p.Repository != "":
		return p.Repository
	default:
		return "install"
	}
}

// MarshalJSON writes the short form.
func (p Packages) MarshalJSON() ([]byte, error) { return json.Marshal(p.String()) }

// UnmarshalJSON takes a word or an object.
func (p *Packages) UnmarshalJSON(data []byte) error {
	var word string
	if json.Unmarshal(data, &word) == nil {
		return p.Set(word)
	}
	var mirror struct{ Repository string }
	if json.Unmarshal(data, &mirror) != nil {
		return p.Set("")
	}
	p.Repository = mirror.Repository
	return nil
}

// Host is a machine.
type Host struct {
	Name    string            `json:"name,omitempty" doc:"The Node's name. Default: the host's own name in lower case, or with hcloud-ccm its server's"`
	Address string            `json:"address,omitempty" doc:"[USER@]HOST[:PORT], or a name from ssh_config"`
	Local   bool              `json:"local,omitempty" doc:"This computer, in place of an address"`
	NodeIP  string            `json:"nodeIP,omitempty" doc:"The address for the cluster's own traffic. Default: that in hcloud-ccm's network, else that of the default route"`
	Roles   []Role            `json:"roles,omitempty" doc:"control-plane, worker (default) or both; or load-balancer"`
	Labels  map[string]string `json:"labels,omitempty" doc:"The Node's labels"`
	Taints  []string          `json:"taints,omitempty" doc:"The Node's taints, as KEY[=VALUE]:EFFECT"`
	SSH     SSH               `json:"ssh,omitzero" doc:"As ssh above, for this host"`
	Kubelet Kubelet           `json:"kubelet,omitzero" doc:"As the top-level kubelet, for this host. Its values go on top"`
}

// Is reports whether the host has the role.
func (h Host) Is(role Role) bool { return slices.Contains(h.Roles, role) }

// Role is a job of a host.
type Role string

// The roles.
const (
	ControlPlane Role = "control-plane"
	Worker       Role = "worker"
	LoadBalancer Role = "load-balancer"
)

// Choices lists the values.
func (Role) Choices() []string {
	return []string{string(ControlPlane), string(Worker), string(LoadBalancer)}
}

// Chart is a release for the user's own helm.
type Chart struct {
	Name      string   `json:"name" doc:"The release's name"`
	Chart     string   `json:"chart" doc:"A path, or any other reference that helm takes"`
	Version   string   `json:"version,omitempty" doc:"For a chart from a repository"`
	Namespace string   `json:"namespace,omitempty" doc:"It is created if need be. Default: default"`
	Values    []string `json:"values,omitempty" doc:"One values file, or several"`
}
