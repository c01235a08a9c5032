package reason

// Clusters and Nodes.
const (
	// NoCluster means that the hosts hold no finished cluster.
	NoCluster = "NoCluster"
	// NotKubeadm means that the cluster was not made by kubeadm.
	NotKubeadm = "NotKubeadm"
	// APIDown means that control planes hold the cluster, but none serves its API.
	APIDown = "APIDown"
	// NoQuorum means that etcd has no quorum, or would lose it.
	NoQuorum = "NoQuorum"
	// EtcdUnhealthy means that a member of etcd is down, or has not finished joining.
	EtcdUnhealthy = "EtcdUnhealthy"
	// ControlPlaneLost means that workers belong to a cluster that no control plane holds any more.
	ControlPlaneLost = "ControlPlaneLost"
	// NoControlPlane means that no other control plane can be reached over SSH.
	NoControlPlane = "NoControlPlane"
	// LastControlPlane means that no control plane would be left.
	LastControlPlane = "LastControlPlane"
	// UnlistedControlPlane means that a control plane is missing from the file.
	UnlistedControlPlane = "UnlistedControlPlane"
	// DifferentCAs means that the control planes belong to different clusters.
	DifferentCAs = "DifferentCAs"
	// OtherCluster means that the host belongs to another cluster.
	OtherCluster = "OtherCluster"
	// OtherHost means that the host at a Node's address is another machine.
	OtherHost = "OtherHost"
	// Joined means that the host is in a cluster, where its name cannot change.
	Joined = "Joined"
	// NotJoined means that the host has not joined the cluster.
	NotJoined = "NotJoined"
	// RoleChanged means that the host has joined in another role than the file's.
	RoleChanged = "RoleChanged"
	// Duplicate means that two hosts share a name, an address or a machine ID.
	Duplicate = "Duplicate"
	// InvalidName means that the host's name cannot be a Node's.
	InvalidName = "InvalidName"
	// UnfitHost means that the host lacks what Kubernetes needs, such as memory or systemd.
	UnfitHost = "UnfitHost"
	// ClockSkew means that the host's clock and this computer's differ too much.
	ClockSkew = "ClockSkew"
	// PortInUse means that something else listens on a port that the cluster needs.
	PortInUse = "PortInUse"
	// MissingPackages means that the host lacks programs that cannot be installed there.
	MissingPackages = "MissingPackages"
	// InvalidImages means that an image archive is missing, or cannot be read.
	InvalidImages = "InvalidImages"
	// NeedsRepair means that an earlier release left a fault on the host, which an apply repairs.
	NeedsRepair = "NeedsRepair"
	// NoAddress means that the host lacks the address that its Node should have.
	NoAddress = "NoAddress"
	// NoRoute means that the host has no default route.
	NoRoute = "NoRoute"
	// RangeOverlap means that the host's address is inside the pod or service CIDR.
	RangeOverlap = "RangeOverlap"
	// RangeTooSmall means that the pod CIDR has no room for another Node.
	RangeTooSmall = "RangeTooSmall"
	// FixedSetting means that the file changes a setting that a running cluster cannot.
	FixedSetting = "FixedSetting"
	// FixedEndpoint means that the endpoint leads to one control plane only.
	FixedEndpoint = "FixedEndpoint"
	// EndpointTaken means that another cluster uses the endpoint.
	EndpointTaken = "EndpointTaken"
	// BalancerUnknown means that the load balancer's host cannot be changed now.
	BalancerUnknown = "BalancerUnknown"
	// NotBalanced means that the load balancer does not serve a control plane.
	NotBalanced = "NotBalanced"
	// MissingKey means that a control plane lacks a file that a new one needs.
	MissingKey = "MissingKey"
	// TokenNotSigned means that kube-controller-manager did not sign a join token.
	TokenNotSigned = "TokenNotSigned"
	// VersionDrift means that a version differs from the file's.
	VersionDrift = "VersionDrift"
	// SkipsMinor means that the upgrade would skip a minor version.
	SkipsMinor = "SkipsMinor"
	// CertsExpiring means that certificates expire within 30 days, or have expired.
	CertsExpiring = "CertsExpiring"
	// MissingSANs means that the API server's certificate lacks a name of the file.
	MissingSANs = "MissingSANs"
	// Cordoned means that an interrupted run has left a Node cordoned.
	Cordoned = "Cordoned"
	// DrainRefused means that a Node has pods that only a flag lets go.
	DrainRefused = "DrainRefused"
	// DrainBlocked means that a PodDisruptionBudget allows no eviction.
	DrainBlocked = "DrainBlocked"
	// OwnedByMachine means that the Node belongs to a Machine.
	OwnedByMachine = "OwnedByMachine"
	// OwnedByAutoscaler means that the Node belongs to a pool of the autoscaler.
	OwnedByAutoscaler = "OwnedByAutoscaler"
	// NoHelm means that the file has charts, and helm is not installed.
	NoHelm = "NoHelm"
	// HelmFailed means that helm failed.
	HelmFailed = "HelmFailed"
)
