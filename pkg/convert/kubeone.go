package convert

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

func isKubeOne(item manifest.Item) bool {
	return strings.EqualFold(item.Text("kind"), "KubeOneCluster")
}

// kubeOne converts the workers of a kubeone.yaml. KubeOne makes a MachineDeployment of each, with
// the worker's providerSpec as the template's providerSpec.value.
func (c *conversion) kubeOne(item manifest.Item) []machine.Edit {
	c.understood = true
	place := []string{"spec", "template", "spec", "providerSpec", "value"}
	var edits []machine.Edit
	for _, key := range []string{"dynamicWorkers", "workers"} { // v1alpha1 has the second.
		workers, _ := item.Object[key].([]any)
		for i, worker := range workers {
			fragment := nested(place, fieldsAt(worker)["providerSpec"])
			provider := cmp.Or(kubeOneProvider(item), c.guessProvider(fragment))
			change, err := c.changeFragment(item.Where, fragment, machine.KindDeployment, provider)
			target := plan.Target{Kind: "KubeOneWorker", Name: textAt(worker, "name")}
			for _, edit := range c.record(target, item.Where, change, err) {
				edit.Path = slices.Concat([]string{key, strconv.Itoa(i), "providerSpec"}, edit.Path[len(place):])
				edits = append(edits, edit)
			}
		}
	}
	return edits
}

// kubeOneProvider returns "" if the file leaves the provider to Terraform's output.
func kubeOneProvider(item manifest.Item) string {
	if name := item.Text("cloudProvider", "name"); name != "" { // v1alpha1
		return strings.ToLower(name)
	}
	// Of the providers that have a datacenter, only these two matter.
	for key := range fieldsAt(item.Object, "cloudProvider") {
		if key = strings.ToLower(key); key == machine.Hetzner || key == "vsphere" {
			return key
		}
	}
	return ""
}
