package migrate

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Selection narrows a migration to some objects. The zero value selects all.
type Selection struct {
	namespace string
	labels    labels.Selector
	// names says of each name whether an object was seen to have it.
	names map[name]bool
}

// name is an argument. Its kind is empty if any will do.
type name struct{ kind, name string }

// Select parses the user's choice. An argument is NAME or KIND/NAME.
func Select(namespace, selector string, arguments []string) (Selection, error) {
	selection := Selection{namespace: namespace, names: map[name]bool{}}
	if selector != "" {
		var err error
		if selection.labels, err = labels.Parse(selector); err != nil {
			return Selection{}, fmt.Errorf("--selector: %w; write it like team=db,tier!=test", err)
		}
	}
	for _, argument := range arguments {
		parsed, err := parseName(argument)
		if err != nil {
			return Selection{}, fmt.Errorf("argument %q: %w", argument, err)
		}
		selection.names[parsed] = false
	}
	return selection, nil
}

func parseName(argument string) (name, error) {
	resource, object, qualified := strings.Cut(strings.ToLower(argument), "/")
	if !qualified {
		resource, object = "", resource
	}
	resource, _, _ = strings.Cut(resource, ".") // As `kubectl get -o name` prints it.
	kind, known := map[string]string{
		"":   "",
		"ma": machine.KindMachine, "machine": machine.KindMachine, "machines": machine.KindMachine,
		"ms": machine.KindSet, "machineset": machine.KindSet, "machinesets": machine.KindSet,
		"md": machine.KindDeployment, "machinedeployment": machine.KindDeployment, "machinedeployments": machine.KindDeployment,
	}[resource]
	if !known || object == "" {
		return name{}, errors.New("write NAME, machine/NAME, machineset/NAME or machinedeployment/NAME, and give a namespace with -n")
	}
	return name{kind: kind, name: object}, nil
}

func (s Selection) everything() bool { return s.namespace == "" && s.labels == nil && !s.byName() }

func (s Selection) byName() bool { return len(s.names) > 0 }

func (s Selection) covers(namespace string) bool {
	return s.namespace == "" || s.namespace == namespace
}

// scope says where the selection looks.
func (s Selection) scope() string {
	scope := "in any namespace"
	if s.namespace != "" {
		scope = fmt.Sprintf("in the namespace %q", s.namespace)
	}
	if s.labels != nil {
		scope = fmt.Sprintf("with the labels %q %s", s.labels, scope)
	}
	return scope
}

// picks reports whether the object is selected, and ticks off its name.
func (s Selection) picks(object *kube.Object) bool {
	if s.labels != nil && !s.labels.Matches(labels.Set(object.GetLabels())) {
		return false
	}
	picked := !s.byName()
	for _, candidate := range []name{{name: object.GetName()}, {kind: object.GetKind(), name: object.GetName()}} {
		if _, asked := s.names[candidate]; asked {
			s.names[candidate], picked = true, true
		}
	}
	return picked
}

func (s Selection) notFound() []*plan.Task {
	var tasks []*plan.Task
	for asked, found := range s.names {
		if !found {
			tasks = append(tasks, &plan.Task{
				Step: plan.Step{
					Target: plan.Target{Group: machine.Group, Kind: asked.kind, Namespace: s.namespace, Name: asked.name},
					Action: plan.Read,
				},
				Problem: plan.Failf(reason.NotFound, "no selected Machine, set or deployment has this name").
					Thenf("check the name, -n and -l with `kubectl get ma,ms,md -A`"),
			})
		}
	}
	return tasks
}
