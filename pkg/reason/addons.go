package reason

// Add-ons and Hetzner.
const (
	// ManifestUnavailable means that an add-on's manifest cannot be fetched.
	ManifestUnavailable = "ManifestUnavailable"
	// WrongHash means that a manifest is not the pinned one.
	WrongHash = "WrongHash"
	// UnexpectedManifest means that a manifest lacks what the plugin has to edit.
	UnexpectedManifest = "UnexpectedManifest"
	// NotOurs means that someone else installed the add-on.
	NotOurs = "NotOurs"
	// HelmRelease means that the add-on belongs to a Helm release.
	HelmRelease = "HelmRelease"
	// SecondCopy means that another copy of the add-on runs already.
	SecondCopy = "SecondCopy"
	// OtherCNI means that the cluster has another pod network.
	OtherCNI = "OtherCNI"
	// UnsupportedCluster means that the add-on cannot work in this kind of cluster.
	UnsupportedCluster = "UnsupportedCluster"
	// UnsupportedUpgrade means that the installed version cannot be upgraded in place.
	UnsupportedUpgrade = "UnsupportedUpgrade"
	// NoCloudController means that the add-on needs hcloud-ccm.
	NoCloudController = "NoCloudController"
	// NotExternal means that a Node did not register with the external cloud provider.
	NotExternal = "NotExternal"
	// NodeWithoutServer means that hcloud-ccm would find no server for a Node.
	NodeWithoutServer = "NodeWithoutServer"
	// AddressMismatch means that a Node's address is not one that hcloud-ccm accepts.
	AddressMismatch = "AddressMismatch"
	// NotInNetwork means that a server is not in hcloud-ccm's network.
	NotInNetwork = "NotInNetwork"
	// ImageNotLoaded means that the webhook's image is not on the Nodes.
	ImageNotLoaded = "ImageNotLoaded"
	// NoToken means that there is no Hetzner token.
	NoToken = "NoToken"
	// TokenRejected means that Hetzner does not accept the token.
	TokenRejected = "TokenRejected"
	// OtherProject means that the token is for a project that has none of the cluster's servers.
	OtherProject = "OtherProject"
	// NotInProject means that the Hetzner project has no resource of that name.
	NotInProject = "NotInProject"
	// RateLimited means that Hetzner's rate limit is used up.
	RateLimited = "RateLimited"
	// CloudError means that Hetzner's API failed.
	CloudError = "CloudError"
	// ServerNotFound means that a server does not exist.
	ServerNotFound = "ServerNotFound"
	// ServerTypeUnavailable means that a server type is not sold in that location.
	ServerTypeUnavailable = "ServerTypeUnavailable"
	// ServerTypeRetiring means that a server type is about to be retired.
	ServerTypeRetiring = "ServerTypeRetiring"
	// ServerTypeSoldOut means that a server type is sold out in that location for now.
	ServerTypeSoldOut = "ServerTypeSoldOut"
	// Unfinished means that the add-on's last install stopped halfway.
	Unfinished = "Unfinished"
	// TokenExpired means that the pools' join token has expired or was deleted.
	TokenExpired = "TokenExpired"
	// TokenExpiring means that the pools' join token expires soon.
	TokenExpiring = "TokenExpiring"
)
