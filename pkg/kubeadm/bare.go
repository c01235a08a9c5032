package kubeadm

import "path"

// Bare is the least that etcd and an API server need to serve a cluster's data, before its own settings can be read from there.
type Bare struct {
	// ImageRepository, EncryptionConfig and EtcdQuota may be empty.
	ImageRepository  string
	EncryptionConfig string
	EtcdQuota        string
	// EtcdTag is empty for kubeadm's own choice.
	EtcdTag string
	// LoopbackOnly keeps every client but us away.
	LoopbackOnly bool
}

// Config returns the config for kubeadm's phases on that host.
// Admission webhooks are off: their pods may be gone, and they would block the edits that let pods run again.
func (b Bare) Config(c Cluster, n Node) string {
	config := c.newConfiguration()
	config.ImageRepository = b.ImageRepository
	config.APIServer.ExtraArgs = args{{"disable-admission-plugins", "MutatingAdmissionWebhook,ValidatingAdmissionWebhook,ValidatingAdmissionPolicy"}}
	if b.LoopbackOnly {
		config.APIServer.ExtraArgs = append(config.APIServer.ExtraArgs, arg{"bind-address", "127.0.0.1"})
	}
	if b.EncryptionConfig != "" {
		config.encryptWith(b.EncryptionConfig, path.Join("/encryption", path.Base(b.EncryptionConfig)))
	}
	config.Etcd.Local = &localEtcd{ImageTag: b.EtcdTag}
	if b.EtcdQuota != "" {
		config.Etcd.Local.ExtraArgs = args{{"quota-backend-bytes", b.EtcdQuota}}
	}
	return n.initDocument() + marshal(config)
}
