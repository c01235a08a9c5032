package kubeadm

import (
	_ "embed" // For the shell library.
	"strconv"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

// RestartLibrary is the shell library that looks at the control plane's containers, and restarts them. It needs RestartVars.
//
//go:embed scripts/restart.sh
var RestartLibrary string

// RestartVars returns the input of RestartLibrary.
func RestartVars() script.Vars { return script.Vars{"cri_socket": criSocket} }

// ControlPlaneScript is script.New with that library.
func ControlPlaneScript(name, call string, vars script.Vars, libraries ...string) remote.Script {
	return script.New(name, call, vars.With(RestartVars()), append([]string{RestartLibrary}, libraries...)...)
}

// AwaitAPIServer returns the script that waits until a control plane's own API server is ready. It asks at least once, and changes nothing.
func AwaitAPIServer(limit time.Duration) remote.Script {
	vars := script.Vars{"seconds": strconv.Itoa(int(limit.Seconds()))}
	return ControlPlaneScript("wait for the API server", `within "$seconds" 'the API server is ready' ready`, vars)
}
