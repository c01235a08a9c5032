// Package cli holds what the commands share: the streams, the cluster, and the way from a plan to an exit status.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/report"
)

// ErrNoContext is the cause when the user has no cluster at all.
var ErrNoContext = errors.New("found no kubeconfig with a current context")

// Env is a command's surroundings.
type Env struct {
	genericiooptions.IOStreams
	Report *report.Reporter
	Kube   *genericclioptions.ConfigFlags
}

// NewEnv returns the surroundings for the streams.
func NewEnv(streams genericiooptions.IOStreams) *Env {
	return &Env{IOStreams: streams, Report: report.New(streams), Kube: genericclioptions.NewConfigFlags(true)}
}

// Cluster is a connection, and its name for the user.
type Cluster struct {
	*kube.Client
	Name string
}

// Connect reaches the cluster that kubectl would.
func (e *Env) Connect(ctx context.Context) (*Cluster, error) {
	return e.ConnectTo(ctx, e.Kube)
}

// ConnectTo reaches the cluster that the flags name.
func (e *Env) ConnectTo(ctx context.Context, flags *genericclioptions.ConfigFlags) (*Cluster, error) {
	raw, err := flags.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return nil, badKubeconfig(err)
	}
	// Without one, kubectl's libraries try localhost:8080.
	contextName := cmp.Or(*flags.Context, raw.CurrentContext)
	config, err := flags.ToRESTConfig()
	if clientcmd.IsEmptyConfig(err) || (err == nil && contextName == "" && *flags.APIServer == "" && config.Host == clientcmd.ClusterDefaults.Server) {
		return nil, plan.Failf(reason.NoKubeconfig, "%w", ErrNoContext).Thenf("set KUBECONFIG, or give --kubeconfig or --context")
	}
	if err != nil {
		return nil, badKubeconfig(err)
	}
	config.UserAgent = "kubectl-machines"
	client, err := kube.Connect(ctx, config, e.Report.Warn)
	if err != nil {
		return nil, err
	}
	if contextName == "" {
		return &Cluster{Client: client, Name: "the cluster at " + config.Host}, nil
	}
	return &Cluster{Client: client, Name: fmt.Sprintf("context %q (%s)", contextName, config.Host)}, nil
}

func badKubeconfig(err error) error {
	return plan.Failf(reason.NoKubeconfig, "read the kubeconfig: %w", err).Thenf("check it with `kubectl config get-contexts`")
}
