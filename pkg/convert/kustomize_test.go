package convert_test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

const settingsPath = "/spec/template/spec/providerConfig/value/cloudProviderSpec"

// files are the texts of a repository, by their paths.
type files map[string]string

// repository is a directory in which the plugin and the real kustomize run.
type repository struct {
	*testenv.Env
	kubectl string
}

func newRepository(t *testing.T, content files) repository {
	t.Helper()
	r := repository{Env: suite.Offline(t), kubectl: filepath.Join(testenv.Assets(t), "kubectl")}
	r.write(content)
	return r
}

func (r repository) write(content files) {
	for path, text := range content {
		testenv.Must(r.T, os.MkdirAll(filepath.Join(r.Home, filepath.Dir(path)), 0o755))
		testenv.Must(r.T, os.WriteFile(filepath.Join(r.Home, path), []byte(text), 0o644))
	}
}

func (r repository) read() files {
	content := files{}
	testenv.Must(r.T, fs.WalkDir(os.DirFS(r.Home), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			content[path] = testenv.ReadFile(r.T, filepath.Join(r.Home, path))
		}
		return err
	}))
	return content
}

func (r repository) build(dir string) string {
	r.T.Helper()
	command := exec.CommandContext(r.T.Context(), r.kubectl, "kustomize", filepath.Join(r.Home, dir))
	return r.Start(command)().Exits(0).Stdout
}

func (r repository) convert(args ...string) testenv.Output {
	return r.Apply(append([]string{"convert", "-R", "-f", ".", "--in-place", "--server-type", "cx22=cx23"}, args...)...)
}

// commutes checks that the build of the converted files is the conversion of the earlier build.
func (r repository) commutes(t *testing.T, dir string) {
	t.Helper()
	want := convert(t, r.build(dir), "--server-type", "cx22=cx23").Exits(0).Stdout
	r.convert().Exits(0)
	testenv.Equal(t, "the build", parse(t, r.build(dir)), parse(t, want))
	r.Run("convert", "-R", "-f", ".", "--check", "--server-type", "cx22=cx23").Exits(0)
}

// whole returns a MachineDeployment in the old form.
func whole(name, provider, settings string) string {
	return fmt.Sprintf(`apiVersion: cluster.k8s.io/v1alpha1
kind: MachineDeployment
metadata: {name: %s, namespace: kube-system, labels: {cloud: %s}}
spec: {template: {spec: {providerConfig: {value: {cloudProvider: %[2]s, cloudProviderSpec: {%s}}}}}}
`, name, provider, settings)
}

// mergePatch returns a strategic merge patch in the old form.
func mergePatch(name, settings string) string {
	return fmt.Sprintf(`apiVersion: cluster.k8s.io/v1alpha1
kind: MachineDeployment
metadata: {name: %s, namespace: kube-system}
spec: {template: {spec: {providerConfig: {value: {cloudProviderSpec: {%s}}}}}}
`, name, settings)
}

func indented(text string) string {
	return "    " + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n    ") + "\n"
}

// withOverlay returns a base with a Hetzner and a vSphere deployment, and an overlay with a patch file.
func withOverlay(kustomization, patch string) files {
	return files{
		"base/kustomization.yaml": "resources: [workers.yaml, lab.yaml]\n",
		"base/workers.yaml":       whole("workers", "hetzner", "datacenter: nbg1-dc3, serverType: cx22"),
		"base/lab.yaml":           whole("lab", "vsphere", "datacenter: fsn1-dc14"),
		"prod/kustomization.yaml": "resources: [../base]\n" + kustomization,
		"prod/patch.yaml":         patch,
	}
}

