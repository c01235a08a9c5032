package kubeadm

import (
	_ "embed" // For the shell library.

	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

//go:embed scripts/restart.sh
var restartLibrary string

// ControlPlaneScript is script.New for a script that looks at the control plane's containers, or restarts them.
// It can call the functions of scripts/restart.sh.
func ControlPlaneScript(name, call string, vars script.Vars, libraries ...string) remote.Script {
	return script.New(name, call, vars.With(script.Vars{"cri_socket": criSocket}), append([]string{restartLibrary}, libraries...)...)
}
