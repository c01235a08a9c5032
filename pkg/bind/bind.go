// Package bind publishes CRDs as exports, and binds exports on plain Kubernetes.
//
// There is no controller and no lock. Creating a CRD is the lock, and its annotations say who holds it.
package bind

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Options are the user's choices.
type Options struct {
	Adopt         bool
	AllowStricter bool
	// AllowBreaking includes AllowStricter.
	AllowBreaking      bool
	AllowConversionURL bool
	// Backup is the file for the objects of CRDs that break. If it is empty, one is chosen.
	Backup string
	// AssumeSuspended allows changes to what Flux, Argo CD or Helm manages.
	AssumeSuspended bool
	// KCP says whether the cluster is a real kcp. Nil asks the cluster.
	KCP         *bool
	Concurrency int
	// Note tells the user something while the plan runs.
	Note func(string)
	// Connect reaches the provider that an alias stands for. hint is the context that was used before.
	Connect func(ctx context.Context, alias, hint string) (client *kube.Client, contextName string, err error)
}

// apis are the three resources in one cluster.
type apis struct {
	client   *kube.Client
	schemas  kube.API[kcp.Schema]
	exports  kube.API[kcp.Export]
	bindings kube.API[kcp.Binding]
}

func apisOf(client *kube.Client) apis {
	return apis{
		client:   client,
		schemas:  kube.For[kcp.Schema](client, schema.FromAPIVersionAndKind(kcp.V1alpha1, kcp.SchemaKind), "apiresourceschemas"),
		exports:  kube.For[kcp.Export](client, schema.FromAPIVersionAndKind(kcp.V1alpha2, kcp.ExportKind), "apiexports"),
		bindings: kube.For[kcp.Binding](client, schema.FromAPIVersionAndKind(kcp.V1alpha2, kcp.BindingKind), "apibindings"),
	}
}

// planner builds one plan. Its stages are in the order in which they run.
type planner struct {
	Options
	*catalog
	managers  *kube.Managers
	crds      *inventory
	providers map[string]*provider
	// judged are the binders whose CRDs have a verdict, and binders those of them that can go ahead.
	judged, binders []*binder

	plan plan.Plan
	// The tasks of each stage.
	installing, schemaTasks, exportTasks, pruning, undoing, bindingTasks []*plan.Task
}

const pruneStage = "Delete unused schemas"

func newPlanner(client *kube.Client, options Options) *planner {
	return &planner{
		Options:   options,
		catalog:   newCatalog(client, options.Concurrency),
		managers:  client.Managers(),
		crds:      newInventory(client, options.Concurrency),
		providers: map[string]*provider{},
	}
}

func (p *planner) finish() *plan.Plan {
	if backup := p.backupTask(); backup != nil {
		p.plan.Add("Save objects", backup)
	}
	p.plan.Add("Store schemas", p.schemaTasks...)
	p.plan.Add("Store exports", p.exportTasks...)
	p.plan.Add(pruneStage, p.pruning...)
	p.plan.Add("Undo what stopped halfway", p.undoing...)
	p.plan.Add("Bind", p.bindingTasks...)
	if !p.plan.HasWork() {
		return &p.plan
	}
	if len(p.installing) > 0 {
		for task := range p.plan.Tasks() {
			task.Needs, task.Check = append(task.Needs, p.installing...), nil
		}
		p.plan.Stages = slices.Insert(p.plan.Stages, 0, plan.Stage{Name: "Install " + kcp.Group, Tasks: p.installing})
	}
	return &p.plan
}

// finishBinding is finish for the commands that bind. A run that has work for a mirror's binding also prunes
// mirrored schemas. It does so before it binds, so that a rerun after a kill still has that work.
func (p *planner) finishBinding(ctx context.Context) *plan.Plan {
	if slices.ContainsFunc(p.binders, func(b *binder) bool { return b.mirror != nil && b.task.Runnable() }) {
		p.pruning = p.planPruning(ctx, rules.MirroredSchema, "", nil)
	}
	return p.finish()
}