func TestTheBuildOfConvertedFilesIsTheConvertedBuild(t *testing.T) {
	const byFile = "patches: [{path: patch.yaml}]\n"
	const targeted = "patches: [{path: patch.yaml, target: {kind: MachineDeployment, name: work.*}}]\n"
	const inline = "patches:\n- target: {name: workers}\n  patch: "
	merge := mergePatch("workers", "datacenter: fsn1-dc14, serverType: cx22")
	operation := func(op, path, value string) string {
		return fmt.Sprintf("- op: %s\n  path: %s\n  value: %s\n", op, settingsPath+path, value)
	}
	replace := operation("replace", "/datacenter", "hel1-dc2")
	asJSON := `[{"op": "replace", "path": "` + settingsPath + `/datacenter", "value": "hel1-dc2"}]`
	remove := "- op: remove # old\n  path: " + settingsPath + "/datacenter\n"

	for name, content := range map[string]files{
		"merge":               withOverlay(byFile, merge),
		"merge, two in one":   withOverlay(byFile, merge+"---\n"+mergePatch("lab", "datacenter: nbg1-dc3")),
		"merge, any kind":     withOverlay(targeted, strings.Replace(merge, "MachineDeployment", "Any", 1)),
		"merge, to location":  withOverlay(byFile, mergePatch("workers", "datacenter: null, location: ash")),
		"merge, replacing":    withOverlay(byFile, mergePatch("workers", "$patch: replace, datacenter: {value: ash-dc1}")),
		"merge, deleting":     withOverlay(byFile, strings.Split(merge, "spec:")[0]+"$patch: delete\n"),
		"merge, old field":    withOverlay("patchesStrategicMerge:\n- patch.yaml\n- |-\n"+indented(mergePatch("lab", "cpus: 2")), merge),
		"merge, inline":       withOverlay("patches:\n- patch: |\n"+indented(merge), ""),
		"operations":          withOverlay(targeted, operation("test", "/serverType", "cx22")+replace),
		"operations, JSON":    withOverlay(targeted, asJSON),
		"operations, subtree": withOverlay(targeted, operation("replace", "", "{datacenter: ash-dc1, serverType: cx22}")),
		"operations, move":    withOverlay(targeted, operation("add", "/a", "b")+"- {op: move, from: "+settingsPath+"/a, path: "+settingsPath+"/image}\n"),
		"add, then remove":    withOverlay(targeted, operation("add", "/location", "ash")+remove),
		"remove, then add":    withOverlay(inline+"|-\n"+indented(remove+operation("add", "/location", "ash")), ""),
		"inline, literal":     withOverlay(inline+"|- # why\n"+indented(replace)+"namePrefix: a-\n", ""),
		"inline, folded":      withOverlay(inline+">\n"+indented(strings.ReplaceAll(asJSON, `", `, "\",\n")), ""),
		"inline, quoted":      withOverlay(inline+fmt.Sprintf("%q\n", replace), ""),
		"inline, single":      withOverlay(inline+"'"+asJSON+"'\n", ""),
		"by label":            withOverlay("patches: [{path: patch.yaml, target: {labelSelector: cloud=vsphere}}]\n", replace),
		"after a prefix": withOverlay("namePrefix: a-\npatchesJson6902: [{path: patch.yaml, "+
			"target: {group: cluster.k8s.io, version: v1alpha1, kind: MachineDeployment, name: a-lab}}]\n", replace),
		"component": {
			"prod/Kustomization":      "resources: [lab.yaml]\ncomponents: [../part]\n",
			"prod/lab.yaml":           whole("lab", "vsphere", "datacenter: a"),
			"part/kustomization.yaml": "kind: Component\npatches:\n- patch: |\n" + indented(mergePatch("lab", "datacenter: fsn1-dc14")),
		},
	} {
		t.Run(name, func(t *testing.T) { newRepository(t, content).commutes(t, "prod") })
	}
}

