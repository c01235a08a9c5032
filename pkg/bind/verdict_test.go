package bind_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machines/kubectl-machines/pkg/bind"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
)

const atMostFive = "size: {type: integer, maximum: 5}, colour: {type: string}"

// differences returns what `bind diff -o json` prints, and expects that something differs.
func (c *cluster) differences() []bind.Difference {
	c.T.Helper()
	var list struct{ Items []bind.Difference }
	testenv.Must(c.T, json.Unmarshal([]byte(c.Run("bind", "diff", "-o", "json").Exits(1).Stdout), &list))
	return list.Items
}

// backups returns the files in the plugin's working directory.
func (c *cluster) backups() []string {
	paths, _ := filepath.Glob(filepath.Join(c.Home, "*.yaml*"))
	return paths
}

func TestAStricterSchemaIsJudgedByTheObjects(t *testing.T) {
	for name, fields := range map[string]string{
		"a limit": atMostFive,
		"a rule":  "size: {type: integer, x-kubernetes-validations: [{rule: self <= 5}]}, colour: {type: string}",
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.bound("parts", c.crd("widgets"))
			small, large := c.add(c.widget("v1", "small")), c.add(with(c.widget("v1", "large"), "spec.size", "9"))
			c.publish("parts", versions(c.crd("widgets"), fields, "v1")).Says("will need --allow-stricter")

			output := c.behind("parts", "ExportChanged", args("sync --allow-stricter"),
				"needs --allow-breaking", "it hurts 1 of 2 stored objects", "Widget large: .spec.size becomes invalid")
			testenv.Lacks(t, output.Stderr, "Widget small")
			testenv.Lacks(t, fmt.Sprint(c.status("parts").Conditions), "large")

			c.Delete(large)
			output = c.behind("parts", "ExportChanged", args("sync"), "needs --allow-stricter").Has("APIBinding parts failed BreakingChange")
			testenv.Lacks(t, output.Stderr, "--allow-breaking")
			c.bind("sync", "--allow-stricter").Exits(0)
			c.hasConditions("parts", "Bound")
			c.Untouched(small)
			testenv.Equal(t, "backups", c.backups(), nil)
		})
	}
}

func TestAnObjectThatAppearsAfterThePlan(t *testing.T) {
	c := newCluster(t)
	c.bound("parts", c.crd("widgets"))
	crd := c.Get(c.crd("widgets"))
	c.publish("parts", versions(c.crd("widgets"), atMostFive, "v1"))
	c.Proxy.Before(faultproxy.Request.IsWrite, func() { c.add(with(c.widget("v1", "late"), "spec.size", "9")) })
	c.bind("sync", "--allow-stricter").Exits(1).Has("APIBinding parts failed Conflict").Says("Widget late")
	c.Untouched(crd)
}

func TestAnObjectThatChangesAfterThePlan(t *testing.T) {
	c := newCluster(t)
	c.bound("parts", c.crd("widgets"))
	widget := with(c.widget("v1", "grown"), "spec.size", "1")
	c.add(widget)
	crd := c.Get(c.crd("widgets"))
	c.publish("parts", versions(c.crd("widgets"), atMostFive, "v1"))
	c.Proxy.Before(faultproxy.Request.IsWrite, func() { c.Merge(widget, "spec: {size: 9}") })
	c.bind("sync", "--allow-stricter").Exits(1).Has("APIBinding parts failed Conflict").Says("Widget grown")
	c.Untouched(crd)
}

func TestAFailedListIsNoEmptyOne(t *testing.T) {
	c := newCluster(t)
	c.bound("parts", c.crd("widgets"))
	c.add(c.widget("v1", "a"))
	crd := c.Get(c.crd("widgets"))
	// Each change lists twice: for the plan, and then to check again or to save.
	for _, fields := range []string{atMostFive, "size: {type: integer}"} {
		c.publish("parts", versions(c.crd("widgets"), fields, "v1"))
		for status, passing := range map[int]int{http.StatusForbidden: 0, http.StatusInternalServerError: 1} {
			c.Proxy.Reset()
			c.Proxy.Fail(func(r faultproxy.Request) bool { return c.listsObjects(r) && len(c.objectLists()) > passing }, status)
			c.bind("sync", "--allow-breaking").Exits(1).Says("the objects of " + c.name("widgets"))
			c.Untouched(crd)
			testenv.Equal(t, "backups", c.backups(), nil)
		}
	}
	testenv.Contains(t, c.Run("bind", "diff").Exits(2).Stdout, c.name("widgets")+": unknown")
}

func TestADefaultThatChangesLeavesObjectsAsTheyRead(t *testing.T) {
	c := newCluster(t)
	shape := func(value string) *object {
		return versions(c.crd("widgets"), usual+", shape: {type: string, default: "+value+"}", "v1")
	}
	c.bound("parts", c.crd("widgets"))
	old := c.add(c.widget("v1", "old"))
	c.publish("parts", shape("round"))
	c.bind("sync").Exits(0).Says(`the default "round" is added`)
	c.Eventually("the default is filled in", func() bool { return field(c.Get(old), "spec.shape") == "round" })

	c.publish("parts", shape("square"))
	c.bind("sync").Exits(0)
	c.Eventually("the new default is in force", func() bool {
		fresh := c.widget("v1", "fresh")
		return c.Client.Create(t.Context(), fresh, client.DryRunAll) == nil && field(fresh, "spec.shape") == "square"
	})
	testenv.Equal(t, "the old object's shape", field(c.Get(old), "spec.shape"), "round")
}

