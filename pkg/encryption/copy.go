package encryption

import (
	"context"
	_ "embed" // For the shell library.
	"fmt"

	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

//go:embed encryption.sh
var library string

// Copy is one control plane's config, and what its API server makes of it.
type Copy struct {
	Host, Path string
	Config     Config
	// Stale is set if an API server runs that has not loaded the file as it is now.
	Stale bool
	// Ready is set if the API server serves.
	Ready bool
}

// Uses reports whether the API server has that config, or will have it once it starts.
func (c Copy) Uses(config Config) bool { return c.Config.equal(config) && !c.Stale }

// Read returns the copy of the control plane with that name. Its errors leave it to the caller to name the host.
func Read(ctx context.Context, name string, controlPlane host.Handle, facts host.ControlPlane) (Copy, error) {
	path := facts.HostPath(facts.Flag("encryption-provider-config"))
	if path == "" {
		return Copy{}, notEncrypted("its API server encrypts with no key")
	}
	text, err := controlPlane.Run(ctx, kubeadm.ControlPlaneScript("read the encryption config", "read_encryption", script.Vars{"file": path}, library))
	if err != nil {
		return Copy{}, err
	}
	output := script.Parse(text)
	config, err := Parse(output.File("config"))
	if err != nil {
		return Copy{}, fmt.Errorf("%s: %w", path, err)
	}
	return Copy{Host: name, Path: path, Config: config, Stale: output.Text("stale") != "", Ready: output.Text("ready") != ""}, nil
}

// Install returns the script that replaces the file, keeps the old one beside it, and restarts the API server.
func (c Copy) Install(config Config) remote.Script {
	s := kubeadm.ControlPlaneScript("restart the API server", "install_encryption", script.Vars{"file": c.Path, "text": config.Text()}, library)
	for _, key := range config.keys() {
		s.Secrets = append(s.Secrets, key.Secret)
	}
	return s
}
