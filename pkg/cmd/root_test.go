package cmd_test

import (
	"net"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

var suite testenv.Suite

func TestWhatNeedsNoKubeconfig(t *testing.T) {
	for args, want := range map[string]string{
		"":                                "kubectl machines COMMAND",
		"migrate --help":                  "kubectl machines migrate [NAME...]",
		"options":                         "--context",
		"version":                         "kubectl-machines v",
		"version -o JSON":                 `"platform"`,
		"completion":                      `kubectl machines __complete "$@"`,
		"completion zsh":                  "#compdef",
		"__complete migrate --dry-run=se": "server",
	} {
		testenv.Contains(t, suite.Offline(t).Run(strings.Fields(args)...).Exits(0).Stdout, want)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	testenv.Must(t, listener.Close())

	for args, want := range map[string]string{
		"migrat":                         "did you mean migrate?",
		"migrate":                        "found no kubeconfig",
		"migrate --nope":                 "see `kubectl machines migrate --help`",
		"migrate --dry-run=maybe":        "client, server, none",
		"migrate -o wide":                "json, yaml",
		"migrate --only all":             "legacy, provider-spec, location",
		"migrate --concurrency 0":        "at least 1",
		"migrate --server-type cx22":     "like cx22=cx23",
		"migrate --server-type a=b,b=c":  "a second run would change it again",
		"migrate --kubeconfig /no/where": "read the kubeconfig",
		"convert":                        "give -f",
		"convert -f - --in-place":        "cannot write back to stdin",

		"migrate -s http://" + listener.Addr().String(): "reach the cluster at",
	} {
		output := suite.Offline(t).Run(strings.Fields(args)...).Exits(1).Says(want, "next: ")
		testenv.Equal(t, "stdout", output.Stdout, "")
	}
}
