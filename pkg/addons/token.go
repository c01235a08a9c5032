package addons

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// The Secret that the Hetzner add-ons share with each other, and with whatever else the user runs.
const (
	sharedName = "hcloud"
	tokenKey   = "token"
	networkKey = "network"
)

func (r *run) sharedSecret(ctx context.Context) (*corev1.Secret, error) {
	return r.secret.Get(func() (*corev1.Secret, error) {
		if r.client == nil {
			return nil, nil
		}
		return r.client.Secrets().Find(ctx, metav1.NamespaceSystem, sharedName)
	})
}

func (r *run) sharedValue(ctx context.Context, key string) (string, error) {
	secret, err := r.sharedSecret(ctx)
	if secret == nil {
		return "", err
	}
	return strings.TrimSpace(string(secret.Data[key])), nil
}

// project is that of the cluster's token, or else of the user's own.
func (r *run) project(ctx context.Context) (*hetzner.Project, error) {
	token, err := r.sharedValue(ctx, tokenKey)
	if err != nil {
		return nil, err
	}
	return r.Cloud.Project(hetzner.Token{Secret: token, Source: "Secret kube-system/hcloud (`kubectl machines addons rotate-token` changes it)"})
}

// Project returns the project of a cluster's token, or else of the user's own.
func Project(ctx context.Context, client *kube.Client, cloud *hetzner.Cloud) (*hetzner.Project, error) {
	return (&run{Request: Request{Cloud: cloud}, client: client}).project(ctx)
}

func tokenHash(project *hetzner.Project) string { return hashOf([]byte(project.Token()))[:16] }

func sharedObject(values map[string]string) *corev1.Secret {
	return secretObject(metav1.NamespaceSystem, sharedName, values)
}

func secretObject(namespace, name string, values map[string]string) *corev1.Secret {
	secret := &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Data:       map[string][]byte{},
	}
	for key, value := range values {
		secret.Data[key] = []byte(value)
	}
	return secret
}

// share returns the task that sets some keys of the shared Secret, and leaves the others alone.
func (r *run) share(ctx context.Context, values map[string]string) *plan.Task {
	live, err := r.sharedSecret(ctx)
	task := r.setKeys(ctx, live, sharedObject(values))
	task.Problem = cmp.Or(err, task.Problem)
	return task
}

// setKeys returns the task that gives a Secret the wanted keys. live is nil if there is none yet.
func (r *run) setKeys(ctx context.Context, live, wanted *corev1.Secret) *plan.Task {
	task := &plan.Task{Step: plan.Step{Target: r.client.Secrets().Target(wanted.Namespace, wanted.Name), Action: plan.Create}}
	keys := slices.Sorted(maps.Keys(wanted.Data))
	if live != nil {
		task.Action = plan.Update
		keys = slices.DeleteFunc(keys, func(key string) bool { return slices.Equal(live.Data[key], wanted.Data[key]) })
	}
	write := func(ctx context.Context, api kube.API[corev1.Secret]) (err error) {
		if live == nil {
			_, err = api.Create(ctx, wanted)
			return err
		}
		_, err = api.Edit(ctx, live, func(live *corev1.Secret) (*kube.Patch, error) {
			patch := kube.NewPatch(live).Pin().Annotate(corev1.LastAppliedConfigAnnotation, "") // It may hold the token in clear text.
			if len(live.Data) == 0 {
				patch.Set(struct{}{}, "data")
			}
			for _, key := range keys {
				patch.Set(wanted.Data[key], "data", key)
			}
			return patch, nil
		})
		return err
	}
	switch {
	case len(keys) > 0:
		task.Detail = "set " + strings.Join(keys, " and ")
		if live != nil && !r.AssumeSuspended {
			task.Problem = r.client.Managers().Refuse(ctx, live, task.Target)
		}
	case strings.Contains(live.Annotations[corev1.LastAppliedConfigAnnotation], `"stringData"`):
		task.Detail = "drop the annotation that shows the token"
	default:
		return task
	}
	task.Check = func(ctx context.Context) error { return write(ctx, r.client.Secrets().DryRun()) }
	task.Do = func(ctx context.Context) error { return write(ctx, r.client.Secrets()) }
	return task
}

