package bind_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"pgregory.net/rapid"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
)

var createCRD = faultproxy.On("POST", "/customresourcedefinitions")

func TestAConflictAnywhereCreatesNoCRD(t *testing.T) {
	for name, value := range map[string]string{"singular": "widget", "shortNames": "[widgets]", "kind": "Widget", "listKind": "Widget"} {
		c := newCluster(t)
		c.bound("first", c.crd("widgets"))
		c.publish("second", c.crd("apples"), with(c.crd("zebras"), "spec.names."+name, value))
		c.Proxy.Reset()
		testenv.Contains(t, c.bind("apiexport", "second").Exits(1).Stdout, "APIBinding first holds")
		c.hasConditions("second", "Binding", neverBound("NamingConflicts Error")...)
		testenv.Equal(t, "CRDs made despite a clash of "+name, c.Proxy.Requests(createCRD), nil)
	}
}

func TestSchemasOfOneExportClash(t *testing.T) {
	c := newCluster(t)
	widgets, twin := c.crd("widgets"), with(c.crd("gadgets"), "spec.names.kind", "Widget")
	c.refused(args("publish parts -f", c.file(widgets, twin)), "same export")
	c.apply(schemaOf(widgets), schemaOf(twin), export("parts", schemaOf(widgets), schemaOf(twin)), binding("parts")).Exits(1)
	c.hasConditions("parts", "Binding", neverBound("NamingConflicts Error")...)
	c.holders(map[string]string{"widgets": "no CRD", "gadgets": "no CRD"})
}

func TestTwoBindingsOfOneExportClash(t *testing.T) {
	c := newCluster(t)
	c.publish("parts", c.crd("widgets"))
	c.apply(binding("parts"), with(binding("parts"), "metadata.name", "twin")).Exits(1).Has("APIBinding parts done", "APIBinding twin failed NamingConflicts")
}

func TestAResourceMovesToAnotherExport(t *testing.T) {
	c := newCluster(t)
	c.bound("a", c.crd("widgets"), c.crd("gadgets"))
	kept := c.add(c.widget("v1", "kept"))
	c.publish("a", c.crd("gadgets")).Says("drops " + c.name("widgets"))
	c.bind("sync").Exits(0)
	crd := c.Get(c.crd("widgets"))
	c.publish("b", versions(c.crd("widgets"), larger, "v1"))
	c.bind("apiexport", "b", "--adopt").Exits(1).Has("APIBinding b failed NamingConflicts")
	testenv.Contains(t, c.status("b").Conditions.Get(kcp.Ready).Message, "APIBinding a")
	c.Untouched(crd, kept)

	c.bind("remove", "a", "--delete-data").Exits(0)
	c.bind("sync").Exits(0)
	c.hasConditions("b", "Bound")
}

func TestAnUpgradeIntoAClash(t *testing.T) {
	for _, short := range []string{"gadget", "widget"} { // Another CRD's singular, and its own.
		c := newCluster(t)
		c.install(c.crd("gadgets"))
		c.bound("parts", c.crd("widgets"))
		crd := c.Get(c.crd("widgets"))
		c.publish("parts", with(c.crd("widgets"), "spec.names.shortNames", "["+short+"]"))
		c.bind("sync").Exits(1)
		c.hasConditions("parts", "Bound", "BindingUpToDate NamingConflicts Error")
		c.Untouched(crd)
	}
}

func TestNamesThatALoserOnlyAsksForAreTaken(t *testing.T) {
	c := newCluster(t)
	c.install(c.crd("widgets"))
	c.Create(with(with(c.crd("losers"), "spec.names.kind", "Widget"), "spec.names.shortNames", "[gadget]"))
	c.publish("parts", c.crd("gadgets"))
	testenv.Contains(t, c.bind("apiexport", "parts").Exits(1).Stdout, c.name("losers"))
}

