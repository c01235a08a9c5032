package addons

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/infra"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/once"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Request is what the user asks for.
type Request struct {
	// Names default to the file's add-ons, else to the installed ones.
	Names []string
	// File is optional.
	File *clusterfile.Cluster
	// Set holds NAME.KEY=VALUE.
	Set           []string
	ManifestsFrom string
	// Kubernetes is the version to assume where there is no cluster.
	Kubernetes                   string
	Adopt, Wait, AssumeSuspended bool
	Concurrency                  int
	Cloud                        *hetzner.Cloud
	// Warn gets the warnings of a Preflight, which returns no plan to hold them. It is optional.
	Warn func(string)
}

// run is what the add-ons of one command share.
type run struct {
	Request
	// client is nil where there is no cluster.
	client     *kube.Client
	kubernetes *version.Version
	records    map[string]*record
	source     source
	plan       plan.Plan
	// ccm has the settings of hcloud-ccm, once this run is known to install it.
	ccm *clusterfile.CCM

	nodes     once.Value[[]*corev1.Node]
	workloads once.Value[[]*workload]
	secret    once.Value[*corev1.Secret]
}

func newRun(ctx context.Context, client *kube.Client, request Request) (r *run, err error) {
	r = &run{Request: request, client: client, source: source{from: request.ManifestsFrom}}
	if client == nil {
		text := cmp.Or(request.Kubernetes, cmp.Or(request.File, &clusterfile.Cluster{}).KubernetesVersion, clusterfile.DefaultVersion)
		if r.kubernetes, err = version.ParseGeneric(text); err != nil {
			return nil, plan.Failf(reason.Usage, "%q is not a Kubernetes version", text).Thenf("write it like %s", clusterfile.DefaultVersion)
		}
		return r, nil
	}
	if r.kubernetes, err = client.Version(ctx); err == nil {
		r.records, err = readRecords(ctx, client)
	}
	if err == nil && r.Cloud != nil {
		r.File, err = r.withClusterKey(ctx)
	}
	return r, err
}

// withClusterKey returns the file with the SSH key of its own servers for the autoscaler's too. Only the project knows that key's ID.
func (r *run) withClusterKey(ctx context.Context) (*clusterfile.Cluster, error) {
	if r.File == nil || r.File.Hetzner == nil || r.File.Addons.Autoscaler == nil || r.File.Addons.Autoscaler.SSHKey != "" {
		return r.File, nil
	}
	project, err := r.project(ctx)
	if err != nil {
		return nil, err
	}
	file, autoscaler := *r.File, *r.File.Addons.Autoscaler
	file.Addons.Autoscaler = &autoscaler
	autoscaler.SSHKey, err = infra.SSHKeyID(ctx, project, file.Name)
	return &file, err
}

func (r *run) listNodes(ctx context.Context) ([]*corev1.Node, error) {
	return r.nodes.Get(func() ([]*corev1.Node, error) {
		if r.client == nil {
			return nil, nil
		}
		return r.client.Nodes().List(ctx, "", "")
	})
}

// job is one add-on in one run.
type job struct {
	*run
	addon
	// record is what will be remembered, and old what is. old is nil for a first install.
	record   record
	old      *record
	settings clusterfile.Addons
	// fresh are the settings that this run brings, from a file or --set.
	freshFile bool
	freshSet  map[string]string
	// adopted is set if settings were read from an install that has no inventory.
	adopted *adoption
	// shared are the keys that the add-on needs in the shared Secret, besides the token.
	shared  map[string]string
	changes []*bundle.Change
	// pinned is set if the version is ours, not the user's.
	pinned bool
	// fetched has the manifests that were used, by path.
	fetched map[string][]byte
}

// jobs returns the add-ons that the request is about, in the order of installation.
func (r *run) jobs() ([]*job, error) {
	sets, err := parseSets(r.Set)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(r.Names))
	for i, name := range r.Names {
		if names[i], err = canonical(name); err != nil {
			return nil, err
		}
	}
	inFile := settingsIn(r.File)
	var jobs []*job
	for _, a := range catalog() {
		implied := inFile[a.name] != nil || (r.File == nil && r.records[a.name] != nil)
		if !slices.Contains(names, a.name) && (len(names) > 0 || !implied) {
			if sets[a.name] != nil {
				return nil, plan.Failf(reason.Usage, "--set names %s, which is not among this command's add-ons", a.name).Thenf("name that add-on too")
			}
			continue
		}
		jobs = append(jobs, r.job(a, inFile[a.name], sets[a.name]))
	}
	return jobs, nil
}

func (r *run) job(a addon, file json.RawMessage, set map[string]string) *job {
	j := &job{run: r, addon: a, old: r.records[a.name], freshFile: file != nil, freshSet: set, fetched: map[string][]byte{}}
	if j.old != nil {
		j.record = record{Cluster: j.old.Cluster, File: j.old.File, Set: j.old.Set, KeptFlags: j.old.KeptFlags, PodCIDR: j.old.PodCIDR, Class: j.old.Class}
	}
	j.record.Format = inventoryFormat
	if r.File != nil && a.name == autoscalerName {
		j.record.Cluster = r.File.Name
	}
	j.record.layer(file, set)
	return j
}

func (j *job) target() plan.Target { return plan.Target{Kind: "Addon", Name: j.name} }

func (j *job) warn(format string, args ...any) {
	j.plan.Warn(j.name + ": " + fmt.Sprintf(format, args...))
}

// objects returns what the add-on should consist of.
func (j *job) objects(ctx context.Context) (bundle.Objects, error) {
	if j.old == nil && j.client != nil {
		if err := j.inherit(ctx); err != nil {
			return nil, err
		}
	}
	objects, err := j.rendered(ctx)
	if err != nil {
		return nil, err
	}
	if err := j.override(objects); err != nil {
		return nil, err
	}
	slices.SortStableFunc(objects, func(a, b *kube.Object) int { return rank(a) - rank(b) })
	return objects, restartOnChange(objects, j.shared)
}

// rendered reads the record's settings, and returns the objects without the user's flags and variables.
func (j *job) rendered(ctx context.Context) (objects bundle.Objects, err error) {
	j.settings, err = j.record.settings(j.name)
	if err != nil {
		return nil, err
	}
	return j.render(ctx, j)
}

// rank puts first what others need, and pods last.
func rank(object *kube.Object) int {
	switch kind := object.GetKind(); {
	case refOf(object).holdsData():
		return 0
	case strings.HasSuffix(kind, "Binding"):
		return 2
	case bundle.IsWorkload(object):
		return 3
	default:
		return 1
	}
}

// manifests returns the objects of upstream's files with these numbers.
func (j *job) manifests(ctx context.Context, release clusterfile.Release, numbers ...int) (bundle.Objects, error) {
	pin, err := j.pin(release)
	if err != nil {
		return nil, err
	}
	j.record.Version, j.pinned = pin.version, release.Version == ""
	var all bundle.Objects
	for _, n := range numbers {
		data, err := j.source.fetch(ctx, pin.file(n))
		if err != nil {
			return nil, err
		}
		j.fetched[pin.file(n).path] = data
		objects, err := bundle.Parse(data)
		if err != nil {
			return nil, j.unexpected(err)
		}
		all = append(all, objects...)
	}
	return all, nil
}

// unexpected is for a manifest that lacks what we patch.
func (j *job) unexpected(err error) error {
	if err == nil {
		return nil
	}
	return plan.Failf(reason.UnexpectedManifest, "the manifest of %s %s: %w", j.name, j.record.Version, err).Thenf("choose a version that is closer to the pinned one")
}
