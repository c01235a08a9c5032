package kubeadm

import (
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

// KubeletDir has the kubelet's drop-in files. An upgrade overwrites the kubelet's own config, and leaves these alone.
const KubeletDir = "/etc/kubernetes/kubelet.conf.d"

// KubeletFile returns the text of our drop-in file. It is empty for no settings.
func KubeletFile(config clusterfile.KubeletConfig) string {
	if config.IsZero() {
		return ""
	}
	return "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n" + marshal(config)
}

// PrepareKubelet returns the script that gives a host its kubelet's settings, before its join.
func PrepareKubelet(config clusterfile.KubeletConfig) remote.Script {
	vars := script.Vars{"dir": KubeletDir, "text": KubeletFile(config)}
	return script.New("write the kubelet's settings", `put 644 $dir/$kubelet_settings "$text"`, vars)
}