// randomPatch returns a member of patches that moves an object from one of the two keys to either.
func randomPatch(random *rand.Rand, name, from string) (entry, to string) {
	to = []string{"datacenter", "location"}[random.IntN(2)]
	value := []string{"fsn1", "hel1", "ash"}[random.IntN(3)] + map[string]string{"datacenter": "-dc1"}[to]
	serverType := []string{"cx22", "cx33"}[random.IntN(2)]
	settings := []string{to + ": " + value, "serverType: " + serverType}
	operations := []string{
		fmt.Sprintf(`{"op": "add", "path": "%s/%s", "value": %q}`, settingsPath, to, value),
		fmt.Sprintf(`{"op": "replace", "path": "%s/serverType", "value": %q}`, settingsPath, serverType),
	}
	if from != to {
		settings = append(settings, from+": null")
		operations = append(operations, fmt.Sprintf(`{"op": "remove", "path": "%s/%s"}`, settingsPath, from))
	}
	random.Shuffle(len(settings), func(i, j int) {
		settings[i], settings[j] = settings[j], settings[i]
		operations[i], operations[j] = operations[j], operations[i]
	})
	text := []string{
		mergePatch(name, strings.Join(settings, ", ")),
		"- " + strings.Join(operations, "\n- "),
		"[" + strings.Join(operations, ",\n ") + "]",
	}[random.IntN(3)]
	return fmt.Sprintf("patches:\n- target: {name: %s}\n  patch: |\n%s", name, indented(text)), to
}

func TestRandomStacksOfOverlays(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	content := files{"all/kustomization.yaml": "resources:\n"}
	for n := range 40 {
		name, key := fmt.Sprint("pool", n), "datacenter"
		provider := []string{"hetzner", "hetzner", "vsphere"}[random.IntN(3)]
		content[name+"/0/kustomization.yaml"] = "resources: [pool.yaml]\n"
		content[name+"/0/pool.yaml"] = whole(name, provider, "datacenter: nbg1-dc3, serverType: cx22")
		layers := 1 + random.IntN(3)
		for layer := range layers {
			var entry string
			entry, key = randomPatch(random, name, key)
			content[fmt.Sprintf("%s/%d/kustomization.yaml", name, layer+1)] = fmt.Sprintf("resources: [../%d]\n%s", layer, entry)
		}
		content["all/kustomization.yaml"] += fmt.Sprintf("- ../%s/%d\n", name, layers)
	}
	newRepository(t, content).commutes(t, "all")
}

func TestARunThatStoppedBetweenFilesIsFinished(t *testing.T) {
	for _, patch := range []string{
		mergePatch("workers", "datacenter: fsn1-dc14"),
		"- {op: add, path: " + settingsPath + "/location, value: ash}\n- {op: remove, path: " + settingsPath + "/datacenter}\n",
	} {
		original := withOverlay("patches: [{path: patch.yaml, target: {name: workers}}]\n", patch)
		r := newRepository(t, original)
		r.convert().Exits(0)
		want := r.read()
		for _, unwritten := range []string{"base/workers.yaml", "prod/patch.yaml"} {
			r.write(files{unwritten: original[unwritten]})
			r.convert().Exits(0)
			testenv.Equal(t, "after "+unwritten, r.read(), want)
		}
	}
}

func TestWhatWouldBreakABuildIsNamedAndStays(t *testing.T) {
	const byFile = "patches: [{path: patch.yaml}]\n"
	merge := mergePatch("workers", "datacenter: fsn1-dc14")
	for name, test := range map[string]struct {
		content files
		args    []string
		result  string
		says    string
	}{
		"a patch fails": {
			content: withOverlay(byFile, mergePatch("workers", "datacenter: 4")),
			result:  "MachineDeployment kube-system/workers failed DatacenterUnknown",
		},
		"a patch is excluded": {
			content: withOverlay(byFile, merge), args: []string{"--exclude", "patch.yaml"},
			result: "File prod/kustomization.yaml failed BuildMismatch", says: "add -f prod/patch.yaml",
		},
		"the base is excluded": {
			content: withOverlay(byFile, merge), args: []string{"--exclude", "workers.yaml"},
			result: "File prod/patch.yaml skipped HeldBack", says: "add -f base/workers.yaml",
		},
		"a patch only clears the datacenter": {
			content: withOverlay(byFile, mergePatch("workers", "datacenter: null")),
			result:  "File base/workers.yaml skipped HeldBack", says: "settings would change",
		},
		"one patch for two providers": {
			content: withOverlay("patches: [{path: patch.yaml, target: {kind: MachineDeployment}}]\n", merge),
			result:  "File base/workers.yaml skipped HeldBack", says: "MachineDeployment lab would not be built right",
		},
		"replacements": {
			content: withOverlay("replacements: [{path: patch.yaml}]\n",
				"targets: [{fieldPaths: [spec.template.spec.providerSpec.value.cloudProviderSpec.datacenter]}]\n"),
			result: "File prod/kustomization.yaml failed OldFieldPath", says: "its replacements name the field datacenter",
		},
	} {
		t.Run(name, func(t *testing.T) {
			// A second overlay shares the base, and so has to stay with it.
			test.content["test/kustomization.yaml"] = "resources: [../base]\npatches:\n- patch: |\n" + indented(merge)
			test.content["other.yaml"] = deployment
			r := newRepository(t, test.content)
			r.convert(test.args...).Exits(1).Has(test.result, "File other.yaml done").Says(test.says)
			after := r.read()
			for _, path := range []string{"base/workers.yaml", "prod/patch.yaml", "test/kustomization.yaml"} {
				testenv.Equal(t, path, after[path], test.content[path])
			}
		})
	}
}

