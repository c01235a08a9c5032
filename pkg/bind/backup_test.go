package bind_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

// versionsOf gives a CRD versions that each have their own fields in spec, and a status. The last is stored.
func versionsOf(crd *object, namesAndFields ...string) *object {
	var all []string
	for i := 0; i < len(namesAndFields); i += 2 {
		all = append(all, fmt.Sprintf(`{name: %s, served: true, storage: %t, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object,
  properties: {spec: {type: object, properties: {%s}}, status: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}}`,
			namesAndFields[i], i == len(namesAndFields)-2, namesAndFields[i+1]))
	}
	return with(crd, "spec.versions", "["+strings.Join(all, ",")+"]")
}

const size, replicas = "size: {type: integer}", "replicas: {type: integer}"

// restore applies a backup with the commands that its first lines give.
func (c *cluster) restore(path string) {
	c.T.Helper()
	for line := range strings.Lines(testenv.ReadFile(c.T, path)) {
		if command, found := strings.CutPrefix(line, "#   kubectl "); found {
			c.kubectl(args(strings.ReplaceAll(command, "THIS-FILE", path))...).Exits(0)
		}
	}
}

func (c *cluster) hasContent(objects ...*object) {
	c.T.Helper()
	for _, o := range objects {
		testenv.Equal(c.T, o.GetKind()+" "+o.GetName(), content(c.Get(o)), content(o))
	}
}

// loses waits until the server no longer shows a field, and then writes the object, which removes the field for good.
func (c *cluster) loses(o *object, path string) {
	c.T.Helper()
	c.Eventually(path+" is hidden", func() bool { return field(c.Get(o), path) == nil })
	c.Merge(o, "metadata: {annotations: {written: again}}")
}

func TestTheBackupSurvivesAKillAfterAnyWrite(t *testing.T) {
	for n, killed := 1, true; killed; n++ {
		c := newCluster(t)
		// Gadgets lose a field, and Widgets the version that they are stored in.
		old := []*object{versionsOf(c.crd("gadgets"), "v1", usual), versionsOf(c.crd("widgets"), "v1", replicas, "v1alpha1", size)}
		c.bound("parts", old...)
		var objects []*object
		for _, o := range []*object{with(c.widget("v1", "g"), "kind", "Gadget"), c.widget("v1alpha1", "a"), c.widget("v1alpha1", "b")} {
			testenv.Must(t, c.Client.Status().Update(t.Context(), with(c.add(o), "status", "{ready: true}")))
			objects = append(objects, o)
		}
		c.publish("parts", versionsOf(c.crd("gadgets"), "v1", size), versionsOf(c.crd("widgets"), "v1", replicas))

		dir := t.TempDir()
		backup := filepath.Join(dir, "backup.yaml")
		command := args("bind sync --allow-breaking --backup", backup)
		killed = c.KillAfter(n, command...)
		first := testenv.ReadFile(t, backup)
		c.Apply(command...).Exits(0)
		c.Settled(command...)
		testenv.Equal(t, "the first backup", testenv.ReadFile(t, backup), first)
		testenv.Lacks(t, fmt.Sprint(c.Get(c.crd("widgets")).GetAnnotations()), "backup")
		c.loses(objects[0], "spec.colour")

		// No file has a damaged object, so the order in which they are applied does not matter.
		files, _ := filepath.Glob(filepath.Join(dir, "*"))
		for _, file := range files {
			saved, err := apiserver.ParseFile(file)
			testenv.Must(t, err)
			for _, o := range saved {
				testenv.Contains(t, first, "name: "+o.GetName())
				testenv.Equal(t, "the saved size of "+o.GetName(), field(o, "spec.size"), any(int64(3)))
				testenv.Equal(t, "whether it has a colour", field(o, "spec.colour") != nil, o.GetKind() == "Gadget")
			}
		}

		c.publish("parts", old...)
		c.bind("sync", "--allow-breaking").Exits(0)
		c.Eventually("the old version is back", func() bool { return c.Find(objects[1]) != nil })
		testenv.Equal(t, "the size before the restore", field(c.Get(objects[1]), "spec.size"), nil)
		c.restore(backup)
		c.hasContent(objects...)
		if !killed && n < 8 {
			t.Errorf("it made only %d writes", n-1)
		}
	}
}

