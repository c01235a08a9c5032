package cmd_test

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

var suite testenv.Suite

func TestMain(m *testing.M) { suite.Main(m) }

func TestWhatNeedsNoKubeconfig(t *testing.T) {
	for args, want := range map[string]string{
		"":                                "kubectl machines COMMAND",
		"migrate --help":                  "kubectl machines migrate [NAME... | --undo BACKUP...]",
		"options":                         "--context",
		"--version":                       "version v",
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
		"cluster aply -f c.yaml":         `unknown command "aply"; did you mean apply?`,
		"cluster plan -f c.yaml":         "did you mean apply?",
		"upgrade -f c.yaml":              "did you mean `kubectl machines cluster upgrade`?",
		"backup restore":                 "did you mean `kubectl machines cluster restore`?",
		"cluster --nope":                 "unknown flag: --nope\n",
		"cluster apply --dryrun":         "did you mean --dry-run?",
		"migrate":                        "found no kubeconfig",
		"migrate --nope":                 "see `kubectl machines migrate --help`",
		"migrate --dry-run=maybe":        "client, server, none",
		"migrate -o wide":                "json, yaml",
		"migrate --only all":             "legacy, provider-spec, location",
		"migrate --concurrency 0":        "at least 1",
		"migrate --server-type cx22":     "like cx22=cx23",
		"migrate --server-type a=b,b=c":  "a second run would change it again",
		"migrate --kubeconfig /no/where": "read the kubeconfig",
		"cluster apply c.yaml":           "the usage is: kubectl machines cluster apply -f FILE",
		"addons download flannel":        "the directory comes first",
		"addons template cluster-autoscaler --set cluster-autoscaler.pools[0].max=1": "can only be set whole",
		"convert":                 "give -f",
		"convert -f - --in-place": "cannot write back to stdin",

		"migrate -s http://" + listener.Addr().String(): "reach the cluster at",
	} {
		output := suite.Offline(t).Run(strings.Fields(args)...).Exits(1).Says(want, "next: ")
		testenv.Equal(t, "stdout", output.Stdout, "")
	}
}

// Each command that reads a file refuses these within a cap on its memory.
func TestFilesPastTheLimitsAreRefused(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has the cap")
	}
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	huge := testenv.WriteFile(t, "huge.yaml", "")
	testenv.Must(t, os.Truncate(huge, 8<<30))
	e := suite.New(t)
	for path, cause := range map[string]string{
		huge: "larger than 64 MiB", "/dev/zero": "larger than 64 MiB",
		testenv.WriteFile(t, "bomb.yaml", bomb):                                              "aliases expand",
		testenv.WriteFile(t, "deep.yaml", strings.Repeat("[", 300)+strings.Repeat("]", 300)): "200 levels",
		testenv.WriteFile(t, "deeper.json", strings.Repeat(`{"a":`, 1<<20)):                  "deeper.json",
	} {
		for _, line := range []string{"convert", "bind apply", "bind publish a", "addons install", "cluster apply"} {
			command := e.Command(append(strings.Fields(line), "-f", path)...)
			command.Path, command.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -d 524288; exec "$@"`, "sh"}, command.Args...)
			e.Start(command)().Exits(1).Says(cause, "next: ")
		}
	}
}
