// Command demo shows the plugin, which lies beside it, at work on a local control plane.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/fakehetzner"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

// demo keeps its first error, after which its steps do nothing.
type demo struct {
	*apiserver.Server
	cloud *fakehetzner.API
	// dir is where commands run, and vars what they need to reach the cluster and the fake.
	dir  string
	vars []string
	err  error
}

func main() {
	keep := flag.Bool("keep", false, "stay up until Ctrl-C")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *keep)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, keep bool) (err error) {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	fmt.Println("Starting etcd and kube-apiserver on loopback. They, kubectl and the plugin are real.")
	fmt.Println("Stand-ins: the Hetzner API, and machine-controller's CRDs and controller. No server or kubelet exists.")
	server, err := apiserver.Start(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()

	d := &demo{Server: server, cloud: fakehetzner.New(), dir: filepath.Dir(server.Kubeconfig)}
	endpoint := httptest.NewServer(d.cloud)
	defer endpoint.Close()
	programs := filepath.Dir(self) + ":" + server.Assets
	d.vars = []string{"KUBECONFIG=" + server.Kubeconfig, "HCLOUD_ENDPOINT=" + endpoint.URL + "/v1", "HCLOUD_TOKEN=" + mc.Token}
	d.err = os.Setenv("PATH", programs+":"+os.Getenv("PATH"))

	stopController := d.migration(ctx)
	defer stopController()
	d.bindings(ctx)
	d.addon(ctx)
	d.cloudPlan(ctx)
	d.say("All of it on one screen, with the refused binding. With no kubelet, neither the legacy Node nor the autoscaler is ready:")
	d.kubectl(ctx, 1, "machines status")

	if d.err == nil && keep {
		d.say("It stays up until Ctrl-C. Nothing runs behind its Hetzner API, so use the cluster commands only with --dry-run=client.")
		d.say("The demo's files are in " + d.dir + ". In another terminal:")
		for _, variable := range append(d.vars, "PATH="+programs+":$PATH") {
			fmt.Printf("export %s\"\n", strings.Replace(variable, "=", `="`, 1))
		}
		<-ctx.Done()
	}
	return d.err
}

func (d *demo) say(text string) {
	if d.err == nil {
		fmt.Printf("\n# %s\n", text)
	}
}

// kubectl shows a command and runs it. Another exit status than the expected one ends the demo.
func (d *demo) kubectl(ctx context.Context, status int, args string) {
	if d.err != nil {
		return
	}
	fmt.Printf("$ kubectl %s\n", args)
	command := exec.CommandContext(ctx, "kubectl", strings.Fields(args)...)
	command.Dir, command.Env = d.dir, append(os.Environ(), append(d.vars, "KUBECACHEDIR="+d.dir)...)
	command.Stdout, command.Stderr = os.Stdout, os.Stdout
	if err := command.Run(); command.ProcessState.ExitCode() != status {
		d.err = errors.Join(fmt.Errorf("kubectl %s did not exit with %d", args, status), err)
	}
}

// write makes a file where the commands run.
func (d *demo) write(name, format string, args ...any) {
	if d.err == nil {
		d.err = os.WriteFile(filepath.Join(d.dir, name), fmt.Appendf(nil, format, args...), 0o600)
	}
}

func (d *demo) create(ctx context.Context, object *apiserver.Object) *apiserver.Object {
	if d.err == nil {
		d.err = d.Client.Create(ctx, object)
	}
	return object
}

func (d *demo) installCRD(ctx context.Context, crd *apiserver.Object) {
	if d.err == nil {
		_, d.err = d.InstallCRD(ctx, crd)
	}
}
