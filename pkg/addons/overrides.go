package addons

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
)

// override gives the add-on's main container the user's flags and variables.
func (j *job) override(objects bundle.Objects) error {
	overrides := j.settings.Overrides()[j.name]
	return j.unexpected(editPod(objects, j.main.kind, j.main.workload, j.main.name, func(_ *corev1.PodSpec, container *corev1.Container) {
		for _, arg := range overrides.ExtraArgs {
			container.Args = append(container.Args, literal(arg))
		}
		setEnv(container, overrides.Env)
	}))
}
