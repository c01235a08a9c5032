package addons

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machines/kubectl-machines/pkg/addressing"
	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Difference is an object as it is and as it would be. Either may be nil.
type Difference struct{ Live, Wanted *kube.Object }

// Install plans to install or upgrade add-ons. One that has any problem writes nothing.
func Install(ctx context.Context, client *kube.Client, request Request) (*plan.Plan, []Difference, error) {
	r, err := newRun(ctx, client, request)
	if err != nil {
		return nil, nil, err
	}
	return r.install(ctx)
}

// InstallBesideHosts is Install for a run that also joins hosts. It returns what the add-ons will need of their addresses.
func InstallBesideHosts(ctx context.Context, client *kube.Client, request Request) (*plan.Plan, addressing.Rules, error) {
	r, err := newRun(ctx, client, request)
	if err != nil {
		return nil, addressing.Rules{}, err
	}
	p, _, err := r.install(ctx)
	if err != nil {
		return nil, addressing.Rules{}, err
	}
	return p, r.rules(ctx), nil
}

func (r *run) install(ctx context.Context) (*plan.Plan, []Difference, error) {
	jobs, err := r.jobs()
	if err != nil {
		return nil, nil, err
	}
	var (
		viable  []*installation
		refused []*plan.Task
		shared  = map[string]string{}
	)
	for _, j := range jobs {
		i := &installation{job: j}
		if err := i.prepare(ctx, viable); err != nil {
			refused = append(refused, &plan.Task{Step: plan.Step{Target: j.target(), Action: plan.Install}, Problem: err})
			continue
		}
		j.accept()
		maps.Copy(shared, j.shared)
		viable = append(viable, i)
	}
	r.plan.Add("Check", refused...)

	var secret *plan.Task
	var differences []Difference
	if len(shared) > 0 {
		secret = r.share(ctx, shared)
		r.plan.Add("Store the token", secret)
		differences = r.sharedDifference(ctx, secret, shared)
	}
	// The cloud controller may need the CNI to start, so both are applied before either is waited for.
	for _, first := range []bool{true, false} {
		var waits []*plan.Task
		for _, i := range viable {
			if i.first == first {
				tasks := i.tasks(secret)
				r.plan.AddSerial("Install "+i.name+" "+i.record.Version, tasks...)
				waits, differences = append(waits, i.waits(ctx, tasks)...), append(differences, i.differences()...)
			}
		}
		r.plan.Add("Wait", waits...)
	}
	return &r.plan, differences, nil
}

// installation is a job that installs.
type installation struct {
	*job
	// obsolete are the live objects to prune.
	obsolete []*kube.Object
	// predecessors are the objects that are recreated, and restores the tasks that finish that.
	predecessors []predecessor
	restores     map[*bundle.Change]*plan.Task
	// secrets is the task that moves an adopted workload's secrets out of clear text, if it has any.
	secrets *plan.Task
}

func (i *installation) prepare(ctx context.Context, earlier []*installation) error {
	if isCNI(i.name) && slices.ContainsFunc(earlier, func(other *installation) bool { return isCNI(other.name) }) {
		return plan.Failf(reason.OtherCNI, "a cluster can have only one CNI").Thenf("choose flannel or calico")
	}
	objects, err := i.objects(ctx)
	if err != nil {
		return err
	}
	for _, object := range objects {
		i.record.Objects = append(i.record.Objects, refOf(object))
	}
	if i.changes, err = bundle.Read(ctx, i.client, i.name, objects, i.Concurrency); err != nil {
		return err
	}
	if err := i.refuseOthers(ctx); err != nil {
		return err
	}
	if err := i.checkOutside(ctx, objects); err != nil {
		return err
	}
	if err := bundle.Judge(ctx, i.changes, i.Concurrency); err != nil {
		return err
	}
	i.planRestores()
	i.describeTakeOver()
	i.secrets, err = i.moveSecrets(ctx)
	if err != nil {
		return err
	}
	return i.findObsolete(ctx)
}

// checkOutside checks the token and the settings. The token's hash comes after the objects are
// marked, so that a rotation alone leaves an install with nothing to do.
func (j *job) checkOutside(ctx context.Context, objects bundle.Objects) error {
	if j.tokenUser != "" {
		project, err := j.project(ctx)
		if err == nil {
			err = project.Verify(ctx)
		}
		if err == nil {
			err = unstructured.SetNestedField(objects.Find("Deployment", j.tokenUser).Object, tokenHash(project), templateAnnotation(tokenAnnotation)...)
		}
		if err != nil {
			return err
		}
		j.shared = labels.Merge(j.shared, labels.Set{tokenKey: project.Token()})
	}
	if j.check == nil {
		return nil
	}
	return j.check(ctx, j)
}