func TestARefusalIsAShortList(t *testing.T) {
	c := newCluster(t)
	var fields []string
	for i := range 40 {
		fields = append(fields, fmt.Sprintf("field%d: {type: string}", i))
	}
	c.bound("parts", versions(c.crd("apples"), larger, "v1"), versions(c.crd("widgets"), usual+","+strings.Join(fields, ","), "v1"))
	for i := range 30 {
		c.add(c.widget("v1", fmt.Sprint("w", i)))
	}
	c.publish("parts", c.crd("apples"), versions(c.crd("widgets"), "size: {type: integer}", "v1"))

	lines := strings.Split(c.bind("sync").Exits(1).Results()[0].Message, "\n")
	testenv.Contains(t, lines[1], c.name("widgets")+": breaking; it hurts 30 of 30") // The CRD with objects comes first.
	testenv.Contains(t, strings.Join(lines, "\n"), "and 36 more changes", "and 25 more objects", c.name("apples")+": breaking; it has no objects")
	if len(lines) > 20 || slices.ContainsFunc(lines, func(line string) bool { return len(line) > 120 }) {
		t.Errorf("the refusal is long:\n%s", strings.Join(lines, "\n"))
	}
	widgets := c.differences()[1]
	testenv.Equal(t, "what the diff lists", []int{len(widgets.Changes), len(widgets.Affected)}, []int{41, 30})
}

// walk takes a CRD through random schemas, with random objects, and never passes --allow-breaking.
type walk struct {
	*cluster
	random *rand.Rand
	// fields has the schema of each field of spec that the cluster has now.
	fields  map[string]string
	objects []*object
}

func pick[T any](random *rand.Rand, options []T) T { return options[random.IntN(len(options))] }

func (w *walk) crdWith(fields map[string]string) *object {
	var written []string
	for name, schema := range fields {
		if schema != "" {
			written = append(written, name+": {"+schema+"}")
		}
	}
	return versions(w.crd("widgets"), strings.Join(written, ", "), "v1")
}

// churn replaces the oldest objects with random ones that the server takes.
func (w *walk) churn(step int) {
	for ; len(w.objects) > 1; w.objects = w.objects[1:] {
		w.Delete(w.objects[0])
	}
	for i := range 3 {
		spec := fmt.Sprintf("{size: %s, tags: %s, part: %s}",
			pick(w.random, args("1 4 9 null")), pick(w.random, args("[] [a] [a,a] [a,b,c]")), pick(w.random, []string{"{}", "{a: 1}", "{a: 2, b: 1}", "{c: 1}"}))
		widget := with(w.widget("v1", fmt.Sprint("w", step, "-", i)), "spec", spec)
		if w.Client.Create(w.T.Context(), widget) == nil {
			w.objects = append(w.objects, widget)
		}
	}
}

// awaitField waits until the server works with the schema that has the field.
func (w *walk) awaitField(name string) {
	w.Eventually("the new schema is in force", func() bool {
		probe := with(w.widget("v1", "probe"), "spec", "{"+name+": true}")
		return w.Client.Create(w.T.Context(), probe, client.DryRunAll) == nil && field(probe, "spec."+name) == true
	})
}

func TestWithoutAllowBreakingEveryObjectReadsBackUnchanged(t *testing.T) {
	const a, ab = "properties: {a: {type: integer}}", "properties: {a: {type: integer}, b: {type: integer}}"
	choices := map[string][]string{
		"size": {
			"type: integer, nullable: true", "type: integer", "type: integer, maximum: 5", "type: number", "type: string", "",
			"type: integer, x-kubernetes-validations: [{rule: self != 4}]",
		},
		"tags": {
			"type: array, items: {type: string}", "type: array, maxItems: 2, items: {type: string}",
			"type: array, x-kubernetes-list-type: set, items: {type: string}", "type: array, items: {type: string, enum: [a, b]}",
		},
		"part": {
			"type: object, " + a, "type: object, " + ab, "type: object, required: [a], " + ab,
			"type: object, " + ab + ", x-kubernetes-validations: [{rule: '!has(self.b) || has(self.a) && self.b > self.a'}]",
			"type: object, " + ab + ", maxProperties: 1",
		},
	}
	w := &walk{cluster: newCluster(t), random: rand.New(rand.NewPCG(1, 2)), fields: map[string]string{}}
	for name, schemas := range choices {
		w.fields[name] = schemas[0]
	}
	w.bound("parts", w.crdWith(w.fields))
	w.Delete(w.add(w.widget("v1", "first")))

	outcomes := map[string]int{}
	for step := range 40 {
		w.churn(step)
		next, name, marker := maps.Clone(w.fields), pick(w.random, args("size tags part")), fmt.Sprint("step", step)
		next[name], next[marker] = pick(w.random, choices[name]), "type: boolean"
		w.publish("parts", w.crdWith(next))
		outcome := "refused"
		for _, flag := range args("--allow-stricter=false --allow-stricter") {
			if output := w.bind("sync", flag); output.Status != 0 {
				output.Has("APIBinding parts failed BreakingChange")
				continue
			}
			w.fields, outcome = next, flag
			w.awaitField(marker)
			break
		}
		outcomes[outcome]++
		w.Untouched(w.objects...)
		for _, stored := range w.objects {
			twin := apiserver.Without(&object{Object: content(stored)}, "metadata")
			twin.SetName("twin")
			if err := w.Client.Create(t.Context(), twin, client.DryRunAll); err != nil {
				t.Fatalf("step %d (%s) has made %s invalid: %v", step, outcome, stored.GetName(), err)
			}
		}
	}
	t.Log(outcomes)
	testenv.Equal(t, "kinds of outcome", len(outcomes), 3)
}