func TestABadObjectDoesNotHoldBackItsNeighbours(t *testing.T) {
	content := withOverlay("patches: [{path: patch.yaml}]\n", mergePatch("workers", "datacenter: fsn1-dc14"))
	content["base/lab.yaml"] = whole("lab", "hetzner", "datacenter: 4")
	newRepository(t, content).convert().Exits(1).Has("File base/workers.yaml done", "File prod/patch.yaml done")
}

func TestPatchesWhoseObjectIsOutOfReach(t *testing.T) {
	const legacy = "apiVersion: machine.k8s.io/v1alpha1\nkind: Machine\nmetadata: {name: old}\n"
	content := files{
		"remote/kustomization.yaml": "resources: [https://127.0.0.1:1/base]\npatches: [{path: patch.yaml}]\n",
		"remote/patch.yaml":         mergePatch("workers", "datacenter: fsn1-dc14"),
		"legacy/kustomization.yaml": "resources: [old.yaml]\npatches: [{path: patch.yaml}]\n",
		"legacy/old.yaml":           legacy + "spec: {providerConfig: {cloudProvider: aws}}\n",
		"legacy/patch.yaml":         legacy + "spec: {versions: {kubelet: 1.9.6}}\n",
		"loop/kustomization.yaml":   "resources: [.]\ncomponents: [.]\n",
	}
	r := newRepository(t, content)
	r.convert().Exits(1).Has("MachineDeployment kube-system/workers failed BaseNotRead", "Machine old failed LegacyPatch")
	testenv.Equal(t, "the files", r.read(), content)
}

func TestAPatchOnItsOwn(t *testing.T) {
	renamed := strings.NewReplacer("providerConfig", "providerSpec", "datacenter", "location", "fsn1-dc14", "fsn1")
	operations := "- {op: add, path: " + settingsPath + "/datacenter, value: fsn1-dc14}\n"
	for _, text := range []string{
		mergePatch("workers", "datacenter: fsn1-dc14"),
		operations,
		"apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nspec:\n patches:\n - patch: |\n" + indented(operations),
		"apiVersion: argoproj.io/v1alpha1\nkind: Application\nspec: {source: {kustomize: {patches: [{patch: " + fmt.Sprintf("%q", operations) + "}]}}}\n",
	} {
		testenv.Equal(t, "converted", convert(t, text).Exits(0).Stdout, renamed.Replace(text))
	}
	unknown := convert(t, mergePatch("lab", "datacenter: dc-1")).Exits(0).Says("stdin:1: the datacenter stays")
	testenv.Contains(t, unknown.Stdout, "providerSpec", "datacenter: dc-1")

	const foreign = "- {op: add, path: /spec/providerConfig/networks, value: a}\n"
	testenv.Equal(t, "a patch of another project", convert(t, foreign).Exits(0).Stdout, foreign)
}
