package cluster

import (
	"context"
	"fmt"
	"net"
	"slices"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Kubeconfig returns the administrator's, with the cluster's name for its context.
func (c *Cluster) Kubeconfig() (*api.Config, error) {
	if err := c.exists(); err != nil {
		return nil, err
	}
	newest := slices.MaxFunc(c.members, func(a, b *node.Host) int { return a.CertsExpire.Compare(b.CertsExpire) })
	admin, err := kubeadm.Admin(newest.AdminConf)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", newest, err)
	}
	name, config := c.Cluster.Name, api.NewConfig()
	config.Clusters[name] = &api.Cluster{Server: "https://" + c.publicEndpoint(newest), CertificateAuthorityData: admin.CAData}
	config.AuthInfos[name+"-admin"] = &api.AuthInfo{ClientCertificateData: admin.CertData, ClientKeyData: admin.KeyData}
	config.Contexts[name], config.CurrentContext = &api.Context{Cluster: name, AuthInfo: name + "-admin"}, name
	return config, nil
}

// publicEndpoint replaces a default endpoint, which may be private, with the address that SSH used.
func (c *Cluster) publicEndpoint(member *node.Host) string {
	host, port, _ := net.SplitHostPort(c.Cluster.Endpoint)
	for _, h := range c.Hosts {
		if c.File.Endpoint == "" && h.Owns(host) && member.ServingCert != nil && member.ServingCert.VerifyHostname(h.DialledAddress()) == nil {
			return net.JoinHostPort(h.DialledAddress(), port)
		}
	}
	return c.Cluster.Endpoint
}

// Merge plans to put a kubeconfig's entries into the user's own. The current context is only set if there is none.
func Merge(config *api.Config, access clientcmd.ConfigAccess) (*plan.Plan, error) {
	own, err := access.GetStartingConfig()
	if err != nil {
		return nil, plan.Failf("NoKubeconfig", "read the kubeconfig: %w", err).Thenf("check it with `kubectl config get-contexts`")
	}
	p, name := &plan.Plan{}, config.CurrentContext
	wanted, user := config.Clusters[name], config.Contexts[name].AuthInfo
	task := &plan.Task{Step: plan.Step{Target: plan.Target{Kind: "Context", Name: name}, Action: plan.Create, Detail: wanted.Server + " in " + access.GetDefaultFilename()}}
	p.Add("Merge", task)
	cluster, login, entry := own.Clusters[name], own.AuthInfos[user], own.Contexts[name]
	switch {
	case cluster == nil && login == nil && entry == nil:
	case cluster == nil || !slices.Equal(cluster.CertificateAuthorityData, wanted.CertificateAuthorityData) || entry != nil && entry.Cluster != name:
		task.Problem = plan.Failf("NameTaken", "the kubeconfig has another cluster called %s", name).
			Thenf("if that one is gone, run `kubectl config delete-context %[1]s; kubectl config delete-cluster %[1]s; kubectl config delete-user %[2]s`", name, user)
		return p, nil
	case login != nil && entry != nil && slices.Equal(login.ClientCertificateData, config.AuthInfos[user].ClientCertificateData):
		return p, nil
	default:
		// The user's own server, proxy and namespace stay.
		task.Action, task.Detail = plan.Update, "new credentials"
	}
	task.Do = func(context.Context) error {
		if cluster == nil {
			own.Clusters[name] = wanted
		}
		if entry == nil {
			own.Contexts[name] = config.Contexts[name]
		}
		if own.AuthInfos[user] = config.AuthInfos[user]; login != nil {
			own.AuthInfos[user].LocationOfOrigin = login.LocationOfOrigin
		}
		if own.CurrentContext == "" {
			own.CurrentContext = name
		}
		return clientcmd.ModifyConfig(access, *own, false)
	}
	return p, nil
}