func (p *planner) refuseManaged(ctx context.Context, object metav1.Object, target plan.Target) error {
	if p.AssumeSuspended {
		return nil
	}
	return p.managers.Refuse(ctx, object, target)
}

// Apply plans to store the objects of files, and to bind their bindings.
func Apply(ctx context.Context, client *kube.Client, objects Objects, options Options) (*plan.Plan, error) {
	p := newPlanner(client, options)
	onKCP, err := p.open(ctx, objects.Bindings)
	if err != nil {
		return nil, err
	}
	p.plan.Add("Read", objects.Unusable...)
	if onKCP {
		return p.planForKCP(ctx, objects, nil), nil
	}
	p.storeSchemas(ctx, objects.Schemas)
	for _, export := range objects.Exports {
		p.storeExport(ctx, export, false)
	}
	for _, wanted := range objects.Bindings {
		live, err := p.bindings.Find(ctx, "", wanted.Name)
		p.bind(ctx, &binder{wanted: wanted, live: live}, err)
	}
	return p.finishBinding(ctx), nil
}

// Request is a binding that the command line asks for.
type Request struct {
	Name   string
	Export kcp.ExportRef
	// Claims are answers to the export's claims. Earlier answers to others stay.
	Claims Answers
}

// Bind plans to bind one export. Unlike Apply it stores no binding for an export that is absent.
func Bind(ctx context.Context, client *kube.Client, request Request, options Options) (*plan.Plan, error) {
	p := newPlanner(client, options)
	wanted := &kcp.Binding{ObjectMeta: metav1.ObjectMeta{Name: request.Name}, Spec: kcp.BindingSpec{Reference: kcp.Reference{Export: request.Export}}}
	onKCP, err := p.open(ctx, []*kcp.Binding{wanted})
	if err != nil {
		return nil, err
	}
	if onKCP {
		return p.planForKCP(ctx, Objects{Bindings: []*kcp.Binding{wanted}}, request.Claims), nil
	}
	live, err := p.bindings.Find(ctx, "", request.Name)
	if live != nil {
		wanted.Spec.PermissionClaims = live.Spec.PermissionClaims
	}
	p.bind(ctx, &binder{wanted: wanted, live: live, answers: request.Claims, needsExport: true}, err)
	return p.finishBinding(ctx), nil
}

// Sync plans to bring the named bindings, or all, up to date.
func Sync(ctx context.Context, client *kube.Client, names []string, options Options) (*plan.Plan, error) {
	p := newPlanner(client, options)
	onKCP, err := p.open(ctx, nil)
	if err != nil {
		return nil, err
	}
	if onKCP {
		return nil, notOnKCP("keeps bindings up to date by itself", "see `kubectl get apibindings`")
	}
	if err := p.sync(ctx, names); err != nil {
		return nil, err
	}
	return p.finishBinding(ctx), nil
}

func (p *planner) sync(ctx context.Context, names []string) error {
	all, err := p.allBindings(ctx, "")
	if err != nil {
		return err
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if !slices.ContainsFunc(all, func(b *kcp.Binding) bool { return b.Name == name }) {
			p.bindingTasks = append(p.bindingTasks, &plan.Task{
				Step:    plan.Step{Target: p.bindings.Target("", name), Action: plan.Bind},
				Problem: plan.Failf(reason.NotFound, "there is no such binding").Thenf("see `kubectl machines bind list`"),
			})
		}
	}
	for _, live := range all {
		if len(names) == 0 || slices.Contains(names, live.Name) {
			p.bind(ctx, &binder{wanted: live, live: live}, nil)
		}
	}
	return nil
}

func (a apis) allBindings(ctx context.Context, selector string) ([]*kcp.Binding, error) {
	if served, err := a.bindings.Served(ctx); !served {
		return nil, err
	}
	return a.bindings.List(ctx, "", selector)
}
