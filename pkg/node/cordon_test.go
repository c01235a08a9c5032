package node_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

var suite testenv.Suite

func TestMain(m *testing.M) { suite.Main(m) }

func TestOnlyOurOwnCordonIsLifted(t *testing.T) {
	e := suite.New(t)
	client, err := kube.Connect(t.Context(), e.Config, func(string) {})
	testenv.Must(t, err)
	steps := map[string]func(name string){
		"upgrade":  func(name string) { testenv.Must(t, node.Drain{}.Run(t.Context(), client, name, node.ForUpgrade)) },
		"removal":  func(name string) { testenv.Must(t, node.Drain{}.Run(t.Context(), client, name, node.ForRemoval)) },
		"cordon":   func(name string) { e.Merge(testenv.Node(name, ""), "spec: {unschedulable: true}") },
		"uncordon": func(name string) { e.Merge(testenv.Node(name, ""), "spec: {unschedulable: false}") },
		"first-release": func(name string) {
			live, err := client.Nodes().Get(t.Context(), "", name)
			testenv.Must(t, err)
			_, err = client.Nodes().Edit(t.Context(), live, func(live *corev1.Node) (*kube.Patch, error) {
				return kube.NewPatch(live).Annotate("kubectl-machines.dev/cordoned", "true").Set(true, "spec", "unschedulable"), nil
			})
			testenv.Must(t, err)
		},
	}
	for _, c := range []struct {
		history          string
		reported, lifted bool
	}{
		{"upgrade", true, true},
		{"first-release", true, true},
		{"removal", true, false},
		{"cordon upgrade", false, false},
		{"upgrade uncordon cordon", false, false},
		{"upgrade uncordon cordon upgrade", false, false},
		{"first-release uncordon cordon", false, false},
		{"upgrade uncordon upgrade", true, true},
	} {
		// The API server tracks managers only on an object that was created with a field, as a kubelet's Node is.
		object := testenv.Node(strings.ReplaceAll(c.history, " ", "."), "192.0.2.1")
		object.SetLabels(map[string]string{corev1.LabelOSStable: "linux"})
		e.Create(object)
		live := func() *corev1.Node { return testenv.As[corev1.Node](t, e.Get(object)) }
		for step := range strings.FieldsSeq(c.history) {
			steps[step](object.GetName())
		}
		testenv.Equal(t, "reported after "+c.history, node.CheckCordon(live()) != nil, c.reported)
		testenv.Must(t, node.Uncordon(t.Context(), client, object.GetName(), node.ForUpgrade))
		testenv.Equal(t, "lifted after "+c.history, !live().Spec.Unschedulable, c.lifted)
	}
}