func TestLosingARaceLeavesNothing(t *testing.T) {
	for name, rival := range map[string]func(*cluster) *object{
		"the same CRD":  func(c *cluster) *object { return c.crd("widgets") },
		"the same kind": func(c *cluster) *object { return with(c.crd("rivals"), "spec.names.kind", "Widget") },
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.publish("parts", c.crd("apples"), c.crd("widgets"), c.crd("zebras"))
			var winner *object
			c.Proxy.Before(createCRD, func() { winner = c.install(rival(c)) })
			c.bind("apiexport", "parts").Exits(1).Has("APIBinding parts failed NamingConflicts")
			c.holders(map[string]string{"apples": "no CRD", "zebras": "no CRD"})
			c.Untouched(winner)
			if c.holder("widgets") == "parts" {
				t.Error("the losing CRD is still there")
			}
		})
	}
}

func TestACRDWithObjectsOutlivesALostRace(t *testing.T) {
	c := newCluster(t)
	c.publish("parts", c.crd("widgets"), c.crd("zebras"))
	var early *object
	c.Proxy.Before(func(r faultproxy.Request) bool { return createCRD(r) && strings.Contains(r.Body, "Zebra") }, func() {
		early = c.add(c.widget("v1", "early"))
		c.install(c.crd("zebras"))
	})
	c.bind("apiexport", "parts").Exits(1)
	c.Untouched(early)
}

func TestOfTwoRacingBindingsAtMostOneWins(t *testing.T) {
	for round := range 6 {
		c := newCluster(t)
		offered := map[string][]string{"a": args("apples widgets yaks"), "b": args("bananas widgets zebras")}
		if round%2 == 1 {
			offered["b"][1] = "wigwams"
		}
		var waits []func() testenv.Output
		for name, plurals := range offered {
			c.publish(name, c.crd(plurals[0]), with(c.crd(plurals[1]), "spec.names.kind", "Widget"), c.crd(plurals[2]))
		}
		for _, name := range args("a b") {
			waits = append(waits, c.Start(c.Command("bind", "apiexport", name, "--yes")))
		}
		outputs := []testenv.Output{waits[0](), waits[1]()}
		if outputs[0].Status+outputs[1].Status == 0 {
			t.Fatal("both won")
		}
		for i, name := range args("a b") {
			for _, plural := range offered[name] {
				if holds := c.holder(plural) == name; holds != (outputs[i].Status == 0) {
					t.Fatalf("%s holds %s: %t, after:\n%s%s", name, plural, holds, outputs[i].Stderr, outputs[i].Stdout)
				}
			}
		}
	}
}

func TestOurVerdictIsTheServers(t *testing.T) {
	c := newCluster(t)
	verdict := func(crd *object) (settled *rules.CRD) {
		c.Create(crd)
		c.Eventually("the server judges the names", func() bool {
			settled = testenv.As[rules.CRD](t, c.Get(crd))
			return apihelpers.FindCRDCondition(settled, apiextensionsv1.NamesAccepted) != nil
		})
		return settled
	}
	seen := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		c.group = "g" + rand.String(8) + ".example.com"
		draw := func() *object {
			words := rapid.Permutation(args("aa bb cc dd ee ff gg hh ii jj kk ll mm nn oo pp")).Draw(t, "words")
			kinds := rapid.Permutation(args("Aa AA aa Bb Cc Dd Ee Ff Gg Hh Ii Jj")).Draw(t, "kinds")
			return with(c.crd(words[0]), "spec.names", fmt.Sprintf("{plural: %s, singular: %s, shortNames: [%s], kind: %s, listKind: %s}", words[0], words[1], words[2], kinds[0], kinds[1]))
		}
		first, second := draw(), draw()
		if first.GetName() == second.GetName() {
			return
		}
		holder, incoming := verdict(first), verdict(second)
		conflicts := rules.Conflicts(rules.Owner{}, false, []rules.Resource{{Group: c.group, Names: incoming.Spec.Names}},
			[]rules.Existing{{Resource: rules.Resource{Group: c.group, Names: holder.Spec.Names}, Accepted: holder.Status.AcceptedNames}})
		accepted := apihelpers.IsCRDConditionTrue(incoming, apiextensionsv1.NamesAccepted)
		if seen[accepted]++; accepted != (len(conflicts) == 0) {
			t.Fatalf("the server accepts %+v beside %+v: %t; we found %v", incoming.Spec.Names, holder.Spec.Names, accepted, conflicts)
		}
		for _, crd := range slices.Backward([]*object{first, second}) {
			c.Delete(crd)
		}
	})
	testenv.Equal(t, "kinds of verdict seen", len(seen), 2)
}
