package ops

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"slices"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/pki"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Kubeconfig returns the administrator's kubeconfig, with the cluster's name for its context.
func Kubeconfig(spec cluster.Spec, state cluster.State) (*api.Config, error) {
	if !state.Phase.HasControlPlane() && state.Phase != cluster.Restoring {
		return nil, state.Err
	}
	holders := state.Hosts.ControlPlanes().Where(func(h *cluster.Host) bool { return slices.Contains(state.Cluster.CAHashes, h.Facts.CAHash) })
	if len(holders) == 0 {
		return nil, state.Hosts.ControlPlanes()[0].OtherCluster()
	}
	newest := slices.MaxFunc(holders, func(a, b *cluster.Host) int {
		return a.Facts.ControlPlane.CertsExpire.Compare(b.Facts.ControlPlane.CertsExpire)
	})
	admin, err := pki.AdminCredentials(newest.Facts.ControlPlane.AdminConf)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", newest, err)
	}
	server, err := publicEndpoint(spec, state, newest)
	if err != nil {
		return nil, err
	}
	name := state.Cluster.Name
	config := api.NewConfig()
	config.Clusters[name] = &api.Cluster{Server: "https://" + server, CertificateAuthorityData: admin.CAData}
	config.AuthInfos[name+"-admin"] = &api.AuthInfo{ClientCertificateData: admin.CertData, ClientKeyData: admin.KeyData}
	config.Contexts[name] = &api.Context{Cluster: name, AuthInfo: name + "-admin"}
	config.CurrentContext = name
	return config, nil
}

// publicEndpoint replaces a default endpoint, which may be private, with an address that this computer can reach:
// that of our load balancer, or the one that SSH has used for the same host.
func publicEndpoint(spec cluster.Spec, state cluster.State, controlPlane *cluster.Host) (string, error) {
	if state.Cluster.IsNodeLocal() {
		return net.JoinHostPort(nameOfControlPlane(spec, controlPlane), kubeadm.APIPort), nil
	}
	address, port, _ := net.SplitHostPort(state.Cluster.Endpoint)
	if cloud := state.Cloud; cloud != nil && cloud.Balancer != nil && cloud.Balancer.Public {
		public := cloud.Balancer.IPv4.String()
		if !controlPlane.Facts.ControlPlane.Serves(public) {
			return "", plan.Failf(reason.MissingSANs, "the API's certificate lacks the load balancer's address, %s", public).
				Thenf("run `kubectl machines cluster renew-certs`")
		}
		return net.JoinHostPort(public, port), nil
	}
	if spec.Cluster.Endpoint != "" {
		return state.Cluster.Endpoint, nil
	}
	for _, h := range state.Hosts {
		if h.Facts.Owns(address) && controlPlane.Facts.ControlPlane.Serves(h.Facts.DialledAddress) {
			return net.JoinHostPort(h.Facts.DialledAddress, port), nil
		}
	}
	return state.Cluster.Endpoint, nil
}

// nameOfControlPlane is for a cluster with no load balancer. The file's first name may lead to all control planes, so it is preferred.
func nameOfControlPlane(spec cluster.Spec, h *cluster.Host) string {
	for _, name := range append(slices.Clone(spec.Cluster.CertSANs), dialledName(spec, h)) {
		if clusterfile.IsHost(name) && h.Facts.ControlPlane.Serves(name) {
			return name
		}
	}
	return h.Facts.ControlPlane.AdvertiseAddress()
}