func TestEachObjectIsSavedInTheVersionThatHasItsFields(t *testing.T) {
	c := newCluster(t)
	c.bound("parts", versionsOf(c.crd("widgets"), "v1alpha1", size))
	old := c.add(c.widget("v1alpha1", "old"))
	both := versionsOf(c.crd("widgets"), "v1alpha1", size, "v1", replicas)
	c.publish("parts", both)
	c.bind("sync", "--allow-breaking").Exits(0)
	current := c.add(with(c.widget("v1", "current"), "spec", "{replicas: 2}"))

	alone := versionsOf(c.crd("widgets"), "v1", replicas)
	c.publish("parts", alone)
	c.behind("parts", "ExportChanged", args("sync --allow-stricter"), "Widget old: loses .spec.size")

	// An object is saved whole even if its version is no longer served.
	field(both, "spec.versions").([]any)[0].(map[string]any)["served"] = false
	c.publish("parts", both)
	c.bind("sync").Exits(0)
	c.publish("parts", alone)
	c.bind("sync", "--allow-breaking", "--backup=both.yaml").Exits(0)
	saved, err := apiserver.ParseFile(filepath.Join(c.Home, "both.yaml"))
	testenv.Must(t, err)
	if len(saved) != 2 {
		t.Fatalf("%d objects are saved", len(saved))
	}
	testenv.Equal(t, "the objects", []map[string]any{saved[0].Object, saved[1].Object}, []map[string]any{content(current), content(old)})
}

// aboutToBreak leaves a Widget whose colour the export has removed.
func (c *cluster) aboutToBreak() *object {
	c.bound("parts", c.crd("widgets"))
	widget := c.add(with(with(c.widget("v1", "a"), "spec.colour", `"no\n---\n1.0"`), "spec.size", "9007199254740993"))
	c.publish("parts", versions(c.crd("widgets"), size, "v1"))
	return widget
}

func TestTheBackupIsPrivateAndPlainKubectlTakesIt(t *testing.T) {
	c := newCluster(t)
	widget := c.aboutToBreak()
	c.Settled("bind", "sync", "--allow-breaking", "--dry-run=server")
	c.refused(args("sync --allow-breaking --backup absent/backup.yaml"), "BackupFailed")
	testenv.Equal(t, "backups", c.backups(), nil)

	output := c.bind("sync", "--allow-breaking").Exits(0)
	path := c.backups()[0]
	output.Says("Widget a: loses .spec.colour", "Backup: "+path).Has("File " + path + " done")
	info, err := os.Stat(path)
	testenv.Must(t, err)
	testenv.Equal(t, "the mode", info.Mode().Perm(), 0o600)
	testenv.Lacks(t, testenv.ReadFile(t, path), "resourceVersion", "uid", "managedFields", "creationTimestamp", "generation")

	c.loses(widget, "spec.colour")
	c.publish("parts", c.crd("widgets"))
	c.bind("sync").Exits(0)
	for range 2 { // Over the damaged object, and then with none there.
		c.kubectl("apply", "-f", path).Exits(0)
		c.hasContent(widget)
		c.Delete(widget)
	}
}

func TestAReadOnlyWorkingDirectory(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs a directory that even root cannot write to")
	}
	for _, homeIsReadOnly := range []bool{false, true} {
		c := newCluster(t)
		c.aboutToBreak()
		command := c.Command("bind", "sync", "--allow-breaking", "--yes")
		place := filepath.Join(command.Dir, ".kube")
		if homeIsReadOnly {
			place = t.TempDir()
			command.Env = append(command.Env, "HOME=/proc", "TMPDIR="+place)
		}
		command.Dir = "/proc"
		output := c.Start(command)().Exits(0)
		files, _ := filepath.Glob(filepath.Join(place, "machines-backups*", "*"))
		if len(files) != 1 {
			t.Fatalf("the files are %v", files)
		}
		output.Says("Backup: " + files[0])
		info, err := os.Stat(filepath.Dir(files[0]))
		testenv.Must(t, err)
		testenv.Equal(t, "the directory's mode", info.Mode().Perm(), 0o700)
	}
}
