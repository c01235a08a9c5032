package bind

import (
	"context"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
)

// inventory knows the names and holders of a cluster's CRDs. It reads only the groups that it is asked about.
type inventory struct {
	apis
	concurrency int
	// names has the CRDs of each group, and total counts them.
	names  map[string][]string
	total  int
	groups map[string][]rules.Existing
}

func newInventory(client *kube.Client, concurrency int) *inventory {
	return &inventory{apis: apisOf(client), concurrency: concurrency, groups: map[string][]rules.Existing{}}
}

// around returns the CRDs that share a group with any of the resources.
func (v *inventory) around(ctx context.Context, resources []rules.Resource) ([]rules.Existing, error) {
	var groups, unread []string
	for _, resource := range resources {
		groups = append(groups, resource.Group)
	}
	groups = slices.Compact(slices.Sorted(slices.Values(groups)))
	for _, group := range groups {
		if _, read := v.groups[group]; !read {
			unread = append(unread, group)
		}
	}
	if len(unread) > 0 {
		if err := v.read(ctx, unread); err != nil {
			return nil, err
		}
	}
	var existing []rules.Existing
	for _, group := range groups {
		existing = append(existing, v.groups[group]...)
	}
	return existing, nil
}

func (v *inventory) read(ctx context.Context, groups []string) error {
	api := kube.As[rules.Outline](v.client.CRDs())
	if v.names == nil {
		all, err := api.Names(ctx)
		if err != nil {
			return err
		}
		v.names, v.total = map[string][]string{}, len(all)
		for _, name := range all {
			_, group, _ := strings.Cut(name, ".")
			v.names[group] = append(v.names[group], name)
		}
	}
	var names []string
	for _, group := range groups {
		names = append(names, v.names[group]...)
	}
	found, err := v.fetch(ctx, api, groups, names)
	if err != nil {
		return err
	}

	// A holder is looked up after its CRD, which it is older than. So a new one is never missed.
	holders := map[string]*metav1.PartialObjectMetadata{"": nil}
	for i, crd := range found {
		holder, known := holders[crd.Owner.Binding]
		if !known {
			if holder, err = v.bindings.Metadata().Find(ctx, "", crd.Owner.Binding); err != nil {
				return err
			}
			holders[crd.Owner.Binding] = holder
		}
		found[i].Held = holder != nil && holder.UID == crd.Owner.UID
	}
	for _, group := range groups {
		v.groups[group] = nil
	}
	for _, crd := range found {
		v.groups[crd.Group] = append(v.groups[crd.Group], crd)
	}
	return nil
}

// fetch lists all CRDs only if that is cheaper than asking for each.
func (v *inventory) fetch(ctx context.Context, api kube.API[rules.Outline], groups, names []string) (found []rules.Existing, err error) {
	if len(names) > v.concurrency && len(names) > v.total/4 {
		err = api.Each(ctx, "", "", func(crd *rules.Outline, _ []byte) {
			if slices.Contains(groups, crd.Spec.Group) {
				found = append(found, crd.Existing())
			}
		})
		return found, err
	}
	outlines, err := findAll(ctx, api, names, v.concurrency)
	for _, crd := range outlines {
		if crd != nil {
			found = append(found, crd.Existing())
		}
	}
	return found, err
}

// promise makes later bindings of the same plan see a resource as held.
func (v *inventory) promise(resource rules.Resource, holder string) {
	group := v.groups[resource.Group]
	i := slices.IndexFunc(group, func(e rules.Existing) bool { return e.Names.Plural == resource.Names.Plural })
	if i < 0 {
		i, group = len(group), append(group, rules.Existing{})
	}
	group[i].Resource, group[i].Owner.Binding, group[i].Held = resource, holder, true
	v.groups[resource.Group] = group
}

// servedElsewhere reports whether something other than CRDs answers for a group and version.
// A CRD there would be Established, and never get a request.
func (v *inventory) servedElsewhere(ctx context.Context, gv schema.GroupVersion) (bool, error) {
	for range 5 {
		resources, err := v.client.Resources(ctx, gv)
		if err != nil || len(resources) == 0 {
			return false, err
		}
		plural, _, _ := strings.Cut(resources[0].Name, "/")
		if crd, err := v.client.CRDs().Metadata().Find(ctx, "", plural+"."+gv.Group); crd != nil || err != nil {
			return false, err
		}
		// Discovery lags behind a CRD's deletion.
		if err := kube.Sleep(ctx, 200*time.Millisecond); err != nil {
			return false, err
		}
	}
	return true, nil
}
