package testenv

import (
	"encoding/base64"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

// PretendKubeadm stores what kubeadm leaves in a cluster, and removes all Nodes.
func (e *Env) PretendKubeadm(podCIDR string) {
	e.T.Helper()
	Must(e.T, e.Purge(e.T.Context(), corev1.SchemeGroupVersion.WithKind("Node")))
	e.Ensure(apiserver.Parse(`{apiVersion: v1, kind: Namespace, metadata: {name: kube-public}}`))
	for _, config := range [][4]string{
		{"kube-system", "kubeadm-config", "ClusterConfiguration", fmt.Sprintf(`{clusterName: kubernetes, kubernetesVersion: v1.34.3, controlPlaneEndpoint: "api.example.com:6443",
  apiServer: {extraArgs: {old: map}}, networking: {podSubnet: %q, serviceSubnet: 10.96.0.0/12}}`, podCIDR)},
		{"kube-public", "cluster-info", "kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, clusters: [{name: "", cluster: {server: "https://api.example.com:6443", certificate-authority-data: %s}}]}`,
			base64.StdEncoding.EncodeToString(e.Config.CAData))},
	} {
		object := apiserver.Parse(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: %s}, data: {%s: %q}}`, config[0], config[1], config[2], config[3])
		e.Delete(object)
		e.Create(object)
	}
}

// Node returns a Node that is ready.
func Node(name, address string) *apiserver.Object {
	return apiserver.Parse(`{apiVersion: v1, kind: Node, metadata: {name: %s},
  status: {addresses: [{type: InternalIP, address: %q}], conditions: [{type: Ready, status: "True"}], nodeInfo: {kubeletVersion: v1.34.3, machineID: %[1]s}}}`, name, address)
}
