package ops

import (
	"context"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// UserData is cloud-init for a new worker. It works once its plan has run.
type UserData struct {
	Text  string
	Token *kubeadm.Token
	// Plan creates the token.
	Plan *plan.Plan
}

// CloudInit returns user data that joins a new server to a cluster from ObserveAPI, for as long as the lifetime.
func CloudInit(ctx context.Context, session *cluster.Session, state cluster.State, wanted kubeadm.Node, lifetime time.Duration, cloud *hetzner.Cloud) (UserData, error) {
	external, err := cluster.UsesExternalCloud(ctx, session, state)
	if err != nil {
		return UserData{}, err
	}
	wanted.ExternalCloud = external
	p := &plan.Plan{}
	if external && wanted.Network.IsValid() {
		rules := addons.Addressing(ctx, session.API(), cloud)
		if err := rules.CheckNodeNetwork(wanted.Network); err != nil {
			return UserData{}, err
		}
		if rules.Unknown != nil {
			p.Warn("--node-network is not checked against the cloud controller: " + rules.Unknown.Error())
		}
	}

	token := kubeadm.NewToken(lifetime, "for servers that join by cloud-init")
	secret := token.Secret()
	p.Add("Create the join token", &plan.Task{
		Step: plan.Step{Target: session.API().Secrets().Target(secret.Namespace, secret.Name), Action: plan.Create},
		Do: func(ctx context.Context) error {
			_, err := session.API().Secrets().Create(ctx, secret)
			return err
		},
	})
	if warning := state.Cluster.MissingLogins(); warning != "" {
		p.Warn(warning)
	}
	balancer, err := endpoint.BootSteps(ctx, session.API(), state.Cluster)
	if err != nil {
		return UserData{}, err
	}
	text, err := kubeadm.CloudInit(state.Cluster, wanted, token, balancer...)
	return UserData{Text: text, Token: token, Plan: p}, err
}