// MergeKubeconfig plans to put a kubeconfig's entries into the user's own. The current context is only set if there is none.
func MergeKubeconfig(config *api.Config, state cluster.State, access clientcmd.ConfigAccess) (*plan.Plan, error) {
	own, err := access.GetStartingConfig()
	if err != nil {
		return nil, plan.Failf(reason.NoKubeconfig, "read the kubeconfig: %w", err).Thenf("check it with `kubectl config get-contexts`")
	}
	name := config.CurrentContext
	user := config.Contexts[name].AuthInfo
	task := &plan.Task{Step: plan.Step{
		Target: plan.Target{Kind: "Context", Name: name},
		Action: plan.Create,
		Detail: config.Clusters[name].Server + " in " + access.GetDefaultFilename(),
	}}
	merge := func(context.Context) error { return clientcmd.ModifyConfig(access, merged(own, config), false) }
	switch {
	case own.Clusters[name] == nil && own.AuthInfos[user] == nil && own.Contexts[name] == nil:
		task.Do = merge
	case namesOtherCluster(own, config):
		const cleanUp = "kubectl config delete-context %[1]s; kubectl config delete-cluster %[1]s; kubectl config delete-user %[2]s"
		task.Problem = plan.Failf(reason.NameTaken, "the kubeconfig has another cluster called %s", name).
			Thenf("if that one is gone, run `"+cleanUp+"`", name, user)
	case own.Clusters[name].Server != config.Clusters[name].Server && isStale(own.Clusters[name], state):
		task.Action = plan.Update
		task.Detail = "the server " + config.Clusters[name].Server + " in place of " + own.Clusters[name].Server
		own.Clusters[name].Server = config.Clusters[name].Server
		task.Do = merge
	case !hasCredentials(own, config):
		task.Action = plan.Update
		task.Detail = "new credentials"
		task.Do = merge
	}
	p := &plan.Plan{}
	p.Add("Merge", task)
	return p, nil
}

// isStale reports whether the user's own server is one that the cluster has left, as after a restore at new addresses.
func isStale(own *api.Cluster, state cluster.State) bool {
	server, err := url.Parse(own.Server)
	if err != nil || own.TLSServerName != "" {
		return false
	}
	isControlPlane := state.Hosts.JoinedControlPlanes().Any(func(h *cluster.Host) bool { return h.Facts.Owns(server.Hostname()) })
	if state.Cluster.IsNodeLocal() && net.ParseIP(server.Hostname()).IsGlobalUnicast() {
		return !isControlPlane
	}
	// With no load balancer, kubectl was given a control plane in place of the endpoint.
	former := state.Record.FormerEndpoints
	if slices.Contains(former, server.Host) || isControlPlane && slices.Contains(former, clusterfile.NodeLocalEndpoint) {
		return true
	}
	return !state.Hosts.Any(func(h *cluster.Host) bool { return h.Facts.ControlPlane.Serves(server.Hostname()) })
}

// namesOtherCluster reports whether the user's kubeconfig uses the new one's names for something else.
func namesOtherCluster(own, config *api.Config) bool {
	name := config.CurrentContext
	if own.Clusters[name] == nil || own.Contexts[name] != nil && own.Contexts[name].Cluster != name {
		return true
	}
	return !slices.Equal(own.Clusters[name].CertificateAuthorityData, config.Clusters[name].CertificateAuthorityData)
}

func hasCredentials(own, config *api.Config) bool {
	name := config.CurrentContext
	user := config.Contexts[name].AuthInfo
	if own.Contexts[name] == nil || own.AuthInfos[user] == nil {
		return false
	}
	return slices.Equal(own.AuthInfos[user].ClientCertificateData, config.AuthInfos[user].ClientCertificateData)
}

// merged returns the user's kubeconfig with the new credentials. Their own server, proxy and namespace stay.
func merged(own, config *api.Config) api.Config {
	result := own.DeepCopy()
	name := config.CurrentContext
	user := config.Contexts[name].AuthInfo
	result.Clusters[name] = cmp.Or(own.Clusters[name], config.Clusters[name])
	result.Contexts[name] = cmp.Or(own.Contexts[name], config.Contexts[name])
	result.AuthInfos[user] = config.AuthInfos[user].DeepCopy()
	if old := own.AuthInfos[user]; old != nil {
		result.AuthInfos[user].LocationOfOrigin = old.LocationOfOrigin
	}
	result.CurrentContext = cmp.Or(own.CurrentContext, name)
	return *result
}
