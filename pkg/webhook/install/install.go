// Package install puts the webhook into a cluster, and takes it out.
package install

import (
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-machines/kubectl-machines/manifests"
	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/webhook/certs"
)

const bundleName = "webhook"

// Options say what to install.
type Options struct {
	Image string
	// Archive is the file that the image came from, if it is in no registry.
	Archive         string
	AssumeSuspended bool
	Concurrency     int
}

// objects returns the server's objects, and then the hooks.
func objects() (bundle.Objects, error) {
	var all bundle.Objects
	for _, name := range []string{"roles", "server", "hooks"} {
		text, err := manifests.Files.ReadFile("webhook/" + name + ".yaml")
		if err != nil {
			return nil, err
		}
		parsed, err := bundle.Parse(text)
		if err != nil {
			return nil, err
		}
		all = append(all, parsed...)
	}
	return all, nil
}

func isHooks(object *kube.Object) bool {
	return strings.HasSuffix(object.GetKind(), "WebhookConfiguration")
}

func read(ctx context.Context, client *kube.Client, all bundle.Objects, options Options) ([]*bundle.Change, error) {
	changes, err := bundle.Read(ctx, client, bundleName, all, options.Concurrency)
	if err == nil && !options.AssumeSuspended {
		err = bundle.RefuseManaged(ctx, client, changes)
	}
	return changes, err
}

// Install plans an install, an upgrade or a repair. The hooks come last, once the pods answer.
func Install(ctx context.Context, client *kube.Client, options Options) (*plan.Plan, error) {
	all, err := objects()
	if err != nil {
		return nil, err
	}
	err = bundle.Edit(all, "Deployment", certs.Name, func(deployment *appsv1.Deployment) error {
		container := &deployment.Spec.Template.Spec.Containers[0]
		if container.Image = options.Image; options.Archive != "" {
			container.ImagePullPolicy = corev1.PullNever // A registry may have a stranger's image of that name.
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	changes, err := read(ctx, client, all, options)
	if err == nil {
		err = bundle.Judge(ctx, changes, options.Concurrency)
	}
	if err != nil {
		return nil, err
	}
	store, err := readStore(ctx, client)
	if err != nil {
		return nil, err
	}
	_, badCertificate := store.Serving(time.Now())

	var server, hooks []*plan.Task
	ready := &plan.Task{Step: plan.Step{Target: client.Deployments().Target(certs.Namespace, certs.Name), Action: plan.Wait}}
	for _, change := range changes {
		task := change.Task()
		switch kind := change.Wanted.GetKind(); {
		case isHooks(change.Wanted):
			if task.Do != nil || badCertificate != nil || !trusts(change.Live, store) {
				task.Do = func(ctx context.Context) error { return register(ctx, client, change) }
			}
			task.Needs, hooks = []*plan.Task{ready}, append(hooks, task)
			continue
		case kind == "Secret" && badCertificate != nil:
			if task.Detail = "a new certificate"; change.Live != nil {
				task.Detail += ", in place of a bad one: " + badCertificate.Error()
			}
			task.Do = func(ctx context.Context) error { return issue(ctx, client, change) }
		case kind == "Deployment" && (task.Do != nil || !bundle.Ready(change.Live)):
			task.Detail = options.Image
			ready.Do = func(ctx context.Context) error { return await(ctx, client, change.Wanted, options.Archive) }
		}
		server = append(server, task)
	}
	p := &plan.Plan{}
	p.AddSerial("Install the server", append(server, ready)...)
	p.AddSerial("Register the hooks", hooks...)
	return p, nil
}

func readStore(ctx context.Context, client *kube.Client) (certs.Store, error) {
	secret, err := client.Secrets().Find(ctx, certs.Namespace, certs.Name)
	if secret == nil {
		return nil, err
	}
	return secret.Data, nil
}

// issue does not wait for the pods to do the same, since they may be down.
func issue(ctx context.Context, client *kube.Client, change *bundle.Change) error {
	if err := change.Do(ctx); err != nil {
		return err
	}
	secret, err := client.Secrets().Get(ctx, certs.Namespace, certs.Name)
	if err != nil {
		return err
	}
	_, err = client.Secrets().Edit(ctx, secret, func(secret *corev1.Secret) (*kube.Patch, error) {
		store, err := certs.Store(secret.Data).Advance(time.Now(), false)
		if store == nil {
			return nil, err
		}
		return kube.NewPatch(secret).Pin().Set(store, "data"), err
	})
	return err
}

func hooksOf(configuration *kube.Object) []map[string]any {
	list, _ := configuration.Object["webhooks"].([]any)
	hooks := make([]map[string]any, len(list))
	for i, hook := range list {
		hooks[i], _ = hook.(map[string]any)
	}
	return hooks
}

func trusts(configuration *kube.Object, store certs.Store) bool {
	return !slices.ContainsFunc(hooksOf(configuration), func(hook map[string]any) bool {
		trusted, _, _ := unstructured.NestedString(hook, "clientConfig", "caBundle")
		return trusted != base64.StdEncoding.EncodeToString(store.Bundle())
	})
}

// register sends the hooks with their bundle, so that they never fail for the lack of it.
func register(ctx context.Context, client *kube.Client, change *bundle.Change) error {
	store, err := readStore(ctx, client)
	for _, hook := range hooksOf(change.Wanted) {
		err = errors.Join(err, unstructured.SetNestedField(hook, base64.StdEncoding.EncodeToString(store.Bundle()), "clientConfig", "caBundle"))
	}
	if err != nil {
		return err
	}
	return change.Do(ctx)
}

// await gives up early on an image that is not on the nodes, since waiting will not bring it there.
func await(ctx context.Context, client *kube.Client, deployment *kube.Object, archive string) error {
	for {
		round, cancel := context.WithTimeout(ctx, 30*time.Second) // A kubelet looks for the image again within that.
		err := bundle.Await(round, client, deployment)
		expired := round.Err() != nil
		cancel()
		if err != nil && archive != "" && strings.Contains(err.Error(), "ErrImageNeverPull") {
			return plan.Failf(reason.ImageNotLoaded, "%w", err).
				Thenf("load it on every node with `ctr -n k8s.io images import %[1]s`, or on kind with `kind load image-archive %[1]s`, then %s", archive, plan.RunAgain)
		}
		if err == nil || !expired || ctx.Err() != nil {
			return err
		}
	}
}

// Uninstall plans to remove the hooks, and then the rest. It needs no running server.
func Uninstall(ctx context.Context, client *kube.Client, options Options) (*plan.Plan, error) {
	all, err := objects()
	if err != nil {
		return nil, err
	}
	changes, err := read(ctx, client, all, options)
	if err != nil {
		return nil, err
	}
	var tasks []*plan.Task
	for _, change := range slices.Backward(changes) {
		// The namespace may hold what others have put there.
		if change.Live != nil && change.Live.GetKind() != "Namespace" {
			tasks = append(tasks, bundle.Deletion(client, change.Live))
		}
	}
	p := &plan.Plan{}
	p.AddSerial("Remove the hooks, then the server", tasks...)
	return p, nil
}