func (i *installation) findObsolete(ctx context.Context) error {
	candidates := i.legacy
	if i.old != nil {
		candidates = slices.Concat(i.old.Objects, slices.DeleteFunc(slices.Clone(i.legacy), func(r ref) bool { return r.in(i.old.Objects) }))
	}
	for _, candidate := range candidates {
		if candidate.in(i.record.Objects) || candidate.holdsData() {
			continue
		}
		live, err := candidate.find(ctx, i.client)
		switch {
		case err != nil:
			return err
		case live == nil:
		case live.GetLabels()[bundle.Label] == i.name, candidate.in(i.legacy) && (i.Adopt || (i.old != nil && candidate.in(i.old.Objects))):
			i.obsolete = append(i.obsolete, live)
		case candidate.in(i.legacy):
			i.warn("%s is left from an older release; --adopt deletes it", kube.TargetOf(live))
		}
	}
	return nil
}

// tasks has the inventory list every object before it is made, and until it is pruned. So a run
// that is killed loses track of none.
func (i *installation) tasks(secret *plan.Task) []*plan.Task {
	var tasks []*plan.Task
	for _, change := range i.changes {
		tasks = append(tasks, change.Task())
		if restore := i.restores[change]; restore != nil {
			tasks = append(tasks, restore)
		}
	}
	interim := i.record
	interim.Predecessors = i.predecessors
	interim.Unfinished, interim.Objects = true, slices.Clone(interim.Objects)
	for _, live := range i.obsolete {
		tasks, interim.Objects = append(tasks, bundle.Deletion(i.client, live)), append(interim.Objects, refOf(live))
	}

	api := i.client.ConfigMaps()
	begin := &plan.Task{Step: plan.Step{Target: api.Target("kube-system", inventoryName(i.name)), Action: plan.Update, Detail: "the inventory"}}
	end := &plan.Task{Step: plan.Step{Target: i.target(), Action: plan.Install, Detail: i.record.Version}}
	if i.old == nil {
		begin.Action = plan.Create
	} else if i.old.Version != i.record.Version {
		end.Detail = i.old.Version + " to " + i.record.Version
	}
	if i.tokenUser != "" {
		begin.Needs = []*plan.Task{secret}
	}
	if i.old == nil || i.old.encode() != i.record.encode() || slices.ContainsFunc(tasks, (*plan.Task).Runnable) {
		begin.Check = func(ctx context.Context) error { return interim.replace(ctx, api.DryRun(), i.name, i.old) }
		begin.Do = func(ctx context.Context) error { return interim.replace(ctx, api, i.name, i.old) }
		end.Check = begin.Check
		end.Do = func(ctx context.Context) error {
			_, err := api.Apply(ctx, i.record.configMap(i.name))
			return err
		}
	}
	first := []*plan.Task{begin}
	if i.secrets != nil {
		first = []*plan.Task{i.secrets, begin}
	}
	return slices.Concat(first, tasks, []*plan.Task{end})
}

func (i *installation) waits(ctx context.Context, tasks []*plan.Task) []*plan.Task {
	var waits []*plan.Task
	last := tasks[len(tasks)-1]
	for _, change := range i.changes {
		if bundle.IsWorkload(change.Wanted) {
			waits = append(waits, i.await(ctx, change.Wanted, change.Live, last)...)
		}
	}
	if i.name == ccmName && i.Wait {
		waits = append(waits, i.awaitNodes(ctx, append(slices.Clone(waits), last))...)
	}
	return waits
}

// await returns the task that waits for a workload, if it is not ready or is about to change.
func (r *run) await(ctx context.Context, workload, live *kube.Object, after *plan.Task) []*plan.Task {
	if !r.Wait || (after.Do == nil && bundle.Settled(ctx, r.client, live)) {
		return nil
	}
	return []*plan.Task{{
		Step: plan.Step{Target: kube.TargetOf(workload), Action: plan.Wait}, Needs: []*plan.Task{after},
		Do: func(ctx context.Context) error { return bundle.Await(ctx, r.client, workload) },
	}}
}

func (i *installation) differences() []Difference {
	var differences []Difference
	for _, change := range i.changes {
		if change.Result != nil {
			differences = append(differences, Difference{change.Live, change.Result})
		}
	}
	for _, live := range i.obsolete {
		differences = append(differences, Difference{Live: live})
	}
	return differences
}

func (r *run) sharedDifference(ctx context.Context, task *plan.Task, values map[string]string) []Difference {
	if !task.Runnable() {
		return nil
	}
	live, _ := r.sharedSecret(ctx) // A task that can run has read it.
	old := map[string]string{}
	for key, value := range cmp.Or(live, &corev1.Secret{}).Data {
		old[key] = string(value)
	}
	difference := Difference{Wanted: bundle.ObjectOf(sharedObject(labels.Merge(old, values)))}
	if live != nil {
		difference.Live = bundle.ObjectOf(sharedObject(old))
	}
	return []Difference{difference}
}
