package hetzner

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// ClusterLabel names the cluster that we have created a resource for. Only it makes a resource ours, never its name.
const ClusterLabel = "kubectl-machines.dev/cluster"

// Kind is a kind of resource, as a plan names it.
type Kind string

// The kinds.
const (
	KindServer    Kind = "Server"
	KindNetwork   Kind = "Network"
	KindFirewall  Kind = "Firewall"
	KindBalancer  Kind = "LoadBalancer"
	KindGroup     Kind = "PlacementGroup"
	KindSSHKey    Kind = "SSHKey"
	KindVolume    Kind = "Volume"
	KindPrimaryIP Kind = "PrimaryIP"
)

// key is the kind's name in the API.
func (k Kind) key() string {
	switch k {
	case KindBalancer:
		return "load_balancer"
	case KindGroup:
		return "placement_group"
	case KindSSHKey:
		return "ssh_key"
	case KindPrimaryIP:
		return "primary_ip"
	default:
		return strings.ToLower(string(k))
	}
}

// Command is the kind's name in the hcloud CLI.
func (k Kind) Command() string { return strings.ReplaceAll(k.key(), "_", "-") }

// Resource is what all kinds have in common.
type Resource struct {
	Kind   Kind
	ID     int64
	Name   string
	Labels map[string]string
	// Protected is set if Hetzner refuses to delete it.
	Protected bool
}

// Target names the resource in a plan.
func (r Resource) Target() plan.Target { return plan.Target{Kind: string(r.Kind), Name: r.Name} }

func (r Resource) String() string { return strings.ReplaceAll(r.Kind.key(), "_", " ") + " " + r.Name }

// Common returns the resource itself, for code that takes any kind.
func (r Resource) Common() Resource { return r }

func (r Resource) path() string { return fmt.Sprintf("/%ss/%d", r.Kind.key(), r.ID) }

// call sends a request that is the same for every kind, for which hcloud-go has a method for each. The body may be nil.
func call(ctx context.Context, client *hcloud.Client, method, path string, body []byte, answer any) error {
	request, err := client.NewRequest(ctx, method, path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	var text bytes.Buffer
	if _, err := client.Do(request, &text); err != nil || text.Len() == 0 {
		return err
	}
	return json.Unmarshal(text.Bytes(), answer)
}

// byName returns the resource of that kind and name, or nil.
func (p *Project) byName(ctx context.Context, like Resource) (*Resource, error) {
	collection := like.Kind.key() + "s"
	var answer map[string]json.RawMessage
	if err := call(ctx, p.client, http.MethodGet, "/"+collection+"?name="+url.QueryEscape(like.Name), nil, &answer); err != nil {
		return nil, err
	}
	var found []Resource
	if err := json.Unmarshal(answer[collection], &found); err != nil || len(found) == 0 {
		return nil, err
	}
	found[0].Kind = like.Kind
	return &found[0], nil
}

// EditLabels changes a resource's labels, and returns them. It writes nothing if edit changes nothing, or returns an error.
// Hetzner replaces the whole set and has no guarded write, so the labels are read just before.
func (p *Project) EditLabels(ctx context.Context, resource Resource, edit func(labels map[string]string) error) (labels map[string]string, err error) {
	var refusal error
	err = p.change(ctx, "label "+resource.String(), func(ctx context.Context) (Actions, error) {
		var answer map[string]Resource
		if err := call(ctx, p.client, http.MethodGet, resource.path(), nil, &answer); err != nil {
			return nil, err
		}
		labels = map[string]string{}
		maps.Copy(labels, answer[resource.Kind.key()].Labels)
		refusal = edit(labels)
		if refusal != nil || maps.Equal(labels, answer[resource.Kind.key()].Labels) {
			return nil, nil
		}
		return nil, p.putLabels(ctx, resource, labels)
	})
	if err != nil {
		return nil, err
	}
	return labels, refusal
}

func (p *Project) putLabels(ctx context.Context, resource Resource, labels map[string]string) error {
	body, _ := json.Marshal(map[string]map[string]string{"labels": labels}) // Text always marshals.
	var answer map[string]Resource
	err := call(ctx, p.writer, http.MethodPut, resource.path(), body, &answer)
	if err == nil && !maps.Equal(labels, answer[resource.Kind.key()].Labels) {
		err = hcloud.Error{Code: hcloud.ErrorCodeConflict, Message: "the answer has other labels"}
	}
	return err
}

// DropLabel removes a label. It saves the read if the resource's Labels were seen only a moment ago.
func (p *Project) DropLabel(ctx context.Context, resource Resource, seen time.Time, key string) error {
	const moment = 5 * time.Second
	labels := maps.Clone(resource.Labels)
	delete(labels, key)
	if time.Since(seen) < moment && p.putLabels(ctx, resource, labels) == nil {
		return nil
	}
	_, err := p.SetLabels(ctx, resource, map[string]string{key: ""})
	return err
}

// SetLabels is EditLabels for fixed values. An empty one removes its label.
func (p *Project) SetLabels(ctx context.Context, resource Resource, values map[string]string) (map[string]string, error) {
	return p.EditLabels(ctx, resource, func(labels map[string]string) error {
		setOrDelete(labels, values)
		return nil
	})
}

func setOrDelete(labels, values map[string]string) {
	for key, value := range values {
		labels[key] = value
		if value == "" {
			delete(labels, key)
		}
	}
}

// Delete deletes a resource by its ID, and waits until it is gone. It is no error if it was gone already.
func (p *Project) Delete(ctx context.Context, resource Resource) error {
	return p.change(ctx, "delete "+resource.String(), func(ctx context.Context) (Actions, error) {
		var answer struct{ Action *schema.Action }
		err := call(ctx, p.writer, http.MethodDelete, resource.path(), nil, &answer)
		if answer.Action == nil {
			return nil, err
		}
		return Actions{hcloud.ActionFromSchema(*answer.Action)}, err
	}, hcloud.ErrorCodeNotFound)
}
