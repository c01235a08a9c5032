package convert_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

const kubeOne = `apiVersion: kubeone.k8c.io/v1beta2
kind: KubeOneCluster
cloudProvider:
  hetzner: {}
  external: true
dynamicWorkers:
- name: small
  providerSpec: &small
    cloudProviderSpec:
      serverType: cx22
      datacenter: nbg1-dc3 # near the office
- name: same
  providerSpec: *small
- name: unset
`

func TestKubeOne(t *testing.T) {
	renamed := strings.NewReplacer("cx22", "cx23", "datacenter: nbg1-dc3", "location: nbg1")
	for _, text := range []string{
		kubeOne,
		strings.NewReplacer("hetzner: {}", "name: hetzner", "dynamicWorkers", "workers").Replace(kubeOne),
		strings.Replace(kubeOne, "  hetzner: {}\n", "", 1),
	} {
		testenv.Equal(t, "converted", convert(t, text, "--server-type", "cx22=cx23").Exits(0).Stdout, renamed.Replace(text))
	}
	vsphere := strings.Replace(kubeOne, "hetzner", "vsphere", 1)
	testenv.Equal(t, "vSphere", convert(t, vsphere).Exits(0).Stdout, vsphere)
	convert(t, strings.Replace(kubeOne, "nbg1-dc3", "4", 1)).Exits(1).Says("KubeOneWorker small failed", "--datacenter 4=LOCATION")
}

func TestTemplates(t *testing.T) {
	const condition = "{{- if .Values.on }}\n"
	content := files{
		"chart/templates/map.yaml":  condition + "apiVersion: v1\nkind: ConfigMap\n{{- end }}\n",
		"chart/templates/role.yaml": "kind: ClusterRole\nname: {{ .Name }}\nrules: [{apiGroups: [cluster.k8s.io]}]\n",
		"chart/templates/capi.yaml": condition + "apiVersion: cluster.x-k8s.io/v1beta1\nkind: MachineDeployment\n{{- end }}\n",
		"jinja.yaml":                "{% for a in b %}\n- a: b\n{% endfor %}\n",
	}
	r := newRepository(t, content)
	r.convert().Exits(0)
	testenv.Contains(t, r.Run("convert", "-R", "-f", ".").Exits(0).Stdout, content["chart/templates/map.yaml"])
	r.Run("convert", "-f", "jinja.yaml", "-o", "json").Exits(0).Says("it lacks jinja.yaml:1")

	content["chart/templates/my pool.yaml"] = condition + deployment + "{{- end }}\n"
	r.write(content)
	output := r.convert().Exits(1).Has("File chart/templates/my pool.yaml failed Templated").Says("--exclude 'chart/templates/my pool.yaml'")
	testenv.Equal(t, "results", len(output.Results()), 1)
	testenv.Equal(t, "the files", r.read(), content)
	r.convert("--exclude", "chart/templates/my pool.yaml").Exits(0)
}

func TestWarnings(t *testing.T) {
	convert(t, deployment, "--server-type", "cx99=cx23").Exits(0).Says("no Hetzner template in which the server type cx99")
	convert(t, "kind: Service\n").Exits(0).Says("found no Machine", "in 1 file")
	convert(t, deployment, "--server-type", "cx22=cax11").Exits(0).Says("cx22 is x86 and cax11 is ARM")
	convert(t, strings.Replace(deployment, "cx22", "${TYPE}", 1), "--server-type", "cx22=cx23").Exits(0).Says("the server type is ${TYPE}")
	convert(t, "kind: ConfigMap\ndata:\n  pool: |\n"+indented(deployment)).Exits(0).Says("it has providerConfig and a Hetzner datacenter")
	testenv.Equal(t, "with nothing amiss", convert(t, deployment, "--server-type", "cx22=cx23").Exits(0).Stderr, "")
}