// RotateToken plans to store the user's own token, and to restart what has the old one. It needs no manifests.
func RotateToken(ctx context.Context, client *kube.Client, request Request) (*plan.Plan, error) {
	r, err := newRun(ctx, client, request)
	if err != nil {
		return nil, err
	}
	project, err := r.Cloud.Project(hetzner.Token{})
	if err == nil {
		err = r.checkSameProject(ctx, project)
	}
	if err != nil {
		return nil, err
	}
	workloads, err := r.listWorkloads(ctx)
	if err != nil {
		return nil, err
	}
	secret := r.share(ctx, map[string]string{tokenKey: project.Token()})
	var restarts, waits []*plan.Task
	for _, w := range workloads {
		variable, _ := w.env("HCLOUD_TOKEN")
		if from := variable.ValueFrom; w.Namespace != metav1.NamespaceSystem || from == nil || from.SecretKeyRef == nil || from.SecretKeyRef.Name != sharedName {
			continue
		}
		if w.Labels[bundle.Label] == "" || w.ref.Kind != "Deployment" {
			if secret.Do != nil {
				r.plan.Warn(w.target().String() + " is not ours, and keeps the old token until you restart it")
			}
			continue
		}
		live, err := w.ref.find(ctx, client)
		if live == nil {
			return nil, cmp.Or(err, errors.New(w.target().String()+" was deleted a moment ago; "+plan.RunAgain))
		}
		restart := r.restart(live, tokenHash(project))
		restart.Needs, restarts = []*plan.Task{secret}, append(restarts, restart)
		waits = append(waits, r.await(ctx, live, live, restart)...)
	}
	r.plan.Add("Store the token", secret)
	r.plan.Add("Restart", restarts...)
	r.plan.Add("Wait", waits...)
	return &r.plan, nil
}

// checkSameProject refuses a token of another project, with which the cloud controller would delete the Nodes.
func (r *run) checkSameProject(ctx context.Context, project *hetzner.Project) error {
	servers, err := project.Servers(ctx)
	if err != nil {
		return err
	}
	nodes, err := r.listNodes(ctx)
	switch {
	case len(nodes) == 0 || slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return servers.Has(node) || servers.Named(node.Name) != nil }):
	case slices.ContainsFunc(nodes, isCloudServer):
		return plan.Failf(reason.OtherProject, "%s has none of this cluster's servers", project).Thenf("make the token in the project that has them")
	default:
		r.plan.Warn("no server in " + project.String() + " is named like a Node; check that it is the right project")
	}
	return err
}

func (r *run) restart(live *kube.Object, hash string) *plan.Task {
	task := &plan.Task{Step: plan.Step{Target: kube.TargetOf(live), Action: plan.Update, Detail: "restart it with the new token"}}
	if old, _, _ := unstructured.NestedString(live.Object, templateAnnotation(tokenAnnotation)...); old == hash {
		return task
	}
	write := func(ctx context.Context, api kube.API[kube.Object]) error {
		_, err := api.Edit(ctx, live, func(live *kube.Object) (*kube.Patch, error) {
			patch := kube.NewPatch(live).Set(hash, templateAnnotation(tokenAnnotation)...)
			if surgesOnHostNetwork(live) {
				patch.Set(map[string]int{"maxSurge": 0, "maxUnavailable": 1}, "spec", "strategy", "rollingUpdate")
			}
			return patch, nil
		})
		return err
	}
	api := r.client.Objects(appsv1.SchemeGroupVersion.WithKind("Deployment"))
	task.Check = func(ctx context.Context) error { return write(ctx, api.DryRun()) }
	task.Do = func(ctx context.Context) error { return write(ctx, api) }
	return task
}

// surgesOnHostNetwork reports whether a Deployment may start a new pod beside the old one, whose
// host ports it needs. On a single Node that pod is never scheduled.
func surgesOnHostNetwork(deployment *kube.Object) bool {
	hostNetwork, _, _ := unstructured.NestedBool(deployment.Object, "spec", "template", "spec", "hostNetwork")
	strategy, _, _ := unstructured.NestedString(deployment.Object, "spec", "strategy", "type")
	return hostNetwork && strategy == string(appsv1.RollingUpdateDeploymentStrategyType)
}
