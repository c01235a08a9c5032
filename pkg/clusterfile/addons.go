package clusterfile

import "encoding/json"

// Addons holds the settings of each add-on that is wanted.
type Addons struct {
	CCM        *CCM        `json:"hcloud-ccm,omitempty"`
	CSI        *CSI        `json:"hcloud-csi,omitempty"`
	Autoscaler *Autoscaler `json:"cluster-autoscaler,omitempty"`
	Upgrader   *Upgrader   `json:"system-upgrade-controller,omitempty"`
	Flannel    *Flannel    `json:"flannel,omitempty"`
	Calico     *Calico     `json:"calico,omitempty"`
}

// Overrides returns those of each add-on that is wanted, by its name.
func (a *Addons) Overrides() map[string]Overrides {
	var byName map[string]Overrides
	encoded, _ := json.Marshal(a) // These types always encode, and decode again.
	_ = json.Unmarshal(encoded, &byName)
	return byName
}

// Overrides are the user's own flags and variables for an add-on's main container.
type Overrides struct {
	ExtraArgs    []string               `json:"extraArgs,omitempty" doc:"Further flags, each as --name=value. One replaces the add-on's own flag of that name. No secrets"`
	Env          map[string]string      `json:"env,omitempty" doc:"Further variables. One replaces the add-on's own variable of that name. No secrets"`
	EnvValueFrom map[string]ValueSource `json:"envValueFrom,omitempty" doc:"Further variables, each from {secretKeyRef: {name: NAME, key: KEY}} or a configMapKeyRef, in the add-on's namespace"`
}

// ValueSource is where a variable's value is. Exactly one field is set.
type ValueSource struct {
	SecretKeyRef    *KeyRef `json:"secretKeyRef,omitempty"`
	ConfigMapKeyRef *KeyRef `json:"configMapKeyRef,omitempty"`
}

// KeyRef names one key of a Secret or a ConfigMap.
type KeyRef struct {
	Name     string `json:"name"`
	Key      string `json:"key"`
	Optional *bool  `json:"optional,omitempty" doc:"Start the pod even if there is no such key"`
}

// Release picks another version than the one that is pinned for the cluster's minor.
type Release struct {
	Version string   `json:"version,omitempty" doc:"Upstream's tag. Default: the pin for the cluster's minor"`
	SHA256  []string `json:"sha256,omitempty" doc:"The hash of each of that version's manifests"`
}

// CCM is the settings of hcloud-ccm.
type CCM struct {
	Release
	Network       string        `json:"network,omitempty" doc:"The name or ID of the Hetzner network that the Nodes are in"`
	Routes        *bool         `json:"routes,omitempty" doc:"With a network: keep a route for each Node's pods. Default: false beside flannel or calico, which need none; else true, or as it was installed"`
	PodCIDR       string        `json:"podCIDR,omitempty" doc:"Default: the cluster's"`
	LoadBalancers LoadBalancers `json:"loadBalancers,omitzero"`
	IgnoreNodes   []string      `json:"ignoreNodes,omitempty" doc:"Nodes that need not match a server. The controller deletes such a Node once it is not ready"`
	Overrides
}

// LoadBalancers is what Services of that type get by default.
type LoadBalancers struct {
	Enabled      *bool  `json:"enabled,omitempty" doc:"Default true"`
	Location     string `json:"location,omitempty" doc:"Such as nbg1"`
	NetworkZone  string `json:"networkZone,omitempty" doc:"Such as eu-central, in place of a location"`
	Type         string `json:"type,omitempty" doc:"Such as lb11"`
	UsePrivateIP *bool  `json:"usePrivateIP,omitempty" doc:"Reach the Nodes through the network"`
}

// CSI is the settings of hcloud-csi.
type CSI struct {
	Release
	DefaultStorageClass *bool `json:"defaultStorageClass,omitempty" doc:"Default: as it is; for a new class true, unless another is the default"`
	OnControlPlane      *bool `json:"onControlPlane,omitempty" doc:"Run the controller on control planes only"`
	Overrides
}

// Autoscaler is the settings of cluster-autoscaler.
type Autoscaler struct {
	Version        string `json:"version,omitempty" doc:"Default: the pin for the cluster's minor"`
	ContainerImage string `json:"containerImage,omitempty" doc:"The autoscaler's own image, for a mirror"`
	Image          string `json:"image,omitempty" doc:"For new servers: a name, an ID or a snapshot's label selector. Default ubuntu-24.04"`
	Network        string `json:"network,omitempty" doc:"The name or ID of a network for new servers"`
	Firewall       string `json:"firewall,omitempty" doc:"The name or ID of a firewall for new servers"`
	SSHKey         string `json:"sshKey,omitempty" doc:"The name or ID of an SSH key for new servers"`
	PublicIPv4     *bool  `json:"publicIPv4,omitempty" doc:"Default true"`
	Pools          []Pool `json:"pools,omitempty"`
	Overrides
}

// Pool is a group of servers that the autoscaler makes and deletes.
type Pool struct {
	Name          string            `json:"name" doc:"It gets the cluster's name as a prefix. A new name leaves the old servers unmanaged"`
	ServerType    string            `json:"serverType" doc:"Such as cx23"`
	Location      string            `json:"location" doc:"Such as nbg1"`
	Min           int               `json:"min" doc:"The fewest servers"`
	Max           int               `json:"max" doc:"The most servers"`
	Image         string            `json:"image,omitempty" doc:"This pool's own image, from Kubernetes 1.34"`
	Labels        map[string]string `json:"labels,omitempty" doc:"The Nodes' labels"`
	Taints        []string          `json:"taints,omitempty" doc:"The Nodes' taints, as KEY[=VALUE]:EFFECT"`
	CloudInitFile string            `json:"cloudInitFile,omitempty" doc:"Your own user data, which has to set those labels and taints. Default: as from node cloud-init"`
}

// Upgrader is the settings of system-upgrade-controller.
type Upgrader struct {
	Release
	Overrides
}

// Flannel is the settings of flannel.
type Flannel struct {
	Release
	PodCIDR   string `json:"podCIDR,omitempty" doc:"Default: the cluster's"`
	Interface string `json:"interface,omitempty" doc:"Default: the one that holds each Node's address"`
	Overrides
}

// Calico is the settings of calico.
type Calico struct {
	Release
	PodCIDR       string        `json:"podCIDR,omitempty" doc:"Default: the cluster's. It counts only at the first install"`
	Encapsulation Encapsulation `json:"encapsulation,omitempty" doc:"vxlan (default) or ipip"`
	Overrides
}

// Encapsulation is how Calico carries pod traffic between Nodes.
type Encapsulation string

// Choices lists the values.
func (Encapsulation) Choices() []string { return []string{"vxlan", "ipip"} }