func TestCheck(t *testing.T) {
	content := files{"old.yaml": deployment, "new.yaml": converted(deployment), "bad.yaml": "a: b: c\n"}
	r := newRepository(t, content)
	for args, status := range map[string]int{
		"-f new.yaml --check":                0,
		"-f new.yaml --check --diff":         0,
		"-f old.yaml --check":                1,
		"-f old.yaml --check --diff":         1,
		"-f . --check":                       2,
		"-f . --check --diff":                2,
		"-f . --check --exclude bad.yaml":    1,
		"-f missing.yaml --check":            2,
		"-f old.yaml --check --in-place":     2,
		"-f old.yaml --check --exclude [":    2,
		"-f old.yaml --nope --check":         2,
		"-f old.yaml --nope":                 1,
		"-f old.yaml --diff":                 0,
		"-f . --diff":                        1,
		"-f old.yaml --check=false --nope":   1,
		"-f old.yaml --check --diff -o json": 2,
	} {
		testenv.Equal(t, args, r.Run(strings.Fields("convert "+args)...).Status, status)
	}
	r.Run("convert", "-f", "old.yaml", "--check", "-o", "json").Has("File old.yaml planned", "MachineDeployment workers planned")
	testenv.Equal(t, "the files", r.read(), content)
	convert(t, deployment, "--check").Exits(1)
}

func TestGitAppliesTheDiff(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("needs git")
	}
	content := files{"a/lf.yaml": deployment, "crlf.yaml": strings.ReplaceAll(deployment, "\n", "\r\n"), "b.yaml": "a: b\n"}
	r := newRepository(t, content)
	apply := exec.CommandContext(t.Context(), "git", "-C", r.Home, "apply", "--whitespace=nowarn")
	apply.Stdin = strings.NewReader(r.Run("convert", "-R", "-f", ".", "--diff").Exits(0).Stdout)
	r.Start(apply)().Exits(0)
	for path, text := range r.read() {
		testenv.Equal(t, path, text, converted(content[path]))
	}
}

func TestTheDiffMasksSecrets(t *testing.T) {
	operations := "- {op: add, path: " + settingsPath + "/token, value: hunter2}\n"
	for _, text := range []string{
		whole("a", "hetzner", "token: hunter2"),
		whole("a", "hetzner", "token: {value: hunter2}"),
		whole("a", "hetzner", "") + "---\nstringData: {any: hunter2}\nkind: Secret\n",
		operations,
		"patches:\n- patch: |\n" + indented(operations),
	} {
		diff := convert(t, text, "--diff").Exits(0).Stdout
		testenv.Contains(t, diff, "providerSpec", "***")
		testenv.Lacks(t, diff, "hunter2")
	}
}

func TestAHintIsOneWordToTheShell(t *testing.T) {
	for _, datacenter := range []string{"$(echo x)", "`echo x`", "a'b $HOME"} {
		said := convert(t, whole("a", "hetzner", `datacenter: "`+datacenter+`"`)).Exits(1).Stderr
		_, word, _ := strings.Cut(said, "add --datacenter ")
		word = strings.TrimSuffix(word, " [DatacenterUnknown]\n")
		printed, err := exec.CommandContext(t.Context(), "sh", "-c", "printf '[%s]' "+word).Output()
		testenv.Must(t, err)
		testenv.Equal(t, "as the shell reads it", string(printed), "["+datacenter+"=LOCATION]")
	}
}

func TestValuesArriveAsTyped(t *testing.T) {
	const asJSON = `{"apiVersion": "cluster.k8s.io/v1alpha1", "kind": "Machine", "note": "\ud83d\ude80 é\/", "spec": {"providerConfig": {"value": {}}}}` + "\n"
	testenv.Equal(t, "JSON", convert(t, asJSON).Exits(0).Stdout, strings.Replace(asJSON, "providerConfig", "providerSpec", 1))

	own := whole("a", "hetzner", "serverType: cx22, labels: {y: a, on: b, 1.10: c}, <<: {serverType: cx53}")
	printed := convert(t, own, "--server-type", "cx22=cx23", "-o", "json").Exits(0).Stdout
	testenv.Contains(t, printed, `"serverType": "cx23"`, `"y": "a"`, `"on": "b"`, `"1.10": "c"`)

	testenv.Contains(t, convert(t, whole("a", "hetzner", "datacenter: dc"), "--datacenter", "dc=no").Exits(0).Stdout, "location: 'no'")
}
