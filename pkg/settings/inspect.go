package settings

import (
	"context"
	_ "embed" // For the shell library.
	"fmt"

	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

//go:embed inspect.sh
var inspectLibrary string

// RenderPlain returns the manifests that a control plane's kubeadm makes of a config. It changes nothing.
func RenderPlain(ctx context.Context, controlPlane host.Handle, config string) (Manifests, error) {
	text, err := controlPlane.Run(ctx, script.New("ask kubeadm for its defaults", "render", script.Vars{"config": config}, inspectLibrary))
	if err != nil {
		return nil, err
	}
	output := script.Parse(text)
	manifests := Manifests{}
	for _, component := range kubeadm.Components() {
		manifests[string(component)] = string(output.File(string(component)))
	}
	return manifests, nil
}

// Issuer is where an API server fetches the keys of OIDC tokens.
type Issuer struct {
	DiscoveryURL string
	// CA is empty for those of the system.
	CA string
}

// Check returns an error unless the issuer answers a control plane. An API server is ready either way, and only refuses every token.
func (i Issuer) Check(ctx context.Context, controlPlane host.Handle) error {
	vars := script.Vars{"url": i.DiscoveryURL, "ca": i.CA}
	text, err := controlPlane.Run(ctx, script.New("ask the issuer", "ask_issuer", vars, inspectLibrary))
	if fault := script.Parse(text).Text("fault"); err == nil && fault != "" {
		return fmt.Errorf("%s: %s", i.DiscoveryURL, fault)
	}
	return err
}
