// Command kubectl-machines is the kubectl plugin.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth"
	"k8s.io/klog/v2"

	"github.com/kubectl-machines/kubectl-machines/pkg/cmd"
)

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(200) // A run is short and its heap small, so the default spends its time collecting.
	}
	klog.SetLogger(logr.Discard()) // client-go logs errors that it also returns, such as a read that Ctrl-C cuts short.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first Ctrl-C a second one kills, which is just as safe.
	context.AfterFunc(ctx, stop)
	os.Exit(cmd.Run(ctx, os.Args[1:], genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}
