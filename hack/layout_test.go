// Package hack holds the project's tooling, and the tests of its shape.
package hack

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/kubectl-machines/kubectl-machines/"

// rowOf returns a package's row, counted from the top. A package imports only rows below its own.
func rowOf(name string) int {
	row, longest := -1, 0
	for i, members := range []string{
		"cmd",
		"pkg/cmd",
		"pkg/status pkg/report",
		"pkg/cluster/ops",
		"pkg/cluster pkg/fleet pkg/restore",
		"pkg/migrate pkg/convert pkg/bind pkg/addons pkg/node pkg/charts pkg/webhook/install",
		"pkg/record pkg/endpoint pkg/backup pkg/encryption pkg/settings",
		"pkg/kubeadm pkg/infra pkg/etcd pkg/bundle pkg/addressing pkg/bind/compat",
		"pkg/host",
		"pkg/script pkg/pki",
		"pkg/kube pkg/remote pkg/hetzner",
		"pkg/webhook pkg/clusterfile",
		"pkg/machine pkg/bind/rules pkg/manifest pkg/webhook/certs",
		"pkg/plan pkg/apis manifests",
		"pkg/reason pkg/homedir pkg/once",
	} {
		for member := range strings.FieldsSeq(members) {
			if within(name, member) && len(member) > longest {
				row, longest = i, len(member)
			}
		}
	}
	return row
}

func within(name, root string) bool { return name == root || strings.HasPrefix(name, root+"/") }

// list returns a field of go list, such as Imports, for each of the product's packages.
func list(t *testing.T, field string) map[string][]string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, "../...").Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(output), module, "./")) {
		fields := strings.Fields(line)
		name := strings.TrimPrefix(fields[0], "./")
		if !within(name, "pkg/testenv") && !within(name, "e2e") && !within(name, "hack") {
			packages[name] = fields[1:]
		}
	}
	return packages
}

func TestARowImportsOnlyRowsBelowIt(t *testing.T) {
	for name, imports := range list(t, "Imports") {
		if rowOf(name) < 0 {
			t.Errorf("%s is in no row", name)
		}
		for _, imported := range imports {
			ours, isOurs := strings.CutPrefix(imported, "./")
			if isOurs && rowOf(ours) <= rowOf(name) && (!within(name, "pkg/cmd") || !within(ours, "pkg/cmd")) {
				t.Errorf("%s imports %s", name, ours)
			}
		}
	}
}

// Without these a package has no streams. The linter forbids os.Stdout and fmt.Print.
func TestOnlyTheTopKnowsFlagsAndStreams(t *testing.T) {
	for name, imports := range list(t, "Imports") {
		if slices.Contains(imports, "github.com/spf13/cobra") && !within(name, "pkg/cmd") {
			t.Errorf("%s imports cobra", name)
		}
		if slices.Contains(imports, "k8s.io/cli-runtime/pkg/genericiooptions") && rowOf(name) > rowOf("pkg/cmd") && name != "pkg/report" {
			t.Errorf("%s has the streams", name)
		}
	}
}

func TestTheWebhookStaysSmall(t *testing.T) {
	dependencies := list(t, "Deps")["cmd/webhook"]
	if len(dependencies) == 0 {
		t.Fatal("cmd/webhook was not listed")
	}
	for _, dependency := range dependencies {
		for _, heavy := range []string{"golang.org/x/crypto/ssh", "github.com/hetznercloud", "k8s.io/kubectl", "k8s.io/cli-runtime", "sigs.k8s.io/kustomize"} {
			if within(dependency, heavy) {
				t.Errorf("cmd/webhook depends on %s", dependency)
			}
		}
	}
}
